import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import repro
from repro.torch import enabled
from support import FLOATS, assert_close, assert_same_bits, exact_dot, outside_data, random, trap, wide

pytestmark = pytest.mark.usefixtures("routed")


def into(function, *args, **kwargs):
    out = args[-1].new_empty(0, dtype=kwargs.get("out_dtype"))
    assert function(*args, **kwargs, out=out) is out
    return out


def in_inference_mode(function, *args):
    with torch.inference_mode():
        return function(*args)


# Every way to ask for the product of a row x and a column w.
SPELLINGS = {
    "mm": torch.mm,
    "mm.out": lambda x, w: into(torch.mm, x, w),
    "mm.dtype": lambda x, w: torch.mm(x, w, torch.float32),
    "mm.dtype_out": lambda x, w: into(torch.mm, x, w, out_dtype=torch.float32),
    "addmm": lambda x, w: torch.addmm(x.new_zeros(1), x, w),
    "addmm.out": lambda x, w: into(torch.addmm, x.new_zeros(1, 1), x, w),
    "addmm.dtype": lambda x, w: torch.addmm(x.new_zeros(1), x, w, torch.float32),
    "addmm.dtype_out": lambda x, w: into(torch.addmm, x.new_zeros(1), x, w, out_dtype=torch.float32),
    "addmm_": lambda x, w: x.new_zeros(1, 1).addmm_(x, w),
    "mv": lambda x, w: torch.mv(x, w[:, 0]),
    "mv.out": lambda x, w: into(torch.mv, x, w[:, 0]),
    "addmv": lambda x, w: torch.addmv(x.new_zeros(1), x, w[:, 0]),
    "addmv_": lambda x, w: x.new_zeros(1).addmv_(x, w[:, 0]),
    "linear": lambda x, w: F.linear(x[None], w.T),
    "linear.out": lambda x, w: into(F.linear, x, w.T),
    "linear, with gradients": lambda x, w: F.linear(x[None].requires_grad_(), w.T),
    "linear, in inference mode": lambda x, w: in_inference_mode(F.linear, x, w.T),
    "matmul": lambda x, w: x[None] @ w,
    "matmul.out": lambda x, w: into(torch.matmul, x[None], w),
    "matmul of a matrix by a batch": lambda x, w: x @ w[None],
}
BATCHED_SPELLINGS = {
    "bmm": lambda x, w: torch.bmm(x[None], w[None]),
    "bmm.out": lambda x, w: into(torch.bmm, x[None], w[None]),
    "bmm.dtype": lambda x, w: torch.bmm(x[None], w[None], torch.float32),
    "bmm.dtype_out": lambda x, w: into(torch.bmm, x[None], w[None], out_dtype=torch.float32),
    "baddbmm": lambda x, w: torch.baddbmm(x.new_zeros(1), x[None], w[None]),
    "baddbmm.out": lambda x, w: into(torch.baddbmm, x.new_zeros(1), x[None], w[None]),
    "baddbmm.dtype": lambda x, w: torch.baddbmm(x.new_zeros(1), x[None], w[None], torch.float32),
    "baddbmm_": lambda x, w: x.new_zeros(1, 1, 1).baddbmm_(x[None], w[None]),
    "matmul of batches": lambda x, w: x[None, None] @ w[None, None],
    "einsum": lambda x, w: torch.einsum("ik,kj->ij", x, w),
}


