"""Fused attention as an operator with gradients, for `scaled_dot_product_attention` and transformers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from repro import ops
from repro._library import Alignment
from repro._tensors import HALVES, accumulator_type, empty
from repro.torch import _operators, _settings


class Problem(NamedTuple):
    """The arguments of `ops.attention` with `heads_first`. The first five may have gradients."""

    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None = None
    sinks: Tensor | None = None
    mask: Tensor | None = None
    kept: Tensor | None = None  # drawn here, if there is dropout
    query_starts: Tensor | None = None
    key_starts: Tensor | None = None
    key_lengths: Tensor | None = None
    dropped_keys: Tensor | None = None
    scale: float | None = None
    causal: bool = False
    alignment: Alignment = "last"
    window: int = 0
    soft_cap: float = 0.0
    dropout: float = 0.0
    tokens_first: bool = False  # how the result lies in memory
    has_gaps: bool = False  # whether a packed query may lie in no sequence

    @property
    def value_scale(self) -> float:
        return 1 / (1 - self.dropout) if self.dropout < 1 else 1.0

    @property
    def scores(self) -> tuple[int, ...]:
        return (*self.query.shape[:3], self.key.shape[2])


_SCHEMA = """Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? sinks, Tensor? mask, Tensor? kept,
    Tensor? query_starts, Tensor? key_starts, Tensor? key_lengths, Tensor? dropped_keys, float? scale,
    bool causal, str alignment, SymInt window, float soft_cap, float dropout, bool tokens_first,
    bool has_gaps"""
_DIFFERENTIABLE, _TENSORS = 5, 11
_OPTIONS = Problem._fields[3:16]


def _options(problem: Problem) -> dict[str, Any]:
    options: dict[str, Any] = dict(zip(_OPTIONS, problem[3:16], strict=True))
    mode, _, setting, _, _ = _settings.current()
    arithmetic = _settings.for_halves(setting)
    # Attention has no exact mode. `ieee` keeps that mode's results the same on every device.
    if mode == "exact" or problem.query.dtype not in HALVES:
        arithmetic = "ieee"
    options.update(heads_first=True, value_scale=problem.value_scale, arithmetic=arithmetic)
    return options


def _result_layout(problem: Problem) -> tuple[tuple[int, ...], tuple[int, ...]]:
    (batch, heads, tokens, _), width = problem.query.shape, problem.value.shape[3]
    middle = (width, heads * width) if problem.tokens_first else (tokens * width, width)
    return (batch, heads, tokens, width), (heads * tokens * width, *middle, 1)


def _forward(problem: Problem, logsumexp: Tensor | None = None) -> Tensor:
    query = problem.query
    out = empty(query, *_result_layout(problem), query.dtype)
    if problem.has_gaps:
        out.zero_()
    return ops.attention(*problem[:3], out=out, logsumexp_out=logsumexp, **_options(problem))


def _for_each_query(query: Tensor) -> Tensor:
    return query.new_empty(query.shape[:3], dtype=accumulator_type(query.dtype))


def _forward_kernel(*arguments: Any) -> tuple[Tensor, Tensor]:
    problem = Problem(*arguments)
    logsumexp = _for_each_query(problem.query)
    return _forward(problem, logsumexp), logsumexp


def _fake_forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    problem = Problem(*arguments)
    return problem.query.new_empty_strided(*_result_layout(problem)), _for_each_query(problem.query)


def _shares(problem: Problem, of_bias: bool) -> tuple[Tensor, Tensor]:
    """Room for each score's share of the bias's gradient, and for each query's of the sinks'."""
    query, wide = problem.query, accumulator_type(problem.query.dtype)
    shapes = (problem.scores if of_bias else (0,), (0,) if problem.sinks is None else query.shape[:3])
    return query.new_zeros(shapes[0], dtype=wide), query.new_zeros(shapes[1], dtype=wide)


def _backward_kernel(grad: Tensor, out: Tensor, logsumexp: Tensor, of_bias: bool, *arguments: Any) -> Any:
    problem = Problem(*arguments)
    grad_bias, grad_sinks = _shares(problem, of_bias)
    gradients = ops.attention_backward(
        _with_fast_heads(grad),
        *problem[:3],
        out,
        logsumexp,
        grad_bias_out=grad_bias if of_bias else None,
        grad_sinks_out=None if problem.sinks is None else grad_sinks,
        **_options(problem),
    )
    return *gradients, grad_bias, grad_sinks


def _fake_backward(grad: Tensor, out: Tensor, logsumexp: Tensor, of_bias: bool, *arguments: Any) -> Any:
    return *(torch.empty_like(x) for x in arguments[:3]), *_shares(Problem(*arguments), of_bias)


def _keep_forward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*output, *inputs[:_TENSORS])
    ctx.mark_non_differentiable(output[1])
    ctx.numbers = inputs[_TENSORS:]


def _summed(problem: Problem, of_bias: bool, grad_bias: Tensor, grad_sinks: Tensor) -> list[Tensor | None]:
    bias, sinks = problem.bias, problem.sinks
    return [
        grad_bias.sum_to_size(bias.shape).to(bias.dtype) if bias is not None and of_bias else None,
        None if sinks is None else grad_sinks.sum((0, 2)).to(sinks.dtype),
        *[None] * (len(problem) - _DIFFERENTIABLE),
    ]


def _gradients(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    out, logsumexp, *tensors = ctx.saved_tensors
    problem, of_bias = Problem._make((*tensors, *ctx.numbers)), ctx.needs_input_grad[3]
    *gradients, grad_bias, grad_sinks = _backward_operator(grad, out.detach(), logsumexp, of_bias, *problem)
    return *gradients, *_summed(problem, of_bias, grad_bias, grad_sinks)


def _keep_backward(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    grad, _, _, ctx.of_bias, *problem = inputs
    ctx.save_for_backward(grad, *problem[:_TENSORS])
    ctx.numbers = problem[_TENSORS:]


def for_each_head(x: Tensor, query: Tensor) -> Tensor:
    return x.repeat_interleave(query.shape[1] // x.shape[1], 1)


def visible(rules: Any, scores: Sequence[int], device: torch.device) -> Tensor:
    """Which keys each query sees, but for those that a bias masks. `rules` has the fields of a `Problem`."""
    batch, _, queries, keys = scores
    rows, columns = torch.arange(queries, device=device)[:, None], torch.arange(keys, device=device)
    first_row = first_key = rows.new_zeros(())
    row_end, key_end = first_row + queries, first_key + keys
    if rules.query_starts is not None:
        # A query outside every sequence gets an empty one.
        after = torch.bucketize(rows, rules.query_starts, right=True)
        bounds = ((after - 1).clamp(min=0), after.clamp(max=len(rules.query_starts) - 1))
        first_row, row_end = (rules.query_starts[bound] for bound in bounds)
        first_key, key_end = (rules.key_starts[bound] for bound in bounds)
    elif rules.key_lengths is not None:
        key_end = rules.key_lengths.view(batch, 1, 1, 1)
    own = rows + (first_key - first_row if rules.alignment == "first" else key_end - row_end)
    seen: Tensor = (first_key <= columns) & (columns < key_end) & ((columns <= own) | (not rules.causal))
    if rules.mask is not None:
        seen = seen & rules.mask
    if rules.window:
        masked_before = (~seen & (columns < own.minimum(key_end))).sum(-1, keepdim=True)
        ranks = seen.cumsum(-1, dtype=torch.int32) - 1
        seen = seen & ((ranks - (own - masked_before).int()).abs() < rules.window)
    return seen


def _second_derivatives(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
    """By autograd, through the textbook's steps, which hold every score at once."""
    grad, *tensors = ctx.saved_tensors
    problem = Problem._make((*tensors, *ctx.numbers))
    query, wide = problem.query, accumulator_type(problem.query.dtype)
    scale = 1 / math.sqrt(max(query.shape[3], 1)) if problem.scale is None else problem.scale
    hidden = ~visible(problem, problem.scores, query.device)
    # Like their gradients' shares, these have an element for each score, and for each query.
    bias = query.new_zeros(problem.scores, dtype=wide) + (0 if problem.bias is None else problem.bias)
    sinks = torch.zeros_like(_for_each_query(query))
    sinks = sinks + (-math.inf if problem.sinks is None else problem.sinks.to(wide)[:, None])

    def attend(*inputs: Tensor) -> Tensor:
        q, k, v = (for_each_head(x.to(wide), query) for x in inputs[:3])
        scores = q @ k.mT * scale
        if problem.soft_cap:
            scores = problem.soft_cap * (scores / problem.soft_cap).tanh()
        scores = torch.cat([(scores + inputs[3]).masked_fill(hidden, -math.inf), inputs[4][..., None]], -1)
        weights: Tensor = torch.ops.aten._safe_softmax(scores, -1)[..., :-1]
        if problem.kept is not None:
            weights = weights * problem.kept * problem.value_scale
        return (weights @ v).to(query.dtype)

    used = [0, 1, 2, *[3] * ctx.of_bias, *[4] * (problem.sinks is not None)]

    def gradients(grad: Tensor, *inputs: Tensor) -> list[Tensor]:
        every = torch.func.vjp(attend, *inputs)[1](grad)
        return [every[place] for place in used]

    pull_back = torch.func.vjp(gradients, grad, *problem[:3], bias, sinks)[1]
    of_grad, *results, of_bias, of_sinks = pull_back([upstream[place] for place in used])
    return of_grad, None, None, None, *results, *_summed(problem, ctx.of_bias, of_bias, of_sinks)


