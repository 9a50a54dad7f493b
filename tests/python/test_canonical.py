"""PyTorch's own CPU kernels, run in one canonical way."""

import itertools
import math
import operator
import warnings

import opinfo_sweep
import pytest
import torch
import torch.nn.functional as F
from opinfo_sweep import channels_last, same_bits, strided

from repro.torch import enabled
from support import assert_close, random, threads

aten = torch.ops.aten
F32, BF16, C64 = torch.float32, torch.bfloat16, torch.complex64


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("add", BF16),
        ("rsub", torch.float16),
        ("mul", C64),
        ("abs", torch.complex128),
        ("pow", F32),
        ("float_power", F32),
        ("addr", F32),
        ("inner", BF16),
        ("nn.functional.softshrink", F32),
        ("nn.functional.softplus", F32),
        ("nn.functional.batch_norm", F32),
        ("narrow_copy", F32),
        ("tril", F32),
    ],
)
def test_the_sweep_finds_nothing(name, dtype):
    with enabled(strict=True, arithmetic="ieee"):
        found, compared = opinfo_sweep.sweep(name, [dtype], limit=3)
    assert compared
    assert not found


def test_the_sweep_finds_stock_pytorchs_faults():
    assert ("layout", BF16, "plain") in opinfo_sweep.sweep("add", [BF16], limit=3)[0]
    assert ("threads", F32, "plain") in opinfo_sweep.sweep("sum", [F32], limit=6)[0]
    assert ("size", F32, "plain") in opinfo_sweep.sweep("linalg.multi_dot", [F32], limit=3)[0]


def awkward(dtype, count=3001):
    """Zeros, ties, infinities and NaN among values of every size."""
    if dtype.is_complex:
        return torch.complex(awkward(F32), awkward(F32))
    special = torch.tensor([0.0, -0.0, 1, -1, math.inf, math.nan, 1e38, 1e-38])[torch.randint(8, (count,))]
    return torch.where(torch.rand(count) < 0.5, special, random(count) * 3).to(dtype)


ELEMENTWISE = {
    "add": (BF16, lambda a, b: torch.add(a, b, alpha=0.3)),
    "add of a number": (BF16, lambda a, b: torch.add(a, 1.7, alpha=0.3)),
    "sub_": (torch.float16, lambda a, b: a.sub_(b, alpha=0.3)),
    "pow.out": (F32, lambda a, b: torch.pow(a, b, out=b)),
    "pow.out of a number": (F32, lambda a, b: torch.pow(1.7, a, out=b)),
    "sinh of integers": (F32, lambda a, b: torch.sinh(a.nan_to_num(0).clamp(-80, 80).int())),
    "mish_backward": (F32, aten.mish_backward),
    "elu_backward.out": (F32, lambda a, b: aten.elu_backward(a, 1, 1, 1, False, b, grad_input=a)),
    "huber_loss_backward": (F32, lambda a, b: aten.huber_loss_backward(b, a, b, 0, 0.53)),
    "maximum": (F32, torch.maximum),
    "clamp": (F32, lambda a, b: a.clamp(min=b)),
    "lerp": (F32, lambda a, b: a.lerp(b, 1.0)),
    "remainder": (F32, torch.remainder),
    "hardtanh_backward": (F32, lambda a, b: aten.hardtanh_backward(a, b, -1, 1)),
    "complex mul_": (C64, lambda a, b: a.mul_(b)),
    "complex lerp": (C64, lambda a, b: a.lerp(b, b)),
    "complex silu": (C64, lambda a, b: F.silu(a)),
    "angle": (C64, lambda a, b: a.angle()),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_an_element_ignores_its_place_and_neighbours(name):
    dtype, function = ELEMENTWISE[name]
    a, b, order = awkward(dtype), awkward(dtype), torch.randperm(3001)
    stock = function(a.clone(), b.clone())
    with enabled(strict=True):
        whole = function(a.clone(), b.clone())
        assert same_bits(function(strided(a), strided(b)), whole)
        assert same_bits(function(a[order], b[order]), whole[order])
        assert same_bits(function(a[:15].clone(), b[:15].clone()), whole[:15])
    assert torch.isclose(whole, stock, 0.02, 0.02, equal_nan=True).sum() > (2000 if dtype is C64 else 2990)


@pytest.mark.parametrize("function", [torch.mul, torch.div, torch.floor_divide, torch.Tensor.div_])
def test_a_batch_of_one_is_scaled_as_any_other(function):
    x, lengths = random(2, 500, dtype=BF16) * 5000, torch.tensor([[257], [3]])

    def agrees():
        return torch.equal(function(x[:1].clone(), lengths[:1]), function(x.clone(), lengths)[:1])

    assert not agrees()
    with enabled(strict=True):
        assert agrees()


def outcome(function, *args):
    try:
        result = function(*args)
    except (RuntimeError, TypeError):
        return "refused"
    return result.dtype, result.shape, repr(result.tolist())


@pytest.mark.filterwarnings("ignore:.*Complex.* support is experimental")
def test_arithmetic_with_numbers_is_pytorchs():
    dtypes = (torch.uint8, torch.int32, torch.float16, BF16, F32, torch.float64, C64)
    tensors = [torch.tensor(value).to(dtype) for dtype in dtypes for value in (7, [3, 100])]
    functions = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod]
    functions += [lambda x, n: n - x, lambda x, n: x.clone().mul_(n), lambda x, n: x.clone().div_(n)]
    functions += [lambda x, n: torch.mul(x, n, out=torch.empty(x.shape)), lambda x, n: torch.div(n, 8)]
    cases = list(itertools.product(functions, tensors, (300, 0.1, 70000.0, True, 2j)))
    cases += [(operator.mul, torch.ones(2), 2**63)]
    expected = [outcome(*case) for case in cases]
    with enabled(strict=True):
        for case, of_stock in zip(cases, expected, strict=True):
            assert outcome(*case) == of_stock or (of_stock == "refused" and case[2] is True), case