@pytest.mark.parametrize("name", SPELLINGS | BATCHED_SPELLINGS)
def test_every_spelling_follows_the_settings(name, device):
    x, w = trap(device=device)

    def result(**settings):
        with enabled(strict=True, **settings):
            return (SPELLINGS | BATCHED_SPELLINGS)[name](x[None], w[:, None]).item()

    assert result() == 0
    assert result(mode="exact") == 4094
    # Of four leaves, the middle two keep their ones, and the last keeps 1023 of them to the nearest 64.
    assert result(split_k=4) == (3072 if name in SPELLINGS else 0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "shapes",
    [
        ((5, 40), (40, 7)),
        ((40,), (40,)),
        ((40,), (40, 7)),
        ((5, 40), (40,)),
        ((2, 3, 5, 40), (40, 7)),
        ((2, 5, 40), (40,)),
        ((40,), (2, 40, 7)),
        ((5, 40), (2, 3, 40, 7)),
        ((2, 3, 5, 40), (2, 3, 40, 7)),
        ((2, 1, 5, 40), (3, 40, 7)),
        ((0, 40), (40, 7)),
        ((5, 0), (0, 7)),
        ((2, 0, 5, 40), (2, 0, 40, 7)),
        ((2, 5, 0), (2, 0, 7)),
    ],
)
def test_matmul_matches_numpy_with_and_without_autograd(shapes, dtype, device):
    a, b = (random(*shape, dtype=dtype, device=device) for shape in shapes)
    product = a @ b
    assert_close(product, wide(a) @ wide(b))
    assert_same_bits(a.requires_grad_() @ b, product)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("split_k", [1, 4])
def test_a_linear_layer_ignores_the_batch_and_the_layout(dtype, split_k, device):
    x, weight, bias = (
        random(*shape, dtype=dtype, device=device) for shape in ((9, 4, 200), (33, 200), (33,))
    )
    with enabled(split_k=split_k, strict=True):
        whole = F.linear(x, weight, bias)
        assert_close(whole, wide(x) @ wide(weight).T + wide(bias))
        for cut in (np.s_[3], np.s_[3, 2], np.s_[:, -1:], np.s_[1::2, 1:3], np.s_[:0]):
            assert_same_bits(F.linear(x[cut], weight, bias), whole[cut])
            assert_same_bits(F.linear(x[cut].requires_grad_(), weight, bias), whole[cut])
        assert_same_bits(F.linear(x.transpose(0, 1), weight.T.contiguous().T, bias), whole.transpose(0, 1))
        assert_same_bits(F.linear(x, weight, bias.expand(4, 33)), whole)
        assert_same_bits(F.linear(x, weight[5], bias[5]), whole[..., 5])


def test_batches_in_any_layout(device):
    q, k = (
        random(2, 5, 3, 16, device=device).transpose(1, 2),
        random(2, 7, 3, 16, device=device).transpose(1, 2),
    )
    assert_same_bits(q @ k.mT, q.contiguous() @ k.mT.contiguous())
    assert_same_bits((q @ k.mT)[1, 2], q[1, 2] @ k[1, 2].T)


@pytest.mark.parametrize("shape", [(), (7,), (1,), (5, 1), (5, 7)])
def test_alpha_beta_and_broadcasting(shape, device):
    c, a, b = random(*shape, device=device), random(3, 5, 40, device=device), random(3, 40, 7, device=device)
    expected = 0.5 * wide(a) @ wide(b) - 2 * wide(c)
    assert_close(torch.baddbmm(c, a, b, alpha=0.5, beta=-2), expected)
    assert_close(torch.addmm(c, a[0], b[0], alpha=0.5, beta=-2), expected[0])
    assert_same_bits(torch.addmm(c * torch.nan, a[0], b[0], beta=0), a[0] @ b[0])


def test_outputs_may_be_strided_or_an_input(device):
    a, b = random(2, 6, 6, device=device)
    expected, buffer = a @ b, a.new_zeros(6, 12)
    torch.mm(a, b, out=buffer[:, ::2])
    assert_same_bits(buffer[:, ::2], expected)
    assert not buffer[:, 1::2].any()
    assert_same_bits(torch.addmm(a, a, b), a.clone().addmm_(a, b))
    assert_same_bits(torch.mm(a, b, out=a), expected)


def test_exact_products_equal_fractions(device):
    a, b, bias = (random(*shape, dtype=torch.float64, device=device) for shape in ((3, 70), (4, 70), (4,)))
    with enabled(mode="exact", strict=True):
        result = F.linear(a, b, bias)
        assert torch.dot(a[0], b[0]).item() == float(exact_dot(a[0], b[0]))
    a, b = F.pad(a, (0, 1), value=1), torch.cat([b, bias[:, None]], 1)
    assert result.tolist() == [[float(exact_dot(x, w)) for w in b] for x in a]


