import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import repro
from repro.torch import enabled
from support import FLOATS, assert_same_bits, random

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("routed")]


def layer(x, weight):
    hidden = F.rms_norm(F.linear(x, weight), [64])
    return F.scaled_dot_product_attention(hidden, hidden, hidden, is_causal=True).log_softmax(2).mean(1)


def operands(dtype=torch.bfloat16):
    return random(4, 33, 4096, dtype=dtype, device="cuda"), random(64, 4096, dtype=dtype, device="cuda")


@pytest.mark.parametrize("mode", ["ordered", "exact"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_cpu_replays_the_gpu(dtype, mode):
    x, weight = operands(dtype)
    with enabled(
        mode=mode, split_k=4, arithmetic="ampere" if torch.cuda.get_device_capability()[0] == 8 else None
    ):
        assert_same_bits(layer(x, weight), layer(x.cpu(), weight.cpu()))


def test_graphs_replay_side_by_side():
    runs = []
    with enabled(split_k=8, strict=True):
        for _ in range(2):
            graph, stream, (x, weight) = torch.cuda.CUDAGraph(), torch.cuda.Stream(), operands()
            with torch.cuda.graph(graph, stream=stream):
                runs.append((graph, stream, x, weight, layer(x, weight)))
            x.normal_()
        torch.cuda.synchronize()
        for graph, stream, *_ in runs * 100:
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        for _, _, x, weight, out in runs:
            assert_same_bits(out, layer(x, weight))


def test_graphs_captured_on_one_stream_replay_on_two():
    runs = []
    for seed in range(2):
        graph, terms = (
            torch.cuda.CUDAGraph(),
            [torch.full((1 << 22,), seed + i / 4, device="cuda") for i in range(20)],
        )
        with torch.cuda.graph(graph):
            runs.append((graph, torch.cuda.Stream(), terms, torch.stack([x.sum() for x in terms])))
    torch.cuda.synchronize()
    for _ in range(10):
        for graph, stream, *_ in runs:
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        for _, _, terms, sums in runs:
            assert sums.tolist() == [x[0].item() * x.numel() for x in terms]


def test_scratch_is_lent_by_pytorch_for_one_call():
    x = random(2048, 2048, dtype=torch.float64, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with enabled(mode="exact"):
        out = x @ x
    assert torch.cuda.max_memory_allocated() - before > out.nbytes + (64 << 20)
    assert torch.cuda.memory_allocated() - before == out.nbytes


def test_a_graph_aligns_a_ragged_operand_and_keeps_its_bits():
    weights, values = (
        random(2, 3, *shape, dtype=torch.bfloat16, device="cuda") for shape in ((2, 37), (37, 64))
    )
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = weights @ values
    graph.replay()
    assert_same_bits(out, weights @ values)


def test_the_very_first_call_may_be_captured():
    program = """
import torch, repro.torch
x, graph = torch.ones(8, 8, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph), repro.torch.enabled():
    y = (x @ x).sum()
x.fill_(2)
graph.replay()
print(y.item())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "2048.0"


def test_tf32_only_on_request(allow_tf32):
    x = torch.full((1, 1), 2049.0, device="cuda")
    assert (x @ torch.ones_like(x)).item() == 2049
    allow_tf32()
    assert (x @ torch.ones_like(x)).item() == 2048


def test_devices_may_not_be_mixed():
    x = random(2, 2, device="cuda")
    for call in (torch.mm, F.linear, lambda x, host: F.layer_norm(x, [2], host[0])):
        with pytest.raises(repro.Error, match="same device"):
            call(x, x.cpu())
