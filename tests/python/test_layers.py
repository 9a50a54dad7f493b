"""Statistics, selections, sums at indices, losses, norms and convolutions, with their gradients."""

import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import repro
from repro import ops
from repro.torch import SeededSampler, enabled
from repro.torch._kernels import _convolution
from support import assert_close, assert_same_bits, pairwise_sum, random, wide


def indices(x, end, *shape):
    return torch.randint(end, shape, generator=torch.Generator().manual_seed(2)).to(x.device)


def batch_norm(x, weight, bias, training):
    mean, variance = bias.detach().clone(), weight.detach().abs() + 1
    result = F.batch_norm(x, mean, variance, weight, bias, training)
    return torch.cat([result.flatten(), mean, variance])


def clipped(x, y):
    parameters = [torch.nn.Parameter(given.detach()) for given in (x, y)]
    for parameter in parameters:
        parameter.grad = parameter.detach().clone()
    return x * torch.nn.utils.clip_grad_norm_(parameters, 0.5) + parameters[0].grad + y.sum()


def partial(function, **options):
    return functools.partial(function, **options)


# A function, and the shapes of its operands.
LAYERS = {
    "cumsum": (lambda x: x.cumsum(1), (3, 300, 2)),
    "var": (lambda x: x.var((0, 2), keepdim=True), (3, 30, 7)),
    "std_mean": (lambda x: torch.stack(torch.std_mean(x, 1, correction=0)), (3, 300)),
    "normalize": (F.normalize, (3, 300)),
    "norms": (lambda x: x.norm(1, 0) + x.norm(3, 0) + x.norm(), (30, 4)),
    "clip_grad_norm_": (clipped, (30, 4), (7,)),
    "topk": (lambda x: x.topk(3, 0, largest=False)[0], (30, 4)),
    "sort": (lambda x: x.sort(descending=True)[0], (4, 30)),
    "index_add": (lambda x, y: x.index_add(1, indices(x, 5, 40), y, alpha=0.5), (3, 5, 2), (3, 40, 2)),
    "scatter_add": (lambda x, y: x.scatter_add(1, indices(x, 5, 2, 40, 2), y[:2]), (3, 5, 2), (3, 40, 2)),
    "scatter_add of rows": (
        lambda x, y: x.scatter_add(0, indices(x, 5, 40, 1).expand(40, 3), y),
        (5, 3),
        (40, 3),
    ),
    "gather": (lambda x: x.T.gather(1, indices(x, 5, 3, 40)), (5, 3)),
    "indexing": (lambda x: x[indices(x, 5, 4, 10) - 2], (5, 3)),
    "indexing apart": (lambda x: x[:, indices(x, 5, 40), :, indices(x, 2, 40)], (2, 5, 3, 2, 2)),
    "indexing by a mask": (lambda x: x[indices(x, 2, 5, 3).bool()], (5, 3, 2)),
    "embedding": (lambda x: F.embedding(indices(x, 5, 4, 10), x, padding_idx=1), (5, 3)),
    "embedding by frequency": (lambda x: F.embedding(indices(x, 5, 40), x, scale_grad_by_freq=True), (5, 3)),
    "cross_entropy": (lambda x: F.cross_entropy(x, indices(x, 5, 40), ignore_index=1), (40, 5)),
    "weighted cross_entropy of images": (
        lambda x, w: F.cross_entropy(x, indices(x, 5, 2, 3, 4), w.detach().abs(), label_smoothing=0.1) + w,
        (2, 5, 3, 4),
        (5,),
    ),
    "mse_loss": (F.mse_loss, (40, 5), (40, 5)),
    "huber_loss": (partial(F.huber_loss, delta=0.5), (40, 5), (40, 5)),
    "smooth_l1_loss": (partial(F.smooth_l1_loss, reduction="sum", beta=0.5), (40, 5), (40, 5)),
    "binary_cross_entropy": (lambda x, y: F.binary_cross_entropy(x.sigmoid(), y.sigmoid()), (40,), (40,)),
    "with logits": (lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid()), (40,), (40,)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), (3, 6, 5, 4), (6,), (6,)),
    "batch_norm": (partial(batch_norm, training=True), (3, 6, 5, 4), (6,), (6,)),
    "batch_norm in inference": (partial(batch_norm, training=False), (3, 6, 5), (6,), (6,)),
    "instance_norm": (F.instance_norm, (3, 6, 20)),
    "conv1d": (partial(F.conv1d, stride=2, padding=1), (3, 8, 21), (16, 8, 3), (16,)),
    "depthwise conv1d": (partial(F.conv1d, padding=3, groups=8), (3, 8, 21), (8, 1, 4)),
    "conv2d": (
        partial(F.conv2d, stride=(2, 1), padding=(0, 2), dilation=(1, 2), groups=2),
        (3, 6, 10, 8),
        (4, 3, 3, 2),
        (4,),
    ),
    "conv3d": (partial(F.conv3d, padding="same"), (2, 2, 4, 5, 3), (3, 2, 3, 1, 3)),
    "conv_transpose2d": (
        partial(F.conv_transpose2d, stride=(2, 3), padding=1, output_padding=(1, 0), groups=2),
        (3, 6, 4, 5),
        (6, 2, 3, 2),
        (4,),
    ),
}
# Their gradients have elementwise steps of PyTorch's, which a GPU rounds in its own way.
OWN_GRADIENTS = ("loss", "entropy", "logits")