def test_exact_results_equal_the_recorded_ones(device):
    operations = {
        "sum": lambda t: t["x"].sum(),
        "dot": lambda t: t["x"] @ t["y"],
        "gemm": lambda t: t["a"] @ t["b"].T,
    }
    paths = sorted(outside_data("cases/exact").glob("*.safetensors"))
    assert paths
    with enabled(mode="exact", strict=True):
        for path in paths:
            tensors = load_file(path, device=device)
            result = operations[path.name.partition("-")[0]](tensors).flatten()
            np.testing.assert_array_equal(wide(result), wide(tensors["want"].flatten()), err_msg=path.name)


def test_16_bit_products_equal_recorded_tensor_cores():
    tensors = load_file(outside_data("data/hopper-mma.safetensors"))
    cases = [
        key.removesuffix("a") for key in tensors if key.endswith(".a") and key.startswith(("bf16", "f16"))
    ]
    cases = [case for case in cases if not tensors[case + "c"].any()]
    assert cases
    for case in cases:
        assert_same_bits(
            torch.mm(tensors[case + "a"], tensors[case + "b"].T, torch.float32), tensors[case + "wgmma"]
        )


def test_the_arithmetic_can_be_named():
    x, w = random(2, 512, dtype=torch.bfloat16)
    chain = np.float32(0)
    for product in (x.float() * w.float()).numpy():
        chain += product
    results = {}
    for arithmetic in ("ieee", "hopper", "ampere"):
        with enabled(arithmetic=arithmetic):
            results[arithmetic] = torch.mm(x[None], w[:, None], torch.float32).item()
    assert results["ieee"] == chain
    assert len(set(results.values())) == 3


def test_autocast_comes_first(device):
    x, weight, bias = random(4, 3, 64, device=device), random(8, 64, device=device), random(8, device=device)
    with torch.autocast(device, torch.bfloat16):
        result = F.linear(x, weight, bias)
    assert_same_bits(result, F.linear(x.bfloat16(), weight.bfloat16(), bias.bfloat16()))
    with torch.autocast(device, torch.bfloat16):
        result = into(torch.matmul, x, weight.T)
    assert_same_bits(result, x @ weight.T)


def test_a_bias_that_pytorch_takes_only_in_some_layouts(device):
    x, weight, bias = random(2, 3, 4, device=device), random(5, 4, device=device), random(1, 5, device=device)
    assert_close(F.linear(x[0, 0], weight, bias), wide(weight) @ wide(x[0, 0]) + wide(bias[0]))
    x, weight = x.bfloat16().transpose(0, 1), weight.bfloat16()
    assert_close(F.linear(x, weight, bias[0]), wide(x) @ wide(weight).T + wide(bias))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (F.linear, [(2, 3, 4), (5, 4), (5,)]),
        (torch.matmul, [(2, 1, 3, 4), (2, 4, 2)]),
        (torch.matmul, [(3, 4), (2, 4, 2)]),
        (torch.addmv, [(3,), (3, 4), (4,)]),
        (torch.dot, [(4,), (4,)]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*vector_norm")  # gradcheck's own
def test_gradients_match_differences(function, shapes, device):
    inputs = [random(*shape, dtype=torch.float64, device=device).requires_grad_() for shape in shapes]
    with enabled():
        assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x @ x, "cannot be multiplied"),
        (lambda x: F.linear(x, x.T), "cannot be multiplied"),
        (lambda x: x @ x.T.half(), "same dtype"),
        (lambda x: torch.mm(x, x[0]), "2-D"),
        (lambda x: torch.bmm(x.expand(2, 2, 3), x.T[None]), "cannot be multiplied"),
        (lambda x: torch.dot(x[0], x[:, 0]), "one length"),
        (lambda x: torch.mm(x, x.T, out=x.double()), "out tensor to have dtype"),
        (lambda x: torch.mm(x, x.T, torch.float16), "out_dtype"),
        (lambda x: x[0, :2].addmm_(x, x.T), "result's shape"),
    ],
)
def test_bad_arguments_are_named(call, message, device):
    with pytest.raises(repro.Error, match=message):
        call(random(2, 3, device=device))
