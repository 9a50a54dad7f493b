"""Comparisons, and references that use neither repro nor PyTorch's reductions."""

import contextlib
import os
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch

FLOATS = [torch.bfloat16, torch.float16, torch.float32, torch.float64]


def random(*shape, dtype=torch.float32, device="cpu"):
    return torch.randn(shape, dtype=torch.float64).to(dtype).to(device)


def misaligned(tensor):
    """A copy at an odd address, as safetensors maps the weights of some published models."""
    memory = bytearray(b"x" + tensor.detach().numpy().tobytes())
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def wide(tensor):
    return tensor.detach().cpu().double().numpy()


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    integer = {2: torch.int16, 4: torch.int32, 8: torch.int64}[actual.element_size()]
    differing = actual.detach().cpu().view(integer).numpy() != expected.detach().cpu().view(integer).numpy()
    assert not differing.any(), f"{differing.sum()} of {differing.size} elements differ"


def assert_close(actual, expected, steps=None):
    """Within a few rounding steps of the largest value."""
    expected = wide(expected) if isinstance(expected, torch.Tensor) else np.asarray(expected)
    assert actual.shape == expected.shape
    steps = steps or (2 if actual.element_size() == 2 else 32)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(
        wide(actual), expected, rtol=0, atol=steps * torch.finfo(actual.dtype).eps * scale
    )


def exact_dot(x, y):
    return sum(Fraction(a) * Fraction(b) for a, b in zip(x.tolist(), y.tolist(), strict=True))


def pairwise_sum(values):
    """The ordered tree of docs/arithmetic.md, along the last axis of a NumPy array."""
    while values.shape[-1] > 1:
        if values.shape[-1] % 2:
            values = np.concatenate([values, np.zeros_like(values[..., :1])], -1)
        values = values[..., 0::2] + values[..., 1::2]
    return values[..., 0]


def trap(dtype=torch.float32, device="cpu"):
    """Two vectors whose dot is 4094. One f32 chain loses every 1 beside 2^30, and gives 0."""
    x, w = torch.ones(2, 4096, dtype=dtype, device=device)
    x[0] = w[0] = w[-1] = 32768
    x[-1] = -32768
    return x, w


def run_manual(page, **names):
    """Runs the page's Python, which may use these names. Returns the names that it leaves."""
    text = (Path(__file__).parents[2] / page).read_text()
    exec("".join(re.findall("```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def required():
    """What REPRO_TEST_REQUIRE lists."""
    names = {name.strip() for name in os.environ.get("REPRO_TEST_REQUIRE", "").split(",")} - {""}
    if names - {"gpu", "data"}:
        raise pytest.UsageError(f"REPRO_TEST_REQUIRE lists {sorted(names)}, but knows only gpu and data")
    return names


def missing(what, reason):
    """Skips the test, or fails it if `what` is required."""
    if what in required():
        pytest.fail(f"{reason}, and REPRO_TEST_REQUIRE lists {what}", pytrace=False)
    pytest.skip(reason)


def outside_data(path):
    if not os.environ.get("REPRO_TEST_DATA"):
        missing("data", "REPRO_TEST_DATA is not set")
    found = Path(os.environ["REPRO_TEST_DATA"]) / path
    if not found.exists():
        missing("data", f"{found} does not exist")
    return found