def with_gradients(function, operands):
    operands = [x.detach().requires_grad_() for x in operands]
    result = function(*operands)
    upstream = (indices(result, 9, *result.shape) - 4).to(result.dtype)
    return result, *torch.autograd.grad(result, operands, upstream)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", LAYERS)
def test_results_and_gradients_are_right_and_the_same_on_each_device(name, dtype, device):
    function, *shapes = LAYERS[name]
    operands = [random(*shape, dtype=dtype) for shape in shapes]
    if name in ("topk", "sort"):
        operands = [torch.randperm(120).view(shapes[0]).to(dtype)]  # no ties
    expected = with_gradients(function, [x.double() for x in operands])
    with enabled(strict=True, arithmetic=ops.default_arithmetic(device, torch.bfloat16)):
        actual = with_gradients(function, [x.to(device) for x in operands])
        of_cpu = with_gradients(function, [x.movedim(0, -1).contiguous().movedim(-1, 0) for x in operands])
    for result, exact in zip(actual, expected, strict=True):
        assert result.dtype is dtype
        assert_close(result, exact, steps=4 if dtype is torch.bfloat16 else 32)
    compared = len(actual) if device == "cpu" or not any(word in name for word in OWN_GRADIENTS) else 0
    for result, same in zip(actual[:compared], of_cpu, strict=False):
        assert_same_bits(result, same)


