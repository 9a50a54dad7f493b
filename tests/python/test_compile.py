import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters
from torch.nn.attention.flex_attention import flex_attention

from repro import ops
from repro.torch import UncoveredError, UncoveredWarning, enabled
from support import assert_close, assert_same_bits, random, trap


@pytest.fixture(autouse=True, scope="module")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, torch._inductor.config.patch(compile_threads=1):
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("inductor")))
        yield


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()
    counters.clear()


def block(x, weight, bias):
    hidden = F.silu(F.linear(F.layer_norm(x, [64], bias, bias), weight, bias))
    heads = F.rms_norm(hidden, [64], bias).unflatten(2, (4, 16)).transpose(1, 2)
    mixed = F.scaled_dot_product_attention(heads, heads[:, :2], heads[:, 2:], is_causal=True, enable_gqa=True)
    scores = (mixed.transpose(0, 2) @ weight[:16]).log_softmax(-1)
    return scores.softmax(2).sum((0, 1)), scores.mean((0, 1))


def operands(batch, device):
    return random(batch, 9, 64, device=device), random(64, 64, device=device) / 8, random(64, device=device)


def test_compiled_code_gives_the_eager_bits_at_any_batch_size(device):
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    with enabled(strict=True, split_k=2), torch.inference_mode():
        for batch in (3, 5):
            inputs = operands(batch, device)
            for actual, expected in zip(compiled(*inputs), block(*inputs), strict=True):
                assert_same_bits(actual, expected)
    assert counters["stats"]["unique_graphs"] == 1


def test_pytorchs_quantised_products_are_ours_when_compiled():
    def products(x, codes, scales, int4, scales_and_zeros):
        by_int8 = torch._weight_int8pack_mm(x, codes, scales)
        return by_int8, torch._weight_int4pack_mm_for_cpu(x, int4, 64, scales_and_zeros)

    codes = torch.randint(16, (32, 64), dtype=torch.int8)
    int4 = torch._convert_weight_to_int4pack_for_cpu(codes.int(), 1)
    x, scales, pairs = (random(*shape, dtype=torch.bfloat16) for shape in ((5, 64), (32,), (1, 32, 2)))
    inputs = x, codes, scales, int4, pairs
    stock = products(*inputs)
    with enabled(strict=True):
        compiled = torch.compile(products, fullgraph=True)(*inputs)
        for actual, expected, other in zip(compiled, products(*inputs), stock, strict=True):
            assert_same_bits(actual, expected)
            assert not torch.equal(actual, other)


def test_a_compiled_backward_pass(device):
    inputs = [x.requires_grad_() for x in operands(3, device)]
    upstream = tuple(random(2, 3, 64, device=device))
    stock = torch.autograd.grad(block(*inputs), inputs, upstream)
    with enabled(strict=True):
        outputs = torch.compile(block, fullgraph=True)(*inputs)
        assert_same_bits(outputs[0], block(*inputs)[0])
        for actual, expected in zip(torch.autograd.grad(outputs, inputs, upstream), stock, strict=True):
            assert_close(actual, expected, steps=256)


def test_stock_code_and_ours_are_never_mixed_up(device):
    x, w = trap(device=device)
    total = torch.compile(lambda x, w: (x * w).sum())
    for _ in ("compiled afresh", "read from the cache on disk"):
        stock = total(x, w).item()
        assert stock != 4094
        for _ in range(2):
            with enabled(mode="exact"):
                assert total(x, w).item() == 4094
            assert total(x, w).item() == stock
        torch.compiler.reset()
    assert (
        counters["aot_autograd"]["autograd_cache_miss"] == 2 <= counters["aot_autograd"]["autograd_cache_hit"]
    )


def test_compiled_code_reports_when_it_runs(device):
    x = random(4, 8, device=device)
    compiled = torch.compile(lambda x: x.prod(1), fullgraph=True)
    with enabled():
        for _ in range(2):
            with pytest.warns(UncoveredWarning, match="prod"):
                assert_close(compiled(x), x.cpu().numpy().prod(1))
        with enabled(strict=True), pytest.raises(UncoveredError):
            compiled(x)


def test_compiled_code_expects_the_layouts_that_it_gets():
    def function(row, x):
        return torch.logaddexp(row, x), 1.7**x, F.softplus(x), F.glu(x, 1)

    inputs = random(5), random(2, 4, 3, 5).to(memory_format=torch.channels_last)
    with enabled(strict=True):
        for actual, expected in zip(torch.compile(function)(*inputs), function(*inputs), strict=True):
            assert_same_bits(actual, expected)


def test_a_compiled_elementwise_function_ignores_the_batch():
    def function(x):
        return torch.cat([x.exp(), x.tanh(), x.cos(), F.logsigmoid(x)], 1)

    x, compiled = random(200, 1), torch.compile(function, dynamic=False)
    with enabled(strict=True):
        assert_same_bits(torch.cat([compiled(row) for row in x.split(1)]), compiled(x))


def test_flex_attention_is_reported():
    q = random(1, 1, 16, 16)
    with enabled(strict=True), pytest.raises(RuntimeError, match="does not cover flex_attention"):
        torch.compile(flex_attention)(q, q, q)


def test_a_block_inside_compiled_code():
    @torch.compile(backend="aot_eager")
    def total(x, w):
        with enabled(mode="exact"):
            return torch.dot(x, w)

    assert total(*trap()).item() == 4094


def test_an_explicit_call_inside_compiled_code():
    @torch.compile(backend="aot_eager")
    def total(x, w):
        return ops.dot(x * 2, w, mode="exact") / 2

    assert total(*trap()).item() == 4094


@pytest.mark.gpu
def test_inductors_cuda_graphs():
    compiled = torch.compile(block, mode="reduce-overhead")
    with enabled(strict=True), torch.no_grad():
        for _ in range(4):
            inputs = operands(3, "cuda")
            assert_same_bits(compiled(*inputs)[0], block(*inputs)[0])
    assert not counters["inductor"]["cudagraph_skips"]
