"""The steps of a decoder, each rounded where transformers rounds it.

Each is one operator to the compiler, which so has no arithmetic to fuse or reorder. None waits for a GPU.
A weight comes with its layout, which is empty unless it is packed.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from repro import ops
from repro.torch._operators import define
from repro.vllm import _ranks


def _weights(data: Tensor, layout: Sequence[int]) -> Tensor | ops.PackedWeights:
    return ops.PackedWeights(data, layout) if layout else data


def _outputs(data: Tensor, layout: Sequence[int]) -> int:
    return _weights(data, layout).shape[-2]


def _embed(tokens: Tensor, table: Tensor, first: int) -> Tensor:
    if _ranks.count() == 1:
        return ops.gather_rows(table, tokens, zero_outside=True)
    return _ranks.add_up(ops.gather_rows(table, tokens - first, zero_outside=True), None, table.dtype)


def _linear(x: Tensor, weight: Tensor, layout: list[int], bias: Tensor | None, split_k: int) -> Tensor:
    return ops.linear(x, _weights(weight, layout), bias, split_k=split_k)


def _row_parallel(x: Tensor, weight: Tensor, layout: list[int], bias: Tensor | None, split_k: int) -> Tensor:
    """Each rank's leaves are a subtree of the whole product's tree."""
    leaves = split_k // _ranks.count()
    partial = ops.linear(x, _weights(weight, layout), split_k=leaves, out_dtype=torch.float32)
    return _ranks.add_up(partial, bias, x.dtype)


def _fake_linear(x: Tensor, weight: Tensor, layout: list[int], bias: Tensor | None, split_k: int) -> Tensor:
    return x.new_empty(x.shape[0], _outputs(weight, layout))


def _norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if len(weight) == 1:
        return ops.rms_norm(x, weight[0], epsilon=epsilon, round_before_weight=True)
    normed = ops.rms_norm(x, epsilon=epsilon)  # each head has a weight of its own
    return ops.binary(normed, weight, "multiply", out=normed)


def _add_norm(x: Tensor, residual: Tensor, weight: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    total = x.new_empty(x.shape)
    return ops.rms_norm(
        x, weight[0], epsilon=epsilon, round_before_weight=True, residual=residual, sum_out=total
    ), total


def _rotate(heads: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return ops.rope(heads, positions, cos=cos, sin=sin, round_each_step=True)


def _gate(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return ops.gated_activation(gate, up, "silu")


def _mix(
    x: Tensor,
    logits: Tensor,
    gate_up: Tensor,
    gate_up_layout: list[int],
    down: Tensor,
    down_layout: list[int],
    top_k: int,
    normalise: bool,
    split_k: int,
) -> Tensor:
    """Each rank holds a share of the outputs of both products of every expert, so no sum crosses ranks."""
    shares, chosen = ops.top_k(ops.softmax(logits, out_dtype=torch.float32), top_k)
    if normalise:
        ops.binary(shares, ops.sum(shares, 1, keepdim=True), "divide", out=shares)
    routing = ops.sort_by_expert(chosen, logits.shape[1])

    def by_experts(rows: Tensor, data: Tensor, layout: list[int]) -> Tensor:
        weights = ops.PackedWeights(data, layout) if layout else data.mT
        out = rows.new_empty(len(rows), _outputs(data, layout))
        return ops.grouped_gemm(rows, weights, routing.group_ends, split_k=split_k, out=out)

    inner = _gate(by_experts(ops.gather_rows(x, routing.tokens), gate_up, gate_up_layout))
    terms = ops.gather_rows(by_experts(_ranks.join_columns(inner), down, down_layout), routing.rows)
    ops.binary(terms, ops.cast(shares, x.dtype)[..., None], "multiply", out=terms)
    return _ranks.join_columns(ops.sum(terms, 1))


def _like(x: Tensor, *_: object) -> Tensor:
    return x.new_empty(x.shape)


_PRODUCT = "(Tensor x, Tensor weight, int[] layout, Tensor? bias, int split_k) -> Tensor"

embed = define(
    "vllm_embed(Tensor tokens, Tensor table, int first) -> Tensor",
    _embed,
    lambda tokens, table, _: table.new_empty(tokens.shape[0], table.shape[1]),
)
linear = define(f"vllm_linear{_PRODUCT}", _linear, _fake_linear)
row_parallel = define(f"vllm_row_parallel{_PRODUCT}", _row_parallel, _fake_linear)
norm = define("vllm_norm(Tensor x, Tensor weight, float epsilon) -> Tensor", _norm, _like)
add_norm = define(
    "vllm_add_norm(Tensor x, Tensor residual, Tensor weight, float epsilon) -> (Tensor, Tensor)",
    _add_norm,
    lambda x, *_: (_like(x), _like(x)),
)
rotate = define(
    "vllm_rotate(Tensor heads, Tensor positions, Tensor cos, Tensor sin) -> Tensor", _rotate, _like
)
gate = define("vllm_gate(Tensor x) -> Tensor", _gate, lambda x: x.new_empty(x.shape[0], x.shape[1] // 2))
mix = define(
    "vllm_mix(Tensor x, Tensor logits, Tensor gate_up, int[] gate_up_layout, Tensor down, int[] down_layout, "
    "int top_k, bool normalise, int split_k) -> Tensor",
    _mix,
    _like,
)