@pytest.mark.usefixtures("routed")
class TestRouted:
    @pytest.mark.parametrize(
        "name", ["cumsum", "normalize", "group_norm", "conv1d", "conv2d", "conv_transpose2d"]
    )
    def test_an_entry_ignores_its_batch(self, name, device, monkeypatch):
        function, (_, *shape), *others = LAYERS[name]
        x, *others = (random(*size, device=device) for size in ((33, *shape), *others))
        whole = function(x, *others)
        assert_same_bits(function(x[-1:], *others), whole[-1:])
        assert function(x[:0], *others).shape == (0, *whole.shape[1:])
        monkeypatch.setattr(_convolution, "_MOST_PATCH_ELEMENTS", 2000)
        assert_same_bits(function(x, *others), whole)

    def test_sums_follow_the_tree(self, device):
        x, y = random(2, 1 << 20, device=device)
        squares = np.square(x.cpu().numpy())
        assert x.norm().item() == x[None].norm(dim=1).item() == np.sqrt(pairwise_sum(squares))
        assert x[:1000].cumsum(0)[700].item() == pairwise_sum(x[:701].cpu().numpy())
        assert F.mse_loss(x, y, reduction="sum").item() == pairwise_sum(np.square((x - y).cpu().numpy()))

    @pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64])
    def test_the_lowest_index_wins_a_tie(self, dtype, device):
        x = torch.randint(5, (50, 128)).to(device, dtype)
        order = np.argsort(-wide(x), kind="stable")
        assert x.topk(8)[1].tolist() == order[:, :8].tolist()
        assert x.T.argsort(0, descending=True).T.tolist() == order.tolist()
        out = x.new_empty(0), x.new_empty(0, dtype=torch.int64)
        assert torch.sort(x, descending=True, out=out)[1].tolist() == order.tolist()

    def test_the_order_of_arrival_changes_nothing(self, device):
        terms, order = random(5000, 4, device=device), torch.randperm(5000, device=device)
        index, zeros = indices(terms, 3, 5000), terms.new_zeros(3, 4)
        expected = zeros.index_add(0, index, terms)
        terms, index = terms[order], index[order]
        assert_same_bits(zeros.index_put((index,), terms, accumulate=True), expected)
        assert_same_bits(zeros.scatter_add(0, index[:, None].repeat(1, 4), terms), expected)
        assert_same_bits(zeros.T.clone().index_add_(1, index, terms.T).T, expected)

    @pytest.mark.parametrize(
        "bad",
        [
            lambda x: x.index_add_(0, torch.tensor([0, 3]), x[:2].clone()),
            lambda x: x.index_add_(0, torch.tensor([0, -1]), x[:2].clone()),
            lambda x: x.index_add_(0, torch.tensor([0]), x[:2].clone()),
            lambda x: x.scatter_add_(1, torch.tensor([[0, 3]]), x.clone()),
            lambda x: x.scatter_add_(1, torch.zeros(4, 1, dtype=torch.long), torch.ones(4, 1)),
            lambda x: x.index_put_((torch.tensor([0, -4]),), x[:2].clone(), accumulate=True),
            lambda x: F.conv1d(x[None], torch.ones(2, 3, 4)),
            lambda x: F.conv1d(x[None], torch.ones(2, 2, 1)),
            lambda x: F.conv1d(x[None], torch.ones(2, 3, 1), stride=0),
            lambda x: F.conv1d(x[None], torch.ones(2, 3, 1), torch.ones(3)),
            lambda x: F.group_norm(x, 2),
            lambda x: F.batch_norm(x, x[0, :2], x[0]),
        ],
    )
    def test_bad_arguments_are_refused_with_nothing_written(self, bad):
        x = torch.ones(3, 3)
        with pytest.raises((RuntimeError, IndexError)) as refusal:
            bad(x)
        assert not isinstance(refusal.value, repro.torch.UncoveredError)
        assert x.eq(1).all()

    def test_a_compiled_network_keeps_its_bits_and_layout(self, device):
        layers = [
            torch.nn.Conv2d(3, 4, 3),
            torch.nn.BatchNorm2d(4),
            torch.nn.SiLU(),
            torch.nn.GroupNorm(2, 4),
        ]
        network = torch.nn.Sequential(*layers).to(device)
        x = random(2, 3, 6, 6, device=device).to(memory_format=torch.channels_last)
        assert network[:3](x).stride() == (64, 1, 16, 4)
        layers[1].reset_running_stats()
        expected, mean = with_gradients(network, [x]), layers[1].running_mean.clone()
        layers[1].reset_running_stats()
        with torch._inductor.config.patch(compile_threads=1):
            actual = with_gradients(torch.compile(network, fullgraph=True), [x])
        assert_same_bits(actual[0], expected[0])
        assert_same_bits(layers[1].running_mean, mean)
        assert_close(actual[1], expected[1])


def test_the_sampler_leaves_one_token_with_its_logprob(device):
    logits, mask = random(2, 50, device=device), torch.tensor([[0, 0, 1], [1, 1, 1]])
    sampler = SeededSampler([7, 8], mask, temperature=0.5)
    logprobs, tokens = sampler(torch.zeros(2, 5), logits).topk(2)
    seeds, positions = torch.tensor([[7, 8], [3, 5]])
    assert tokens[:, 0].tolist() == ops.sample(logits.cpu(), seeds, positions, temperature=0.5).tolist()
    assert_close(logprobs[:, :1], (logits.double() * 2).log_softmax(1).gather(1, tokens[:, :1]))
    assert logprobs[:, 1].isneginf().all()
    with pytest.raises(ValueError, match="2 seeds, but got 1 rows"):
        sampler(torch.zeros(1, 5), logits[:1])
