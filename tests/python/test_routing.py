"""Turning routing on and off, and the report of what is not covered."""

import importlib
import multiprocessing
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F

import repro.torch
from repro.torch import UncoveredError, UncoveredWarning, _uncovered, enabled
from support import assert_close, assert_same_bits, misaligned, random, run_manual, trap

ORDERED, EXACT = 0, 4094


def probe(device="cpu"):
    x, w = trap(device=device)
    return torch.mm(x[None], w[:, None]).item()


def test_the_manuals_example():
    left = run_manual("docs/guide/pytorch.md")
    assert_same_bits(left["alone"], left["batched"][:1])


def test_blocks_nest_and_leave_nothing_behind():
    operators = ("aten::mm", "aten::linear", "aten::cumsum")
    before = [torch._C._dispatch_dump_table(name) for name in operators]
    with pytest.raises(KeyError), enabled(mode="exact"):
        with enabled():
            assert probe() == ORDERED
        assert probe() == EXACT
        raise KeyError
    assert not repro.torch.is_enabled()
    assert [torch._C._dispatch_dump_table(name) for name in operators] == before
    assert torch.backends.mha.get_fastpath_enabled()


def test_one_call_lasts_until_it_is_undone():
    repro.torch.enable()
    repro.torch.enable(mode="exact")
    assert probe() == EXACT
    with enabled():
        repro.torch.disable()
        assert probe() == ORDERED
    assert not repro.torch.is_enabled()
    repro.torch.disable()
    assert enabled(mode="exact")(probe)() == EXACT


@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "fast"},
        {"split_k": 3},
        {"split_k": 0},
        {"split_k": True},
        {"arithmetic": "volta"},
        {"allow": "prod"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        repro.torch.enable(**settings)
    assert not repro.torch.is_enabled()


def test_a_thread_follows_its_own_block_or_else_the_outermost(device):
    together = threading.Barrier(4, timeout=60)

    def work(mode):
        with enabled(mode=mode):
            together.wait()
            return {probe(device) for _ in range(50)}

    with enabled(mode="exact"), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, ["ordered", "exact"] * 2)) == [{ORDERED}, {EXACT}] * 2
        with enabled():
            assert pool.submit(probe, device).result() == EXACT


def test_backward_follows_the_callers_block(device):
    x, w = trap(device=device)
    one = torch.ones(1, 1, device=device, requires_grad=True)
    with enabled(), enabled(mode="exact"):
        (one @ w[None]).backward(x[None])
    assert one.grad.item() == EXACT


def test_the_thread_count_changes_nothing():
    a, before, results = random(300, 300), torch.get_num_threads(), []
    with enabled(strict=True):
        for threads in (1, 3, before):
            torch.set_num_threads(threads)
            results.append(torch.cat([(a @ a).flatten(), a.sum()[None]]))
    assert_same_bits(results[0], results[1])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.linear(x, x, x[0]),
        lambda x: F.layer_norm(x, [4], x[0], x[1]),
        lambda x: F.rms_norm(x.requires_grad_(), [4]),
        lambda x: F.scaled_dot_product_attention(x, x, x),
        lambda x: x.sum(0),
        lambda x: (x.sigmoid_(), x)[1],
        lambda x: (torch.mm(x.clone(), x.clone(), out=x), x)[1],
    ],
)
def test_a_tensor_may_lie_at_any_address(function):
    x = random(4, 4)
    with enabled(strict=True):
        assert_same_bits(function(misaligned(x)), function(x))


def large_product(a):
    return (a @ a)[-1].tolist()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_a_pool_of_its_own():
    a = random(150, 150)
    with enabled():
        expected = large_product(a)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(large_product, [a]).get(60) == expected


def index(x):
    return torch.zeros(4, dtype=torch.long, device=x.device)


def backward_of(function):
    return lambda x: torch.autograd.grad(function(x.requires_grad_()), x, torch.ones_like(function(x)))[0]


UNCOVERED = {
    "cumprod": lambda x: x.cumprod(0),
    "cumprod of integers into floats": lambda x: x.long().cumprod(0, dtype=torch.float32),
    "prod": torch.prod,
    "put": lambda x: x.put(index(x), x[0], accumulate=True),
    "multi_margin_loss": lambda x: F.multi_margin_loss(x, index(x)),
    "padding's gradient": backward_of(lambda x: F.pad(x, (2, 2), "reflect")),
    "trace": torch.trace,
    "cdist": lambda x: torch.cdist(x, x),
    "addbmm": lambda x: torch.addbmm(x, x[None], x[None]),
    "avg_pool": lambda x: F.avg_pool2d(x[None], 2),
    "scatter_reduce": lambda x: x.scatter_reduce(0, index(x)[None], x, "mean"),
    "embedding_bag": lambda x: F.embedding_bag(index(x)[None], x),
    "inverse": torch.linalg.inv,
    "fft": lambda x: torch.fft.rfft(x).real,
    "complex sum": lambda x: x.cfloat().sum().real,
    "complex norm": lambda x: x.cfloat().norm(p=torch.inf),
    "complex product": lambda x: (x.cfloat() @ x.cfloat()).real,
    "sparse product": lambda x: x.to_sparse() @ x,
}


