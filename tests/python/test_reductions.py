import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch

from repro.torch import enabled
from support import FLOATS, assert_close, assert_same_bits, pairwise_sum, random, wide

pytestmark = pytest.mark.usefixtures("routed")
DIMS = [dims for count in range(1, 5) for dims in itertools.combinations(range(4), count)]


def layouts(x):
    yield x
    yield x.permute(3, 1, 0, 2).contiguous().permute(2, 1, 3, 0)
    yield torch.stack([x, x], -1)[..., 1]


@pytest.mark.parametrize("dims", DIMS)
def test_sums_and_means_follow_the_tree_over_any_dims(dims, device):
    x = random(3, 5, 1, 37, device=device)
    rows = np.moveaxis(x.cpu().numpy(), dims, range(-len(dims), 0))
    rows = rows.reshape(*rows.shape[: 4 - len(dims)], -1)
    sums = torch.from_numpy(np.array(pairwise_sum(rows)))
    for laid_out in layouts(x):
        assert_same_bits(laid_out.sum(dims), sums)
        assert_same_bits(laid_out.mean([dim - 4 for dim in reversed(dims)]), sums / rows.shape[-1])
    assert x.sum(dims, keepdim=True).shape == wide(x).sum(dims, keepdims=True).shape
    assert_close(x.logsumexp(dims), np.log(np.exp(wide(x)).sum(dims)))


def test_exact_sums_and_means(device):
    x = random(3, 1000, dtype=torch.float64, device=device) * 10.0 ** torch.arange(1000, device=device).fmod(
        30
    )
    sums = [float(sum(map(Fraction, row))) for row in x.tolist()]
    with enabled(mode="exact", strict=True):
        assert x.sum(1).tolist() == x.flip(1).T.sum(0).tolist() == sums
        assert x.sum().item() == math.fsum(x.flatten().tolist())
        assert x.mean(1).tolist() == [total / 1000 for total in sums]


def test_an_exact_mean_does_not_overflow(device):
    rows = [[1.7e308, 1.7e308], [-1.7e308, -1.5e308], [math.inf, -1.7e308], [5e-324, 5e-324]]
    x = torch.tensor(rows, dtype=torch.float64, device=device)
    with enabled(mode="exact", strict=True):
        assert x.mean(1).tolist() == [1.7e308, -1.7e308 / 2 - 1.5e308 / 2, math.inf, 5e-324]
        for dtype in FLOATS:
            greatest = torch.finfo(dtype).max
            assert x.new_full((1024,), greatest, dtype=dtype).mean().item() == greatest


@pytest.mark.parametrize("mode", ["ordered", "exact"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_flushing_to_zero_changes_no_mean(dtype, mode):
    x = torch.full((2, 4), torch.finfo(dtype).smallest_normal / 4, dtype=dtype)
    with enabled(mode=mode, strict=True):
        try:
            assert torch.set_flush_denormal(True)
            mean, widened = x.mean(1), x.mean(1, dtype=torch.float64)
            assert (torch.tensor(1e-30) * 1e-10).item() == 0  # the caller's setting is back
        finally:
            torch.set_flush_denormal(False)
    assert_same_bits(mean, x[:, 0])
    assert_same_bits(widened, x[:, 0].double())


@pytest.mark.parametrize("function", [torch.sum, torch.mean, torch.nansum])
@pytest.mark.parametrize(("given", "asked"), list(itertools.product([*FLOATS, torch.int32], FLOATS)))
def test_dtype_converts_the_input_first(function, given, asked, device):
    x = (random(4, 300, device=device) * 9).to(given)
    expected = function(x.to(asked), 1)
    assert_close(expected, getattr(np, function.__name__)(wide(x.to(asked)), 1))
    assert_same_bits(function(x, 1, dtype=asked), expected)
    assert_same_bits(function(x, 1, dtype=asked, out=x.new_empty(4, dtype=asked)), expected)
    assert_same_bits(function(x, dtype=asked), function(x.to(asked).flatten(), 0))


def test_scalars_empty_tensors_and_nans(device):
    scalar, empty = torch.tensor(2.5, device=device), torch.empty(3, 0, 2, device=device)
    assert scalar.sum().item() == scalar.mean(-1).item() == scalar.logsumexp(0).item() == 2.5
    assert empty.sum().item() == 0
    assert empty.sum(1).tolist() == [[0, 0]] * 3
    assert empty.sum((0, 2)).shape == empty.mean((0, 2)).shape == (0,)
    assert empty.mean(1).isnan().all()
    assert torch.tensor([1, math.nan, 2], device=device).nansum().item() == 3
    assert scalar.expand(4, 1000).sum(1).tolist() == [2500] * 4


def test_integers_are_left_to_pytorch(device):
    x = torch.arange(6, device=device).view(2, 3)
    assert x.sum(1).tolist() == [3, 12]
    assert (x > 1).sum().item() == 4
    assert x.float().cumsum(1, dtype=torch.int32)[1].tolist() == x.cumsum(1)[1].tolist() == [3, 7, 12]


def test_bad_dims(device):
    x = random(2, 3, device=device)
    with pytest.raises(IndexError, match="out of range"):
        x.sum(2)
    with pytest.raises(RuntimeError, match="multiple times"):
        x.mean((1, -1))
