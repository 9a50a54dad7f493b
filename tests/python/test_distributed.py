"""Each rank runs every `check_` function. On a CPU it is a fork of this process, which saves importing torch.

So this file needs a run of pytest to itself. Every rank makes all ranks' inputs, and so knows the result.
"""

import datetime
import os
import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import SequenceParallel, parallelize_module

import repro
import repro.torch
from repro import distributed
from repro.distributed import _slices
from support import (
    FLOATS,
    assert_close,
    assert_same_bits,
    exact_dot,
    misaligned,
    pairwise_sum,
    random,
    run_manual,
    trap,
)

# Any other way of looking for a GPU leaves a fork unable to use it.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"


def rounded(value, dtype):
    """A Fraction of a moderate size, to nearest even."""
    if value == 0:
        return 0.0
    power = Fraction(2) ** (abs(value.numerator).bit_length() - value.denominator.bit_length())
    power /= 2 if power > abs(value) else 1
    step = max(power, Fraction(torch.finfo(dtype).smallest_normal)) * Fraction(torch.finfo(dtype).eps)
    return float(round(value / step) * step)


def spread(*shape, dtype):
    return (random(*shape, dtype=torch.float64) * 2.0 ** torch.randint(-8, 8, shape)).to(dtype)


def sums_of(terms, mode):
    if mode == "exact":
        sums = [rounded(sum(map(Fraction, column)), terms.dtype) for column in terms.T.tolist()]
        return torch.tensor(sums, dtype=torch.float64).to(terms.dtype)
    wide = terms.to(torch.promote_types(terms.dtype, torch.float32))
    return torch.from_numpy(np.ascontiguousarray(pairwise_sum(wide.T.numpy()) + 0)).to(terms.dtype)


