"""Elementwise steps give NumPy's bits on every device, whether they are routed or left to PyTorch."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from repro import ops
from repro.torch import _canonical, _elementwise
from support import assert_close, assert_same_bits, random, wide

pytestmark = pytest.mark.usefixtures("routed")
NARROW = [torch.bfloat16, torch.float16, torch.float32]
f32 = np.float32


def fma(a, b, c):
    return (np.longdouble(a) * b.astype(np.longdouble) + c).astype(f32)


def by_numpy(steps, *tensors):
    """The steps in f32, and then one rounding into the first tensor's type."""
    return torch.from_numpy(steps(*(wide(x).astype(f32) for x in tensors))).to(tensors[0].dtype)


ARITHMETIC = {
    "add": (lambda a, b: a + b, lambda a, b: a + b),
    "mul": (lambda a, b: a * b, lambda a, b: a * b),
    "div": (lambda a, b: a / b, lambda a, b: a / b),
    "reciprocal": (lambda a, b: a.reciprocal(), lambda a, b: 1 / a),
    "sqrt": (lambda a, b: a.abs().sqrt(), lambda a, b: np.sqrt(abs(a))),
    "rsqrt": (lambda a, b: b.float().rsqrt().to(b.dtype), lambda a, b: 1 / np.sqrt(b)),
    "square": (lambda a, b: a**2, lambda a, b: a * a),
    "add a number": (lambda a, b: a + 0.3, lambda a, b: a + f32(0.3)),
    "add_ a number": (lambda a, b: a.clone().add_(0.3), lambda a, b: a + f32(0.3)),
    "subtract from a number": (lambda a, b: 0.3 - a, lambda a, b: f32(0.3) - a),
    "multiply by a number": (lambda a, b: 0.3 * a, lambda a, b: a * f32(0.3)),
    "divide by a number": (lambda a, b: a / 0.7, lambda a, b: a / f32(0.7)),
    "div_ by an integer": (lambda a, b: a.clone().div_(49), lambda a, b: a / f32(49)),
    "alpha": (lambda a, b: a.add(b, alpha=0.3), lambda a, b: fma(f32(0.3), b, a)),
    "sub with alpha": (lambda a, b: a.sub(b, alpha=0.3), lambda a, b: fma(f32(-0.3), b, a)),
    "addcmul": (lambda a, b: a.addcmul(b, a, value=0.3), lambda a, b: a + b * f32(0.3) * a),
    "addcdiv": (lambda a, b: a.addcdiv(a, b, value=0.3), lambda a, b: a + a * f32(0.3) / b),
    "lerp": (lambda a, b: a.lerp(b, 0.3), lambda a, b: a + (b - a) * f32(0.3)),
    "lerp from the end": (lambda a, b: a.lerp(b, 0.75), lambda a, b: b - (b - a) * f32(0.25)),
}


def operands(dtype, device):
    return random(5000, dtype=dtype, device=device), (random(5000).abs() + 0.1).to(device, dtype)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_rounds_where_the_guide_says(name, dtype, device):
    by_torch, steps = ARITHMETIC[name]
    a, b = operands(dtype, device)
    assert_same_bits(by_torch(a, b), by_numpy(steps, a, b))


@pytest.mark.parametrize("function", [torch.add, torch.mul, torch.div])
def test_a_wider_tensor_with_no_dimensions_is_rounded_first(function, device):
    a, factor = random(5000, dtype=torch.bfloat16, device=device), torch.tensor(0.3, device=device)
    assert_same_bits(function(a, factor), function(a, factor.bfloat16().expand_as(a).contiguous()))


@pytest.mark.parametrize("dtype", [*NARROW, torch.float64, torch.int64])
def test_a_gpu_divides_by_a_number_as_a_cpu_does(dtype, device):
    a = (random(5000) * 100).to(dtype)
    for number in (49, 0.7):
        quotient = _elementwise.divide_by_number(None, a.to(device), _canonical._as_tensor(number))
        for result in (
            quotient,
            a.to(device) / number,
            torch.div(a.to(device), number, out=quotient.clone()),
        ):
            assert_same_bits(result, a / number)
        assert_same_bits(a[0].to(device) / number, a[0] / number)


FUNCTIONS = {
    **{
        name: getattr(np, name)
        for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sin", "cos")
    },
    "erf": np.vectorize(math.erf),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_are_correctly_rounded_in_every_overload(name, device):
    x, function = random(60, 50, device=device).abs().T * 3, getattr(torch, name)
    expected = torch.from_numpy(FUNCTIONS[name](wide(x))).float()
    for result in (function(x), function(x, out=x.new_empty(0)), getattr(x.clone(), f"{name}_")()):
        assert_same_bits(result, expected)
    assert function(x).stride() == x.stride()
    assert_same_bits(function(x.long() + 1), function(x.floor() + 1))
    assert_close(function(x.double()), FUNCTIONS[name](wide(x)))


def test_powers_are_correctly_rounded(device):
    x, y = random(3000, device=device).abs(), random(3000, device=device)
    for base, exponent in [
        (x, y),
        (x, 3),
        (x, -1.5),
        (x, 1.25),
        (10000.0, y),
        (x, torch.tensor(1.25)),
        (2, y),
    ]:
        exact = np.power(*(wide(z) if isinstance(z, torch.Tensor) else z for z in (base, exponent)))
        assert_same_bits(base**exponent, torch.from_numpy(exact).float())
    integers = torch.arange(4, device=device)
    assert (
        (2**integers).tolist()
        == (2.0 ** integers.double()).tolist()
        == (2.0**integers).tolist()
        == [1, 2, 4, 8]
    )
    assert (integers**2).tolist() == (integers.double() ** integers.new_tensor(2)).tolist() == [0, 1, 4, 9]
    assert (x.new_tensor([-math.inf]) ** 0.5).isnan()


@pytest.mark.parametrize("dtype", NARROW)
def test_activations_have_the_librarys_bits(dtype, device):
    x = random(3000, dtype=dtype) * 4
    for name in ("sigmoid", "silu", "gelu"):
        assert_same_bits(getattr(F, name)(x.to(device)), ops.activate(x, name))


def test_compiled_code_has_the_same_bits(device):
    def everything(a, b):
        functions = [getattr(torch, name)(b) for name in ("exp", "cos", "rsqrt", "tanh")]
        return *(function(a, b) for function, _ in ARITHMETIC.values()), *functions, b**1.25, a * b + a

    def of_both_types(a, b):
        mixed = a.bfloat16() * b[0], (a * b).bfloat16().float() + a
        return *everything(a, b), *everything(a.bfloat16(), b.bfloat16()), *mixed

    a, b = operands(torch.float32, device)
    with torch._inductor.config.patch(compile_threads=1):
        compiled = torch.compile(of_both_types, fullgraph=True)(a, b)
    differing = [
        i for i, pair in enumerate(zip(compiled, of_both_types(a, b), strict=True)) if not torch.equal(*pair)
    ]
    assert not differing
