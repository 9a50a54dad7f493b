"""Attention on vLLM's paged cache. It reads vLLM's tables where they lie, so a CUDA graph can replay it."""

from typing import Any

import torch
from torch import Tensor
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
)

from repro import ops


class Builder(AttentionMetadataBuilder):
    # A graph that was captured with one query for each request must not be replayed with more.
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # which is abstract

    def build(self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False) -> Any:
        return common_attn_metadata


class PagedAttention(AttentionImpl):
    def __init__(self, num_heads: int, head_size: int, scale: float, num_kv_heads: int, *_: Any) -> None:
        self.num_heads, self.head_size, self.num_kv_heads = num_heads, head_size, num_kv_heads
        self.scale, self.kv_cache_dtype = scale, "auto"

    def forward(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        attn_metadata: Any,
        output: Tensor,
        **_: Any,
    ) -> Tensor:
        step = attn_metadata
        if step is None:  # vLLM is measuring its memory
            return output.zero_()
        tokens = step.num_actual_tokens
        keys, values = kv_cache.transpose(1, 2).split(self.head_size, -1)
        # The low halves of the int64 slots, which spares a kernel.
        slots = step.slot_mapping.view(torch.int32)[: 2 * tokens : 2]
        ops.write_cache(key[:tokens], value[:tokens], keys, values, slots)
        queries, out, starts = query[:tokens], output[:tokens], step.query_start_loc
        if step.max_query_len == 1 and tokens == step.num_reqs:  # this spares the kernels for prompts
            queries, out, starts = queries[:, None], out[:, None], None
        ops.attention(
            queries,
            keys,
            values,
            scale=self.scale,
            causal=True,
            query_starts=starts,
            key_lengths=step.seq_lens,
            page_table=step.block_table_tensor[: step.num_reqs],
            out=out,
        )
        return output


class Backend(AttentionBackend):
    @staticmethod
    def get_name() -> str:
        return "CUSTOM"

    @staticmethod
    def get_impl_cls() -> type[PagedAttention]:
        return PagedAttention

    @staticmethod
    def get_builder_cls() -> type[Builder]:
        return Builder

    @staticmethod
    def get_kv_cache_shape(
        num_blocks: int, block_size: int, num_kv_heads: int, head_size: int, cache_dtype_str: str = "auto"
    ) -> tuple[int, ...]:
        """0.26 asks for the shape that 0.36 always has."""
        return num_blocks, num_kv_heads, block_size, 2 * head_size