def resized(mode, *size):
    return lambda x: F.interpolate(x[:, :, None] if len(size) == 3 else x, size, mode=mode)


def scattered(x):
    index = torch.arange(x[0].numel()).view(x.shape[1:]) % 7
    return torch.stack([x.new_zeros(7).index_put_((index,), image) for image in x])


IMAGES = {
    "bilinear": resized("bilinear", 90, 90),
    "trilinear": resized("trilinear", 2, 90, 90),
    "batch_norm": lambda x: F.batch_norm(x, torch.full(x.shape[1:2], 0.3), torch.full(x.shape[1:2], 1.7)),
    "amax of zeros": lambda x: (x * 0).amax(-1),
    "aminmax of zeros": lambda x: torch.stack((x * 0).aminmax(dim=-1), 1),
    "index_put of repeated indices": scattered,
}


@pytest.mark.parametrize("channels", [3, 19])
@pytest.mark.parametrize("name", IMAGES)
def test_an_image_ignores_the_batch_layout_and_threads(name, channels):
    function, x = IMAGES[name], random(2, channels, 60, 60)
    with threads(1):
        stock, stock_of_channels_last = function(x), function(channels_last(x))
        with enabled(strict=True):
            whole = function(x)
            assert_close(whole, stock)
            assert function(channels_last(x)).stride() == stock_of_channels_last.stride()
            assert same_bits(function(x[1:]), whole[1:])
            for layout in opinfo_sweep.LAYOUTS:
                with threads(3):
                    assert same_bits(function(layout(x)), whole)


def test_minus_zero_is_the_lesser():
    zeros = torch.tensor([[0.0, -0.0], [-0.0, 0.0], [-0.0, -0.0], [0.0, 0.0]])
    with enabled(strict=True):
        assert zeros.amax(1).signbit().tolist() == [False, False, True, False]
        assert zeros.amin(1).signbit().tolist() == [True, True, True, False]
        assert (zeros.max().signbit().item(), zeros.min().signbit().item()) == (False, True)


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_a_range_ignores_its_length_and_the_threads(dtype):
    def of_length(length, count):
        with threads(count):
            return torch.arange(0.3, 0.25 + length / 10, 0.1, dtype=dtype)

    stock = of_length(100_003, 1)
    assert not torch.equal(of_length(100_003, 3), stock)
    with enabled(strict=True):
        whole = of_length(100_003, 3)
        assert_close(whole, stock)
        assert torch.equal(of_length(100_003, 1), whole)
        assert torch.equal(of_length(1015, 1), whole[:1015])


def test_the_threads_are_given_back_after_a_refusal():
    with threads(3), enabled():
        with pytest.raises(IndexError):
            torch.ones(2).index_put_((torch.tensor([2]),), torch.ones(1))
        assert torch.get_num_threads() == 3


SAMPLED = """add sub mul div.floor_rounding pow remainder lerp clamp addr aminmax max.reduction_no_dim arange
histc index_put index_copy put nn.functional.interpolate.bilinear nn.functional.grid_sample einsum tensordot
inner linalg.multi_dot exp rsqrt addcmul addcdiv cumsum var std_mean linalg.vector_norm index_add scatter_add
nn.functional.nll_loss nn.functional.mse_loss nn.functional.binary_cross_entropy_with_logits
nn.functional.group_norm nn.functional.conv2d nn.functional.conv_transpose1d"""


@pytest.mark.parametrize("name", SAMPLED.split())
def test_results_have_pytorchs_values_types_and_layouts(name):
    op = opinfo_sweep.OPERATORS[name]
    dtypes = [dtype for dtype in (F32, torch.int32) if op.supports_dtype(dtype, "cpu")]
    samples = [sample for dtype in dtypes for sample in op.sample_inputs_func(op, "cpu", dtype, False)][:60]
    samples = [sample for sample in samples if sample.kwargs.get("eps", 0) >= 0]

    def results():
        return [op(sample.input, *sample.args, **sample.kwargs) for sample in samples]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = results()
        with enabled():
            actual = results()
    torch.testing.assert_close(actual, expected, equal_nan=True, rtol=1e-4, atol=1e-3)
    for result, of_stock in zip(actual, expected, strict=True):
        assert not isinstance(result, torch.Tensor) or result.is_contiguous() or not of_stock.is_contiguous()
