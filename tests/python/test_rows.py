import math

import pytest
import torch
import torch.nn.functional as F

import repro
from repro.torch import enabled
from support import FLOATS, assert_close, assert_same_bits, random

# Each takes a tensor whose last two sizes are 5 and 70, and two parameters of that shape.
OPERATIONS = {
    "softmax": lambda x, w, b: x.softmax(-1),
    "softmax in the middle": lambda x, w, b: x.softmax(-2),
    "log_softmax": lambda x, w, b: x.log_softmax(-1),
    "logsumexp": lambda x, w, b: x.logsumexp(-1),
    "layer_norm": lambda x, w, b: F.layer_norm(x, [70], w[0], b[0]),
    "layer_norm of two dims": lambda x, w, b: F.layer_norm(x, [5, 70], w, eps=0.1),
    "bare layer_norm": lambda x, w, b: F.layer_norm(x, [70]),
    "rms_norm": lambda x, w, b: F.rms_norm(x, [70], w[0], 1e-6),
    "bare rms_norm of small values": lambda x, w, b: F.rms_norm(x / 256, [5, 70]),
    "silu": lambda x, w, b: F.silu(x),
    "gelu": lambda x, w, b: F.gelu(x),
    "gelu by tanh": lambda x, w, b: F.gelu(x, approximate="tanh"),
    "sigmoid": lambda x, w, b: x.sigmoid(),
}


def operands(dtype, device):
    return [random(*shape, dtype=dtype, device=device) for shape in ((9, 5, 70), (5, 70), (5, 70))]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", OPERATIONS)
def test_rows_are_near_pytorchs_and_ignore_the_batch(name, dtype, device):
    operation, (x, w, b) = OPERATIONS[name], operands(dtype, device)
    stock = operation(x, w, b)
    with enabled(strict=True):
        result = operation(x, w, b)
        assert result.dtype == stock.dtype
        assert_close(result, stock)
        for row in (0, 3, 8):
            assert_same_bits(operation(x[row], w, b), result[row])
        assert_same_bits(operation(x.mT.contiguous().mT[::2], w.T.contiguous().T, b), result[::2])
        assert operation(x[:0], w, b).shape == result[:0].shape
        assert_same_bits(operation(x.requires_grad_(), w, b), result)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("name", OPERATIONS)
def test_gradients_are_covered_and_near_pytorchs(name, dtype, device):
    inputs = [x.requires_grad_() for x in operands(dtype, device)]
    upstream = torch.randn_like(OPERATIONS[name](*inputs))

    def gradients():
        return torch.autograd.grad(OPERATIONS[name](*inputs), inputs, upstream, materialize_grads=True)

    stock = gradients()
    with enabled(strict=True):
        for actual, expected in zip(gradients(), stock, strict=True):
            assert actual.dtype == dtype
            assert_close(actual, expected, steps=4 if dtype is torch.bfloat16 else None)


ELEMENTWISE = {
    **{name: getattr(F, name) for name in ("silu", "gelu", "sigmoid", "softplus", "mish", "elu", "selu")},
    **{name: getattr(torch, name) for name in ("rsqrt", "exp2", "sinh", "cosh", "tanh", "exp", "cos")},
    "rsqrt_": lambda x: x.clone().rsqrt_(),
    "rsqrt.out": lambda x: torch.rsqrt(x, out=x.new_empty(0)),
    "pow": lambda x: x**2 + x**-0.5,
    "pow of a number": lambda x: 1.7**x,
    "pow, broadcast": lambda x: x ** torch.tensor([1.7]),
    "atan2, broadcast": lambda x: torch.atan2(torch.tensor(1.7), x),
    "logaddexp": lambda x: torch.logaddexp(x, x),
    "logit": lambda x: torch.logit(x, 0.01),
    "elu_backward": lambda x: torch.ops.aten.elu_backward(x, 1, 1, 1, False, -x),
    "glu": lambda x: F.glu(torch.stack([x, -x]), 0)[0],
    "gelu_backward": lambda x: torch.ops.aten.gelu_backward(x, x, approximate="tanh"),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_an_elementwise_function_ignores_an_elements_position(name, dtype):
    function, x = ELEMENTWISE[name], random(40_001, dtype=dtype).abs() + 0.1
    if name in ("elu", "selu"):
        x = -x
    stock = function(x)
    with enabled(strict=True):
        whole = function(x)
        assert_close(whole, stock)
        assert_same_bits(torch.cat([function(few) for few in x[:200].split(3)]), whole[:200])
        assert_same_bits(function(x[1::2]), whole[1::2])


def test_two_operands_are_promoted_and_laid_out_as_in_pytorch():
    x, y = random(5, 3).abs().half().T, random(5)

    def results():
        return x**y, x ** y[0], x.long() ** y, x.clone().pow_(y), torch.atan2(y, x), F.glu(x[:2], 0)

    stock = results()
    with enabled(strict=True):
        for actual, expected in zip(results(), stock, strict=True):
            assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride())
            assert_close(actual, expected)


def test_overloads_in_place_and_into_out(device):
    x = random(3, 100, dtype=torch.bfloat16, device=device)
    with enabled(strict=True):
        for function in (torch.softmax, torch.log_softmax):
            expected = function(x.float(), 1)
            assert_same_bits(function(x, 1, torch.float32), expected)
            assert_same_bits(function(x.clone().requires_grad_(), 1, torch.float32), expected)
            assert_same_bits(function(x, 1, torch.float32, out=torch.empty_like(expected)), expected)
        assert_same_bits(F.silu(x.clone(), inplace=True), F.silu(x))
        assert_same_bits(torch.sigmoid(x, out=torch.empty_like(x)), x.clone().sigmoid_())
        assert torch.arange(3, device=device).sigmoid()[0].item() == 0.5


def test_masked_entries_at_the_end_change_nothing(device):
    x = random(4, 37, device=device)
    with enabled(strict=True):
        for masked in (-math.inf, torch.finfo(x.dtype).min):
            assert_same_bits(F.pad(x, (0, 1000), value=masked).softmax(1)[:, :37], x.softmax(1))


def test_bad_shapes_are_named(device):
    x = random(2, 3, device=device)
    with enabled():
        with pytest.raises(repro.Error, match=r"normalized_shape \[2\]"):
            F.layer_norm(x, [2])
        with pytest.raises(repro.Error, match="parameters"):
            F.rms_norm(x, [3], x)