@pytest.mark.parametrize("name", UNCOVERED)
def test_what_is_not_covered_is_reported_or_raises(name, device):
    x = random(4, 4, device=device)
    expected = UNCOVERED[name](x.clone())
    with enabled():
        with pytest.warns(UncoveredWarning, match="repro does not cover aten"):
            assert_close(UNCOVERED[name](x.clone()), expected)
        with enabled(strict=True), pytest.raises(UncoveredError):
            UNCOVERED[name](x.clone())


def next_line():
    return f"{__file__}:{sys._getframe(1).f_lineno + 1}"


def test_a_report_comes_once_and_names_the_callers_line_and_a_remedy():
    with enabled(), warnings.catch_warnings(record=True) as reports:
        warnings.simplefilter("always")
        line = next_line()
        torch.nn.AvgPool2d(2)(random(1, 2, 4))
    (report,) = reports
    assert f"{report.filename}:{report.lineno}" == line
    assert all(part in str(report.message) for part in (f" at {line}:", "Use `mean`", 'allow=["avg_pool2d"]'))


@pytest.mark.parametrize(
    "layer",
    [
        torch.nn.AvgPool2d(2),
        torch.nn.MaxPool2d(2),
        torch.nn.ReflectionPad2d(1),
        torch.nn.Unfold(2),
        torch.nn.Upsample(scale_factor=2, mode="bilinear"),
    ],
)
def test_a_report_in_backward_names_the_line_of_the_forward_call(layer, device):
    x = random(1, 2, 4, 4, device=device).requires_grad_()
    with enabled(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        line = next_line()
        result = layer(x)
        total = layer(x * 2).detach().sum() + result.sum()
        with enabled(strict=True), pytest.raises(UncoveredError, match=f"gradient of the call at {line}"):
            total.backward()


def test_what_is_allowed_runs_unreported_with_its_gradient(device):
    x = random(1, 4, 4, device=device).requires_grad_()
    with enabled(strict=True, allow=["avg_pool2d", "cum*"]):
        F.avg_pool2d(x, 2).cumprod(1).sum().backward()
        with pytest.raises(UncoveredError, match="aten.prod"):
            x.prod()


def test_fused_attention_is_reported():
    q = random(1, 1, 4, 8)
    with enabled(strict=True), pytest.raises(UncoveredError, match="flash_attention"):
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, q, q)


def test_sums_that_need_several_gpus_are_reported():
    for name in ("one_shot_all_reduce", "two_shot_all_reduce_", "multimem_all_reduce_"):
        operator = getattr(torch.ops.symm_mem, name).default
        assert operator in _uncovered.operators()
        assert _uncovered.order_matters(operator, (torch.ones(2), "sum", "group"), {})


def test_kernels_written_in_python_are_covered_and_come_back():
    with enabled():
        pass
    importlib.import_module("torch.distributed._symmetric_memory")
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("vdot", lambda x, y: x.new_full((), 7), "CPU")
        with enabled(mode="exact"):
            assert torch.vdot(*trap()).item() == EXACT
            assert torch.ops.symm_mem.fused_matmul_reduce_scatter.default in _uncovered.operators()
        assert torch.vdot(*trap()).item() == 7


def test_a_stock_all_reduce_is_reported():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        with enabled():
            with pytest.warns(UncoveredWarning, match="allreduce"):
                dist.all_reduce(torch.ones(2))
            dist.all_reduce(torch.ones(2), dist.ReduceOp.MAX)
            dist.all_reduce(torch.ones(2, dtype=torch.long), async_op=True).wait()
    finally:
        dist.destroy_process_group()


def test_what_needs_no_order_is_not_reported(device):
    x = random(4, 4, device=device)

    def results():
        scattered = x.scatter_reduce(0, index(x)[None], x, "amax")
        scattered[index(x)[:1]] = 1
        unreduced = F.mse_loss(x, x.T, reduction="none"), F.nll_loss(x, index(x), reduction="none")
        extremes = x.max(), x.amin(1), x.argmax(), x.topk(2)[0], x.sort()[0], x.norm(p=torch.inf)
        return [tensor.tolist() for tensor in (scattered, *unreduced, *extremes)]

    expected = results()
    with enabled(strict=True):
        assert results() == expected


def test_function_transforms_and_other_devices_still_work():
    x, weight = random(3, 8), random(8, 8)

    def loss(weight, x):
        return F.rms_norm(F.linear(x, weight), [8]).softmax(-1).square().sum()

    by_sample = torch.func.vmap(torch.func.grad(loss), (None, 0))
    expected = by_sample(weight, x)
    with enabled(strict=True):
        assert_close(by_sample(weight, x), expected)
        assert loss(weight.to("meta"), x.to("meta")).is_meta
