"""The statistics, selections and scattering of `repro.ops`, against PyTorch in f64."""

import math

import pytest
import torch

import repro
from repro import ops
from support import FLOATS, assert_close, assert_same_bits, random, run_manual

FILTERS = [
    {},
    {"temperature": 0.6},
    {"top_k": 7},
    {"top_p": 0.8},
    {"min_p": 0.1},
    {"temperature": 1.5, "top_k": 30, "top_p": 0.9, "min_p": 0.25},
]


def probabilities(logits, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    values, order = (logits.cpu().double() / temperature).sort(descending=True, stable=True)
    if top_k:
        values[top_k:] = -math.inf
    shares = values.softmax(0)
    shares[(shares.cumsum(0) - shares >= top_p) | (shares < min_p * shares[0])] = 0
    return torch.zeros_like(shares).scatter(0, order, shares / shares.sum())


def deviations_from(expected, counts):
    """Pearson's statistic, in standard deviations from its mean."""
    assert not counts[expected == 0].any()
    expected, counts = expected[expected > 0] * counts.sum(), counts[expected > 0]
    freedom = len(counts) - 1
    return float((((counts - expected) ** 2 / expected).sum() - freedom) / math.sqrt(2 * freedom))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_statistics_are_near_the_true_ones(device, dtype, dim):
    x = random(5, 300, 7, dtype=dtype, device=device) + 3
    wide, mean = x.double(), torch.empty_like(x.sum(dim))
    assert_close(ops.prefix_sum(x, dim), wide.cumsum(dim))
    assert_close(ops.variance(x, dim, mean_out=mean), wide.var(dim))
    assert_same_bits(mean, ops.mean(x, dim))
    assert_close(
        ops.variance(x, dim, True, correction=0, root=True), wide.std(dim, correction=0, keepdim=True)
    )
    for order in (1, 2, math.inf):
        assert_close(ops.vector_norm(x, order, dim), torch.linalg.vector_norm(wide, order, dim))
    assert_close(ops.vector_norm(x, dim=(0, 2)), torch.linalg.vector_norm(wide, dim=(0, 2)))
    assert_close(ops.variance(x), wide.var())


def test_statistics_ignore_the_batch_and_what_follows(device):
    x = random(140, 20000, device=device)
    assert_same_bits(ops.prefix_sum(x[3, :12345]), ops.prefix_sum(x)[3, :12345])
    assert_same_bits(ops.prefix_sum(x)[:, -1], ops.sum(x, 1))
    assert_same_bits(ops.variance(x[3]), ops.variance(x, 1)[3])
    assert_same_bits(ops.vector_norm(x[3]), ops.vector_norm(x, dim=1)[3])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_top_k_is_the_start_of_a_stable_sort(device, dtype, dim):
    x = (4 * random(9, 20, 128, dtype=dtype)).round()
    for descending in (False, True):
        expected = x.sort(dim=dim, descending=descending, stable=True)
        first = ops.top_k(x.to(device), 8, dim, largest=descending)
        for whole, part, truth in zip(
            ops.sort(x.to(device), dim, descending=descending), first, expected, strict=True
        ):
            assert_same_bits(whole, truth)
            assert_same_bits(part, truth.narrow(dim, 0, 8))


@pytest.mark.parametrize("varied", ["seeds", "positions"])
@pytest.mark.parametrize("options", FILTERS, ids=str)
def test_tokens_follow_the_distribution(device, options, varied):
    draws, logits = 20000, random(40, device=device)
    counting, fixed = torch.arange(draws, device=device), torch.full((draws,), 5, device=device)
    keys = (counting, fixed) if varied == "seeds" else (fixed, counting)
    logprobs = torch.empty(draws, device=device)
    tokens = ops.sample(logits.expand(draws, -1), *keys, logprobs_out=logprobs, **options).cpu()
    expected, counts = probabilities(logits, **options), tokens.bincount(minlength=40)
    assert deviations_from(expected, counts) < 4
    hotter = expected ** (1 / 1.2)
    assert deviations_from(hotter / hotter.sum(), counts) > 4, "the test can tell another temperature"
    assert_close(logprobs, expected.log()[tokens])


def test_neighbouring_positions_are_independent(device):
    positions = torch.arange(40000, device=device)
    tokens = ops.sample(torch.zeros(8, device=device).expand(40000, -1), 0 * positions, positions).cpu()
    pairs = (8 * tokens[::2] + tokens[1::2]).bincount(minlength=64)
    assert deviations_from(torch.full((64,), 1 / 64), pairs) < 4


def test_a_token_depends_on_its_request_alone(device):
    logits = 3 * random(70, 40000, device=device)
    seeds, positions = torch.randint(2**31 - 1, (2, 70), device=device)
    requests = [FILTERS[row % len(FILTERS)] for row in range(70)]
    defaults = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
    each = {
        name: torch.tensor([r.get(name, usual) for r in requests], device=device)
        for name, usual in defaults.items()
    }
    tokens = ops.sample(logits, seeds, positions, **each)
    for row, options in enumerate(requests[:12]):
        assert ops.sample(logits[row], seeds[row].int(), positions[row], **options) == tokens[row]
    assert_same_bits(
        ops.sample(logits.cpu(), seeds.cpu(), positions.cpu(), **{k: v.cpu() for k, v in each.items()}),
        tokens,
    )
    for greedy in ({"temperature": 0}, {"top_k": 1}, {"top_p": 1e-9}, {"min_p": 1}):
        assert_same_bits(ops.sample(logits, seeds, positions, **greedy), logits.argmax(1))


def test_scatter_add_ignores_the_order(device):
    source, indices = random(50, 40, 3, 5, device=device), torch.randint(20, (50, 40), device=device)
    table = random(30, 3, 5, device=device)
    result = ops.scatter_add(table.clone(), indices, source)
    source, indices = source.flatten(0, 1), indices.flatten()
    assert_close(result, table.double().index_add(0, indices, source.double()), steps=1)
    assert_same_bits(ops.scatter_add(table.clone(), indices.flip(0).int(), source.flip(0)), result)
    stock = [
        table.cpu().index_add(0, i.cpu(), x.cpu())
        for i, x in ((indices, source), (indices.flip(0), source.flip(0)))
    ]
    assert not torch.equal(*stock)


def test_routing_feeds_a_mixture_of_experts(device):
    x, experts = (
        random(33, 64, dtype=torch.bfloat16, device=device),
        random(6, 64, 16, dtype=torch.bfloat16, device=device),
    )
    weights, chosen = ops.top_k(random(33, 6, device=device), 2)
    chosen[5, 1] = -1
    tokens, group_ends, rows = ops.sort_by_expert(chosen, 6)
    mixed = ops.combine_experts(ops.grouped_gemm(x[tokens], experts, group_ends), rows, weights)
    each = torch.einsum("tk,tskn->tsn", x.double(), experts.double()[chosen])
    assert_close(mixed, (each * (weights * (chosen >= 0))[..., None]).sum(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, i: ops.top_k(x, 5), "cannot take 5"),
        (lambda x, i: ops.top_k(x.int(), 1), "must be f16, bf16, f32 or f64"),
        (lambda x, i: ops.sample(x, i[:2], i), "seeds to have one element for each row"),
        (lambda x, i: ops.sample(x, i.float(), i), "int32 or int64"),
        (lambda x, i: ops.sample(x, i, i, top_p=0), "top_p is 0"),
        (lambda x, i: ops.scatter_add(x, i, x[:2].clone()), "a row of the table for each index"),
        (lambda x, i: ops.sort_by_expert(i, 4), "expected a matrix"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(repro.Error, match=message):
        call(random(3, 4), torch.arange(3))


def test_supports():
    x, indices = torch.empty(3, 4), torch.arange(3)
    assert ops.supports(ops.top_k, x, 2)
    assert ops.supports(ops.sample, x, indices, indices)
    assert not ops.supports(ops.sample, x.double(), indices, indices)


def test_the_manuals_example_runs():
    names = run_manual("docs/reference/selection.md")
    assert names["tokens"][1] == names["logits"][1].argmax()
