"""vLLM's CPU worker without its compiled kernels, and attention on PyTorch's for stock vLLM."""

import contextlib
import itertools

import torch
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle
from vllm.v1.worker.cpu import buffer_utils
from vllm.v1.worker.cpu_worker import CPUWorker

from repro.vllm import _attention

_library = torch.library.Library("_C", "FRAGMENT")
_library.define("init_cpu_memory_env(int[] nodes) -> ()")
_library.impl("init_cpu_memory_env", lambda nodes: None, "CompositeExplicitAutograd")
# vLLM's compiler looks for these in a graph.
_OPERATORS = """rotary_embedding rms_norm rms_norm_static_fp8_quant rms_norm_dynamic_per_token_quant
silu_and_mul silu_and_mul_quant fused_add_rms_norm fused_add_rms_norm_static_fp8_quant fused_qk_norm_rope"""
for _name in _OPERATORS.split():
    _library.define(f"{_name}() -> ()")

buffer_utils.is_uva_available = lambda: True  # 0.26 grants this only to its own CPU platform


# The interpreter makes integers of some masks that are broadcast, and then refuses them.
def _with_boolean_mask(method, place):
    def converted(*args):
        mask = args[place]
        return method(*args[:place], TensorHandle(mask.data.astype(bool), mask.dtype), *args[place + 1 :])

    return converted


InterpreterBuilder.create_masked_load = _with_boolean_mask(InterpreterBuilder.create_masked_load, 2)
InterpreterBuilder.create_masked_store = _with_boolean_mask(InterpreterBuilder.create_masked_store, 3)


class Worker(CPUWorker):
    def _maybe_get_memory_pool_context(self, tag):
        return contextlib.nullcontext()


class StockAttention(_attention.PagedAttention):
    def forward(self, layer, query, key, value, cache, step, output, **_):
        if step is None:
            return output.zero_()
        slots, page = step.slot_mapping, cache.shape[2]
        cache[slots // page, :, slots % page] = torch.cat([key, value], -1)
        for request, (start, end) in enumerate(itertools.pairwise(step.query_start_loc.tolist())):
            length = int(step.seq_lens[request])
            pages = cache[step.block_table_tensor[request, : -(-length // page)]]
            keys, values = pages.transpose(0, 1).flatten(1, 2)[None, :, :length].chunk(2, -1)
            visible = torch.arange(length) <= torch.arange(length - end + start, length)[:, None]
            output[start:end] = torch.nn.functional.scaled_dot_product_attention(
                query[None, start:end].transpose(1, 2), keys, values, visible, enable_gqa=True
            )[0].transpose(0, 1)
        return output


class StockBackend(_attention.Backend):
    @staticmethod
    def get_impl_cls():
        return StockAttention
