"""`repro.torch.check`, on faults that are planted in a small Llama."""

import dataclasses
import functools
import inspect
import shutil

import pytest
import torch
from tiny_models import decoder, tokens

from repro.torch import check, enabled, is_enabled
from support import random

PLACE = "model.layers.1.mlp"
BATCHED = {"in a batch of 2", "in a batch of 17"}
PADDED = {"padded on the right", "padded on the left"}


class Planted(torch.nn.Module):
    def __init__(self, inner, fault):
        super().__init__()
        self.inner, self.fault = inner, fault

    def forward(self, x):
        return self.inner(self.fault(x))


def shared_scale(x):
    scale = x.abs().amax() / 127
    return (x / scale).round() * scale


def scale_by_token(x):
    scale = x.abs().amax(-1, keepdim=True) / 127
    return (x / scale).round() * scale


def split_by_batch(x):
    parts = (x * x).unflatten(-1, (2 if len(x) > 1 else 1, -1))
    return x * (parts.sum(-2).sum(-1, keepdim=True) / 128).rsqrt()


def one_bit_in_the_last_of_many(x):
    steps = torch.zeros_like(x, dtype=torch.int32)
    steps[16:, :, 3] = 1
    return (x.view(torch.int32) + steps).view(torch.float32) * 2


def mean_over_tokens(x):
    return x - x.mean(1, keepdim=True)


def noise(x):
    return x + torch.rand_like(x)


def checked(fault, device, **options):
    model = decoder("llama", device)
    model.set_submodule(PLACE, Planted(model.get_submodule(PLACE), fault))
    return check(model, tokens("prompt", 1, 12).to(device), **options)


@pytest.mark.parametrize(
    ("fault", "ways", "operators"),
    [
        (shared_scale, {"in a batch of 17"}, {"aten.amax", "aten.div"}),
        (split_by_batch, BATCHED, {"aten.sum"}),
        (one_bit_in_the_last_of_many, {"in a batch of 17"}, {"aten.mul"}),
        (mean_over_tokens, {*PADDED, "decoded"}, {"aten.mean"}),
        (noise, {"again"}, {"aten.rand_like"}),
    ],
)
def test_a_planted_fault_is_found(fault, ways, operators, device):
    with enabled(strict=True):
        report = checked(fault, device)
    assert not report
    found = {difference.way for difference in report.differences}
    assert found >= ways if fault in (shared_scale, noise) else found == ways
    lines, first = inspect.getsourcelines(fault)
    for difference in report.differences:
        assert (difference.module, difference.operator in operators) == (PLACE, True), str(difference)
        assert difference.line in [f"{__file__}:{line}" for line in range(first, first + len(lines))]
        assert difference.skipped_step is None
        assert shutil.which("repro-check")
        assert "differ" in difference.diff
        assert difference.diff.splitlines()[0] in str(report)


def test_a_sound_model_passes_and_is_left_as_it_was(device):
    assert checked(scale_by_token, device, cpu=True)
    model = torch.nn.Sequential(torch.nn.Linear(512, 64), torch.nn.BatchNorm1d(64), torch.nn.Dropout()).to(
        device
    )
    model[0].eval()
    report = check(model, random(1, 512, device=device))
    assert report, str(report)
    assert [module.training for module in model] == [False, True, True]
    assert not model[1].running_mean.any()
    assert not is_enabled()


def test_stock_pytorch_fails(device):
    model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(4096, 64)).to(device)
    first, *_ = check(model, random(1, 4096, device=device), routed=False).differences
    assert (first.module, first.operator) == ("1", "aten.addmm")


def test_what_is_not_covered_is_listed():
    with enabled():
        report = checked(lambda x: x.sigmoid().cumprod(-1), "cpu", batch_sizes=[])
    assert [("cumprod" in text, text in str(report)) for text in report.uncovered] == [(True, True)]


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        (torch.ones(2, 3), {}, "a batch of one"),
        ([torch.ones(1, 3)], {}, "a tensor or a dict"),
        (torch.ones(1, 3), {"batch_sizes": [1]}, "at least 2"),
        (torch.ones(1, 3), {}, "first dimension of each output"),
        (torch.zeros(1, 3), {}, "no other prompts"),
        ({"mask": torch.ones(1, 3)}, {}, "no other prompts"),
    ],
)
def test_what_cannot_be_checked_is_refused(inputs, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        check(torch.nn.Flatten(0), inputs, **options)


class OfFunction(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("target", torch.tensor([[3, 96, 5]])),
        ("image", torch.arange(48, dtype=torch.uint8).view(1, 3, 4, 4)),
        ("masked_image", torch.ones(1, 4, 4)),
    ],
)
def test_contents_are_made_up_under_any_name_and_their_descriptions_are_not(name, data):
    same = {"count": torch.tensor([3]), "mask": torch.ones(1, 3), "image_sizes": torch.tensor([[4, 4]])}

    def scaled(scale, **given):
        assert all((given[key] == x).all() for key, x in same.items())
        return scale(given[name].sin() if name == "target" else given[name].float())

    inputs = {**same, "source": torch.tensor([[1, 2]]), name: data}
    assert check(OfFunction(functools.partial(scaled, scale_by_token)), inputs)
    assert not check(OfFunction(functools.partial(scaled, shared_scale)), inputs)


def test_outputs_in_a_dataclass_are_compared():
    pair = dataclasses.make_dataclass("Pair", ["first", "second"])
    assert not check(OfFunction(lambda x: (x, pair(x, shared_scale(x)))), random(1, 5, 8))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: (x, shared_scale(x).flatten(0, 1)), "first dimension of each output"),
        (lambda x: (x, shared_scale(x).transpose(0, 1)), "first dimension of each output"),
        (lambda x: (x, shared_scale(x).sum((1, 2)).squeeze()), "only what belongs to the prompt"),
        (lambda x: x[:, 0] @ x[:, 0].T, "only what belongs to the prompt"),
        (lambda x: shared_scale(x) * torch.nan, "all NaN"),
    ],
)
def test_an_output_that_cannot_be_compared_does_not_pass(function, cause):
    with pytest.raises(ValueError, match=cause):
        check(OfFunction(function), random(1, 5, 8))


def test_a_loss_is_left_out():
    assert check(OfFunction(lambda x: (x.mean(), x * 2)), random(1, 5, 8))