_backward_operator = _operators.define(
    f"attention_backward(Tensor grad, Tensor out, Tensor logsumexp, bool of_bias, {_SCHEMA})"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _backward_kernel,
    _fake_backward,
    gradient=(_keep_backward, _second_derivatives),
)
_operator = _operators.define(
    f"attention({_SCHEMA}) -> (Tensor, Tensor)",
    _forward_kernel,
    _fake_forward,
    gradient=(_keep_forward, _gradients),
)


def _with_fast_heads(x: Tensor) -> Tensor:
    """x, or a copy if that lets a GPU's fast kernels take it. Their heads are contiguous and aligned."""
    if not x.is_cuda or x.dtype not in HALVES or x.shape[3] % 8:
        return x
    batch, head, token, element = x.stride()
    if element != 1 or batch % 8 or head % 8 or token % 8 or x.storage_offset() % 8:
        return x.clone(memory_format=torch.contiguous_format)
    return x


def _prepared(problem: Problem) -> Problem:
    if problem.dropout > 0:
        kept = problem.query.new_empty(problem.scores, dtype=torch.bool).bernoulli(1 - problem.dropout)
        problem = problem._replace(kept=kept)
    return Problem._make((*map(_with_fast_heads, problem[:3]), *problem[3:]))


def directly(problem: Problem) -> Tensor:
    """For plain tensors that need no gradient."""
    return _forward(_prepared(problem))


def as_operator(problem: Problem) -> Tensor:
    """The same bits, for autograd, compilers and subclasses."""
    _operators.check_usable()
    out: Tensor = _operator(*_prepared(problem))[0]
    return out