def check_sums(rank, ranks, device):
    for dtype, mode in zip(FLOATS + FLOATS[::-1], ["ordered", "exact"] * 4, strict=True):
        for size in (0, 1, 16 * ranks, 203):
            terms = spread(ranks, size, dtype=dtype)
            expected = sums_of(terms, mode)
            x = terms[rank].to(device, copy=True)
            distributed.all_reduce(x, mode=mode, check=size == 1)
            assert_same_bits(x, expected)

            x = terms[rank].to(device, copy=True)
            own = distributed.reduce_scatter(x, mode=mode)
            pitch = -(-size // ranks)
            held = slice(rank * pitch, (rank + 1) * pitch)
            assert_same_bits(own, expected[held])
            terms[rank, held] = expected[held]
            assert_same_bits(x, terms[rank])

    terms = spread(ranks, 35, dtype=torch.float32)
    transposed = terms[rank].view(5, 7).to(device, copy=True).T.requires_grad_()
    distributed.all_reduce(transposed)
    assert_same_bits(transposed, sums_of(terms, "ordered").view(5, 7).T)


def check_the_length_changes_only_the_stock_sum(rank, ranks, device):
    terms = torch.tensor([2.0**24, 1, 1, -(2.0**24), 0, 0, 0, 0])[:ranks, None]
    stock = set()
    for size in (1, 100, 1 << 18):
        for mode in ("ordered", "exact"):
            x = terms[rank].repeat(size).to(device)
            distributed.all_reduce(x, mode=mode)
            assert_same_bits(x, sums_of(terms, mode).repeat(size))
        x = terms[rank].repeat(size).to(device)
        dist.all_reduce(x)
        stock.update(np.unique(x.cpu().numpy()))
    assert (len(stock) > 1) == (ranks > 2)


def check_exact_sums_of_uneven_shards(rank, ranks, device):
    cuts = [0, *sorted(torch.randint(0, 300, (ranks - 1,)).tolist()), 300]
    for dtype in FLOATS:
        x, y = spread(2, 300, dtype=dtype)
        own_x, own_y = (each[cuts[ranks - 1 - rank] : cuts[ranks - rank]].to(device) for each in (x, y))
        total = distributed.sum(own_x)
        assert (total.dtype, total.device) == (dtype, own_x.device)
        assert total.item() == rounded(sum(map(Fraction, x.tolist())), dtype)
        assert distributed.dot(own_x, own_y, dtype=torch.float64).item() == float(exact_dot(x, y))
    x, w = (each.tensor_split(ranks)[rank] for each in trap(device=device))
    assert distributed.dot(x, w).item() == 4094


def check_a_row_parallel_layer(rank, ranks, device):
    if 8 % ranks:
        with pytest.raises(repro.Error, match="fits 1, 2, 4 or 8"):
            distributed.k_range(64, torch.float32, 8)
        return
    shapes = [((2, 5), 1000, 37), ((), 40, 64), ((0,), 512, 8), ((3,), 512, 300)]
    for dtype, (batch, k, n) in zip(FLOATS, shapes, strict=True):
        whole = torch.nn.Linear(k, n, bias=k != 40, dtype=dtype).to(device)
        x = random(*batch, k, dtype=dtype, device=device).requires_grad_()
        gradient = random(*batch, n, dtype=dtype, device=device)
        with repro.torch.enabled(split_k=8, strict=True):
            expected = whole(x)
            of_whole = torch.autograd.grad(expected, [x, *whole.parameters()], gradient)
            layer = distributed.RowParallelLinear(whole, 8)
            held = x.detach()[..., layer.features].requires_grad_()
            result = layer(held)
            of_share = torch.autograd.grad(result, [held, *layer.parameters()], gradient)
        assert_same_bits(result, expected)
        for share, full in zip(of_share, of_whole, strict=True):
            if share.numel():
                assert_close(share, full if full is of_whole[-1] and k != 40 else full[..., layer.features])

    x, w = trap(torch.bfloat16, device)
    held = distributed.k_range(4096, x.dtype, 8)
    with repro.torch.enabled(split_k=8):
        expected = torch.nn.functional.linear(x[None], w[None])
    result = distributed.row_parallel_linear(x[None, held], w[None, held], k=4096, split_k=8, check=True)
    assert_same_bits(result, expected)


def check_a_compiled_caller(rank, ranks, device):
    def doubled_sum(x):
        doubled = 2 * x
        distributed.all_reduce(doubled)
        return doubled + 1

    if ranks == 2:
        assert torch.compile(doubled_sum, backend="eager")(torch.ones(3, device=device)).tolist() == [5] * 3


def check_the_example(rank, ranks, device):
    if ranks in (2, 4):
        example = runpy.run_path(Path(__file__).parents[2] / "docs/example/row_parallel.py")
        ours, stock = example["count_differences"](device)
        assert ours == 0 < stock


def check_the_manual(rank, ranks, device):
    if ranks == 2:
        linear, x = torch.nn.Linear(100, 3).to(device), random(2, 100, device=device)
        tensor, shard = torch.ones(2, 4, device=device)
        left = run_manual("docs/guide/ranks.md", tensor=tensor, shard=shard, linear=linear, x=x)
        assert (left["mine"].tolist(), left["total"].item()) == ([4, 4], 8)
        with repro.torch.enabled(split_k=8):
            assert_same_bits(left["y"], linear(x))


def check_what_is_not_plain_memory_is_refused(rank, ranks, device):
    x = torch.ones(2, dtype=torch.complex64, device=device)
    for tensor in (x.conj().imag, x.real.to_sparse()):
        with pytest.raises(ValueError, match="must be a plain one"):
            distributed.sum(tensor)
    with pytest.raises(ValueError, match="power of two"):
        distributed.k_range(64, torch.float32, 2**64 + 8)


def check_a_call_among_coalesced_ones_is_refused(rank, ranks, device):
    x = torch.full((64,), rank + 1.0, device=device)
    with dist._coalescing_manager():
        for call in (distributed.all_reduce, distributed.sum):
            with pytest.raises(repro.Error, match="_coalescing_manager"):
                call(x)
    assert x.tolist() == [rank + 1.0] * 64


def check_misaligned_tensors(rank, ranks, device):
    if (ranks, device) == (2, "cpu"):
        x = misaligned(torch.ones(1, 8))
        assert (
            distributed.sum(x).item() == distributed.row_parallel_linear(x, x, k=16, split_k=2).item() == 16
        )
        distributed.all_reduce(x)
        assert x.tolist() == [[2] * 8]
        with pytest.raises(ValueError, match="multiple of"):
            distributed.reduce_scatter(x)


def check_work_in_pieces(rank, ranks, device):
    _slices._PIECE_BYTES, usual = 128 * ranks, _slices._PIECE_BYTES
    terms = spread(ranks, 100 * ranks + 1, dtype=torch.float32)
    for size in (100 * ranks, 100 * ranks + 1):
        expected = sums_of(terms[:, :size], "ordered")
        x, y = (terms[rank, :size].to(device, copy=True) for _ in range(2))
        distributed.all_reduce(x)
        assert_same_bits(x, expected)
        assert_same_bits(distributed.reduce_scatter(y), expected.chunk(ranks)[rank])
    check_a_row_parallel_layer(rank, ranks, device)
    _slices._PIECE_BYTES = usual


def check_disagreement_fails_on_every_rank(rank, ranks, device):
    if ranks == 1:
        return
    odd = rank == ranks - 1
    x = torch.ones(3 if odd else 4, device=device)
    with pytest.raises(repro.Error, match=rf"rank {ranks - 1} has 'all_reduce of \[3\] torch.float32"):
        distributed.all_reduce(x, check=True)
    with pytest.raises(repro.Error, match="disagree"):
        distributed.sum(x) if odd else distributed.reduce_scatter(x, check=True)
    with pytest.raises(ValueError if odd else repro.Error, match="mode is 'fast'"):
        distributed.all_reduce(x[:3], mode="fast" if odd else "exact", check=True)
    with pytest.raises(TypeError if odd else repro.Error, match=r"torch\.int64"):
        distributed.sum(x.long() if odd else x)
    with pytest.raises(repro.Error, match="disagree"):
        distributed.check_agreement(str(odd))
    if 8 % ranks == 0:
        w = torch.ones(2, 64 // ranks - odd, device=device)
        with pytest.raises(ValueError if odd else repro.Error, match="must hold the features from"):
            distributed.row_parallel_linear(w, w, k=64, split_k=8, check=True)
    assert x.tolist() == [1] * len(x)
    distributed.check_agreement("the same")


def check_dtensors(rank, ranks, device):
    mesh = init_device_mesh(device, (2, 2) if ranks == 4 else (ranks,))
    query, key, upstream = (random(2, heads, 5, 64, device=device) for heads in (8, 4, 8))
    weight, mask = random(64, device=device), random(2, 1, 5, 5, device=device)

    def layer(query, key, weight, mask):
        query = F.rms_norm(query, [64], weight)
        return F.scaled_dot_product_attention(query, key, key, mask, enable_gqa=True)

    inputs = [x.requires_grad_() for x in (query, key, weight, mask)]
    with repro.torch.enabled(strict=True):
        expected = layer(*inputs)
        gradients = torch.autograd.grad(expected, inputs, upstream)
    for dim in range(4):
        placements, whole = [Shard(dim), Shard(1)][: mesh.ndim], [Replicate()] * mesh.ndim
        shards = [
            distribute_tensor(x.detach(), mesh, how, src_data_rank=None).requires_grad_()
            for x, how in zip(inputs, (placements, placements, whole, whole), strict=True)
        ]
        with repro.torch.enabled(strict=True):
            result = layer(*shards)
            with torch.inference_mode():
                assert_same_bits(layer(*shards).full_tensor(), expected)
        assert_same_bits(result.full_tensor(), expected)
        if dim == 0 and ranks == 2:
            assert result.placements == (Shard(0),)  # nothing was gathered
        of_shards = torch.autograd.grad(result.full_tensor(), shards, upstream)
        for actual, gradient in zip(of_shards, gradients, strict=True):
            assert_close(actual.full_tensor(), gradient)


def check_sequence_parallel_norms(rank, ranks, device):
    mesh = init_device_mesh(device, (ranks,))
    x = random(2, 3 * ranks, 64, dtype=torch.bfloat16, device=device)
    for kind in (torch.nn.RMSNorm, torch.nn.LayerNorm):
        norm = kind(64, device=device, dtype=x.dtype)
        with repro.torch.enabled(strict=True):
            expected = norm(x)
            result = parallelize_module(norm, mesh, SequenceParallel())(x.chunk(ranks, 1)[rank])
        assert result.placements == (Shard(1),)
        assert_same_bits(result.full_tensor(), expected)


def check_a_part_of_the_world(rank, ranks, device):
    if ranks == 3:
        group = dist.new_group([0, 2])
        x = torch.full((5,), 2.0**rank, device=device)
        if rank == 1:
            with pytest.raises(ValueError, match="not in the group"):
                distributed.all_reduce(x, group=group)
        else:
            distributed.all_reduce(x, group=group)
            assert x.tolist() == [5] * 5


def check_a_captured_graph(rank, ranks, device):
    if device == "cpu":
        return
    terms = spread(ranks, 1000, dtype=torch.bfloat16)
    x = terms[rank].to(device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        distributed.all_reduce(x)
    for _ in range(3):
        x.copy_(terms[rank])
        graph.replay()
        assert_same_bits(x, sums_of(terms, "ordered"))


def check_the_ddp_hook(rank, ranks, device):
    inputs = spread(ranks, 1, 300, dtype=torch.float32)
    for megabytes in (25, 1e-4):
        layers = torch.nn.ModuleList(torch.nn.Linear(300, 1, bias=False) for _ in range(3)).to(device)
        layers.forward = lambda x, layers=layers: sum(layer(x) for layer in layers)
        model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=megabytes)
        model.register_comm_hook(None, distributed.ddp_hook)
        with repro.torch.enabled(strict=True):
            for _ in range(2):  # the buckets are made again after the first step
                model.zero_grad()
                model(inputs[rank].to(device)).backward()
        for layer in layers:
            assert_same_bits(layer.weight.grad[0], sums_of(inputs[:, 0] / ranks, "ordered"))


def leave_with_one_rank_waiting(rank, ranks, device):
    dist.barrier()
    if (ranks, rank, device) == (2, 0, "cpu"):
        with pytest.raises(RuntimeError, match="peer"):
            distributed.all_reduce(torch.ones(4))


def run_rank(rank, ranks, device, store):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    torch.set_num_threads(1)
    torch.manual_seed(1)
    if device == "cuda":
        # NCCL refuses two ranks on one GPU, unless it takes them for two machines.
        os.environ["NCCL_HOSTID"] = f"rank{rank}"
        torch.cuda.set_device(rank % torch.cuda.device_count())
    backend, timeout = "nccl" if device == "cuda" else "gloo", datetime.timedelta(seconds=120)
    dist.init_process_group(backend, f"file://{store}", timeout, ranks, rank)
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check(rank, ranks, device)
    leave_with_one_rank_waiting(rank, ranks, device)


@pytest.fixture(scope="module")
def warmed_up():
    """The first use of routing takes a while, so it comes before the forks."""
    repro.torch.enable()
    repro.torch.disable()


@pytest.mark.usefixtures("warmed_up")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("device", "ranks"),
    [("cpu", ranks) for ranks in (1, 2, 3, 4)]
    + [pytest.param("cuda", ranks, marks=pytest.mark.gpu) for ranks in (2, 4)],
)
def test_on_ranks(device, ranks, tmp_path):
    # A fork starts sooner, but cannot use CUDA once its parent has looked for a GPU.
    method = "spawn" if device == "cuda" else "fork"
    arguments = (ranks, device, tmp_path / "store")
    torch.multiprocessing.start_processes(run_rank, arguments, ranks, start_method=method)
