"""scaled_dot_product_attention as our bmm, softmax and bmm, a block of queries at a time.

Scores are kept in f32 (f64 for f64), and their softmax is rounded to the inputs' type. Masked keys at the end
of a row change no bit, so a causal block never visits them.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from repro import ops
from repro._tensors import accumulator_type
from repro.ops._views import evenly_spaced
from repro.torch import _operators
from repro.torch._arguments import refuse, require_factors, require_one_device
from repro.torch._products import multiply_batches, padded
from repro.torch._reductions import sum_of

# A block has at most this many scores, unless one query of one sequence has more.
MAX_SCORES = 1 << 26
# Shorter causal blocks would skip more keys, but take more launches.
CAUSAL_ROWS = 256


class _Problem(NamedTuple):
    """Every tensor is [batch, heads, tokens, ...]. The mask may have 1 for any of its sizes."""

    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    kept: Tensor | None  # by dropout
    dropout: float
    future: Tensor | None  # if it is causal: what a block on the diagonal may not see
    scale: float


class _Block(NamedTuple):
    batch: slice
    rows: slice
    keys: slice
    whole: bool

    def of_queries(self, tensor: Tensor) -> Tensor:
        return tensor if self.whole else tensor[self.batch, :, self.rows]

    def of_keys(self, tensor: Tensor) -> Tensor:
        return tensor if self.whole else tensor[self.batch, :, self.keys]

    def of_scores(self, tensor: Tensor) -> Tensor:
        if self.whole:
            return tensor
        cuts = (self.batch, slice(None), self.rows, self.keys)
        return tensor[
            tuple(cut if size > 1 else slice(None) for cut, size in zip(cuts, tensor.shape, strict=True))
        ]


def _blocks(problem: _Problem) -> Iterator[_Block]:
    batch, heads, length, _ = problem.query.shape
    keys, causal = problem.key.shape[2], problem.future is not None
    per_row = max(heads * keys, 1)
    # The keys' gradients are summed over these rows, so they must not depend on the batch size.
    rows = max(min(MAX_SCORES // per_row, CAUSAL_ROWS if causal else length, length), 1)
    sequences = max(MAX_SCORES // (per_row * rows), 1)
    for first in range(0, batch, sequences):
        for start in range(0, length, rows):
            end = min(start + rows, length)
            seen = min(end, keys) if causal else keys
            whole = sequences >= batch and rows == length and seen == keys
            yield _Block(slice(first, first + sequences), slice(start, end), slice(seen), whole)


def _weights(problem: _Problem, block: _Block, dtype: torch.dtype) -> Tensor:
    query, key = block.of_queries(problem.query), block.of_keys(problem.key)
    keys = key.shape[2]
    scores = multiply_batches(
        query, key.mT, padded(query, keys, accumulator_type(query.dtype)), problem.scale
    )
    if problem.mask is not None:
        mask = block.of_scores(problem.mask)
        if mask.dtype is torch.bool:
            scores.masked_fill_(~mask, -math.inf)
        else:
            scores.add_(mask)
    if problem.future is not None and block.rows.start + 1 < keys:
        diagonal = scores[..., block.rows.start :]
        diagonal.masked_fill_(problem.future[: diagonal.shape[2], : diagonal.shape[3]], -math.inf)
    weights = scores if dtype is scores.dtype else padded(query, keys, dtype)
    return ops.softmax(scores, zero_masked_rows=True, out=weights)


def _dropped(weights: Tensor, kept: Tensor | None, dropout: float) -> Tensor:
    return weights if kept is None else weights * kept * (1 / (1 - dropout) if dropout < 1 else 0)


def _after_dropout(problem: _Problem, block: _Block, weights: Tensor) -> Tensor:
    kept = problem.kept
    return weights if kept is None else _dropped(weights, block.of_scores(kept), problem.dropout)


def _problem(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    kept: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float,
) -> _Problem:
    # What is made here is made once, and not for each block.
    future = query.new_ones(CAUSAL_ROWS, CAUSAL_ROWS, dtype=torch.bool).triu_(1) if causal else None
    return _Problem(query, evenly_spaced(key), evenly_spaced(value), mask, kept, dropout, future, scale)


def _forward(*arguments: Any) -> Tensor:
    problem = _problem(*arguments)
    query, mask = problem.query, problem.mask
    batch, heads, length, width = query.shape
    out = target = padded(query, problem.value.shape[3], query.dtype, alignment=1)
    groups = problem.key.shape[1]
    plain = problem.future is None and problem.kept is None and (mask is None or mask.shape[1] == 1)
    if length == 1 and 0 < groups == problem.value.shape[1] < heads and plain:
        # When decoding, the heads that share keys become rows of one product, which reads the keys once.
        problem = problem._replace(query=query.view(batch, groups, heads // groups, width))
        target = out.view(batch, groups, heads // groups, out.shape[3])
    for block in _blocks(problem):
        weights = _after_dropout(problem, block, _weights(problem, block, query.dtype))
        multiply_batches(weights, block.of_keys(problem.value), block.of_queries(target))
    return out


def _backward(grad: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    *arguments_forward, mask_wants_grad = arguments
    problem = _problem(*arguments_forward)
    query, key, value, mask = problem[:4]
    dtype, wide = query.dtype, accumulator_type(query.dtype)
    batch, heads, length, _ = query.shape
    grad_query = query.new_empty(query.shape)
    grad_key, grad_value = (x.new_zeros(batch, heads, *x.shape[2:], dtype=wide) for x in (key, value))
    grad_mask = query.new_zeros((batch, heads, length, key.shape[2]) if mask_wants_grad else 0, dtype=wide)
    for block in _blocks(problem):
        upstream = block.of_queries(grad)
        weights = _weights(problem, block, wide)
        used = _after_dropout(problem, block, weights).to(dtype)
        multiply_batches(used.mT, upstream, block.of_keys(grad_value), beta=1)
        grad_used = multiply_batches(upstream, block.of_keys(value).mT, weights.new_empty(weights.shape))
        grad_weights = _after_dropout(problem, block, grad_used)
        grad_scores = weights * (grad_weights - sum_of(weights * grad_weights, [3], True))
        if mask_wants_grad:
            block.of_scores(grad_mask).copy_(grad_scores)
        grad_scores = grad_scores.to(dtype)
        multiply_batches(grad_scores, block.of_keys(key), block.of_queries(grad_query), problem.scale)
        multiply_batches(grad_scores.mT, block.of_queries(query), block.of_keys(grad_key), problem.scale, 1)
    grad_key, grad_value = (
        sum_of(total.unflatten(1, (x.shape[1], -1)), [2]).to(dtype) if x.shape[1] < heads else total.to(dtype)
        for total, x in ((grad_key, key), (grad_value, value))
    )
    return grad_query, grad_key, grad_value, grad_mask


def _fake_backward(grad: Tensor, query: Tensor, key: Tensor, value: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    scores = (*query.shape[:3], key.shape[2]) if rest[-1] else (0,)
    grad_mask = query.new_empty(scores, dtype=accumulator_type(query.dtype))
    return (*(x.new_empty(x.shape) for x in (query, key, value)), grad_mask)


def _keep_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:5])
    ctx.numbers = inputs[5:]


def _of_mask(grad_scores: Tensor, mask: Tensor) -> Tensor:
    return grad_scores.sum_to_size(mask.shape).to(mask.dtype)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    saved, mask_wants_grad = ctx.saved_tensors, ctx.needs_input_grad[3]
    *gradients, grad_mask = _backward_operator(grad, *saved, *ctx.numbers, mask_wants_grad)
    return (*gradients, _of_mask(grad_mask, saved[3]) if mask_wants_grad else None, None, None, None, None)


def _keep_backward_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs[:6])
    ctx.numbers = inputs[6:]


def _second_derivatives(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
    """By autograd, through the textbook's steps, which hold every score at once."""
    grad, query, key, value, mask, kept = ctx.saved_tensors
    dropout, causal, scale, mask_wants_grad = ctx.numbers
    wide = accumulator_type(query.dtype)
    bias = query.new_zeros(*query.shape[:3], key.shape[2], dtype=wide)
    if mask is not None:
        bias = bias.masked_fill(~mask, -math.inf) if mask.dtype is torch.bool else bias + mask
    if causal:
        bias = bias.masked_fill(torch.ones_like(bias, dtype=torch.bool).triu(1), -math.inf)

    def attend(*inputs: Tensor) -> Tensor:
        q, k, v, added = (x.to(wide).repeat_interleave(query.shape[1] // x.shape[1], 1) for x in inputs)
        weights = torch.ops.aten._safe_softmax(q @ k.mT * scale + added, -1)
        out: Tensor = _dropped(weights, kept, dropout) @ v
        return out.to(query.dtype)

    def gradients(grad: Tensor, *inputs: Tensor) -> Any:
        return torch.func.vjp(attend, *inputs)[1](grad)[: 3 + mask_wants_grad]

    pull_back = torch.func.vjp(gradients, grad, query, key, value, bias)[1]
    *results, of_bias = pull_back(upstream[: 3 + mask_wants_grad])
    return (*results, _of_mask(of_bias, mask) if mask_wants_grad else None, None, None, None, None, None)


_PROBLEM = "Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? kept, float dropout, bool causal, float scale"
_backward_operator = _operators.define(
    f"attention_backward(Tensor grad, {_PROBLEM}, bool mask_wants_grad) -> (Tensor, Tensor, Tensor, Tensor)",
    _backward,
    _fake_backward,
    gradient=(_keep_backward_inputs, _second_derivatives),
)
_operator = _operators.define(
    f"attention({_PROBLEM}) -> Tensor",
    _forward,
    fake=lambda query, key, value, *_: query.new_empty(*query.shape[:3], value.shape[3]),
    gradient=(_keep_inputs, _gradients),
)


def _check(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float) -> None:
    name = "scaled_dot_product_attention"
    require_factors(name, query, key)
    require_factors(name, query, value)
    require_one_device(name, query, mask)
    if min(query.ndim, key.ndim, value.ndim) < 2:
        refuse(name, "expected at least two dimensions", query, key, value)
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        refuse(name, "expected queries as wide as the keys, and a value for each key", query, key, value)
    if mask is not None and mask.dtype not in (torch.bool, torch.float32, query.dtype):
        refuse(name, "expected a mask of bool, float32 or the query's dtype", mask, query)
    if not 0 <= dropout <= 1:
        raise ValueError(f"{name}: dropout_p is {dropout}, but must lie between 0 and 1")


def _attend(
    forward: _operators.Function,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    _check(query, key, value, mask, dropout)
    tensors = (query, key, value)
    leading: tuple[int, ...] = query.shape[:-2]
    shapes = [key.shape[:-2], value.shape[:-2]]
    if enable_gqa:
        if not all((leading, *shapes)) or any(not shape[-1] or leading[-1] % shape[-1] for shape in shapes):
            refuse(
                "scaled_dot_product_attention", "expected the key heads to divide the query heads", *tensors
            )
        shapes = [torch.Size((*shape[:-1], leading[-1])) for shape in shapes]
    usual = len(leading) == 2 and leading == shapes[0] == shapes[1]
    if not usual:
        leading = torch.broadcast_shapes(leading, *shapes)
        query = _in_four_dimensions(query, leading, broadcast_heads=True)
        key, value = (_in_four_dimensions(x, leading) for x in (key, value))
    scores = (*leading, query.shape[2], key.shape[2])
    if mask is not None:
        if mask.ndim > len(scores) or any(
            a not in (1, b) for a, b in zip(mask.shape[::-1], scores[::-1], strict=False)
        ):
            refuse("scaled_dot_product_attention", f"expected a mask that broadcasts to {list(scores)}", mask)
        if len(scores) > 4:
            mask = _in_four_dimensions(mask[(None,) * (len(scores) - mask.ndim)], leading)
        elif mask.ndim < 4:
            mask = mask[(None,) * (4 - mask.ndim)]
    kept = None
    if dropout > 0:
        kept = query.new_empty(*query.shape[:3], key.shape[2], dtype=torch.bool).bernoulli(1 - dropout)
    if scale is None:
        scale = 1 / math.sqrt(max(query.shape[3], 1))
    out: Tensor = forward(query, key, value, mask, kept, dropout, causal, scale)
    if not usual:
        return out.reshape(*leading, *out.shape[2:])
    # Fused attention lays its result out like the queries, and models rely on that to `view` its transpose.
    if query.shape[2] > 1 and query.stride(1) < query.stride(2):
        return out.transpose(1, 2).contiguous().transpose(1, 2)
    return out


def _in_four_dimensions(x: Tensor, leading: tuple[int, ...], broadcast_heads: bool = False) -> Tensor:
    *batch, heads = leading or (1,)
    if not broadcast_heads:
        heads = x.shape[-3] if x.ndim > 2 else 1
    return x.expand(*batch, heads, *x.shape[-2:]).reshape(math.prod(batch), heads, *x.shape[-2:])


def attention(*arguments: Any, **options: Any) -> Tensor:
    return _attend(_forward, *arguments, **options)


def attention_in_steps(*arguments: Any, **options: Any) -> Tensor:
    _operators.check_usable()
    return _attend(_operator, *arguments, **options)
