"""Our attention, as a function of transformers' attention interface."""

import inspect
import warnings
from typing import Any

import torch
from torch import Tensor
from transformers.generation.continuous_batching.cache import PagedAttentionCache

from repro._library import Error
from repro._tensors import FLOATS
from repro.torch import _operators
from repro.torch._kernels import _fused_attention
from repro.torch._kernels._fused_attention import Problem
from repro.torch._operators import Function
from repro.torch._report import report
from repro.torch._transformers import _weights
from repro.torch._transformers._lazy import LazyMask, Rules

NAME = "repro"
# Whether, in `generate_batch`, the attention function reads and writes the cache. Later the model does.
UPDATES_PAGES = "read_index" in inspect.signature(PagedAttentionCache.update).parameters


def _obstacle(kind: str, stock: Function | None, heads: list[Tensor], mask: Any, options: Any) -> str | None:
    """What keeps our kernels from this call."""
    query, key, value = heads
    if kind == "eager" and not getattr(stock, "__module__", "").startswith("transformers."):
        return "from a function outside transformers"
    if options.get("sinks") is not None:
        return "with a sink for each token"
    # Under the names that transformers knows, a model that chooses its keys puts its choice into the mask.
    chooses = options.get("indices") is not None or options.get("block_indices") is not None
    if chooses and (kind == NAME or "read_index" in options):
        return "to chosen keys"
    if any(x.ndim != 4 or x.dtype not in FLOATS or x.dtype is not query.dtype for x in heads):
        return "with these dimensions or types"
    if key.shape[:3] != value.shape[:3] or key.shape[0] != query.shape[0] or query.shape[1] % key.shape[1]:
        return "that broadcasts"
    is_usual = isinstance(mask, Tensor) and (mask.dtype in FLOATS or mask.dtype is torch.bool)
    return None if mask is None or is_usual or "read_index" in options else "with this mask"


def _is_elsewhere(query: Tensor) -> bool:
    """Whether PyTorch's own steps must serve, as they do for `scaled_dot_product_attention`."""
    unwraps = type(query) is not Tensor and hasattr(query, "__tensor_flatten__")
    return unwraps or not (query.is_cpu or query.is_cuda) or not _operators.are_usable()


def _autocast(heads: list[Tensor]) -> list[Tensor]:
    device = "cuda" if heads[0].is_cuda else "cpu"
    if not torch.is_autocast_enabled(device):
        return heads
    return [x if x.dtype is torch.float64 else x.to(torch.get_autocast_dtype(device)) for x in heads]


def _of_continuous_batch(module: Any, options: Any) -> Rules:
    """`generate_batch` packs its requests' queries, and gathers their keys."""
    config = module.config
    window: Any = getattr(config, "sliding_window", None)
    layer_types = getattr(config, "layer_types", None)
    layer_type = "full_attention" if window is None else "sliding_attention"
    layer_type = layer_types[module.layer_idx] if layer_types else layer_type
    query_starts, key_starts = options["cu_seq_lens_q"], options["cu_seq_lens_k"]
    key_starts = key_starts[layer_type] if isinstance(key_starts, dict) else key_starts
    rules = Rules(query_starts=query_starts.int(), key_starts=key_starts.int(), causal=True, has_gaps=True)
    if layer_type != "sliding_attention":
        return rules
    if options.get("position_ids") is None:
        report(
            "hidden_window",
            f"the window of {type(module).__name__}, which hides its positions, in generate_batch",
        )
        return rules._replace(window=window)
    positions = options["position_ids"].flatten()
    first_positions = positions[query_starts[:-1].clamp(max=len(positions) - 1)]
    dropped = first_positions - (key_starts.diff() - query_starts.diff())
    return rules._replace(window=window, dropped_keys=dropped.clamp(min=0).int())


def _is_causal_without_mask(kind: str, module: Any, options: Any) -> bool:
    if kind == "eager":
        return False
    said = options.get("is_causal")
    return bool(getattr(module, "is_causal", kind == "sdpa") if said is None else said)


def _fused(problem: Problem) -> Tensor:
    tensors = [x for x in problem[:6] if x is not None]
    plain = all(type(x) in (Tensor, torch.nn.Parameter) for x in tensors)
    recorded = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    if plain and not recorded and not torch._C._len_torch_dispatch_stack():
        try:
            return _fused_attention.directly(problem)
        except Error as refusal:
            return _operators.retry_aligned(refusal, _fused_attention.directly, (problem,), {})  # type: ignore[no-any-return]
    return _fused_attention.as_operator(problem)


def _with_mask(problem: Problem, mask: Tensor | None, rules: Rules) -> tuple[Problem, Rules]:
    batch, _, queries, keys = problem.scores
    if isinstance(mask, LazyMask):
        if mask.shared is None and mask.shape == (batch, 1, queries, keys):
            return problem, mask.rules
        mask = mask.elements()
    if mask is None:
        return problem, rules
    mask = mask[(None,) * (4 - mask.ndim)]
    if mask.dtype is torch.bool:
        return problem, Rules(mask=mask)
    return problem._replace(bias=mask if problem.bias is None else problem.bias + mask), Rules()


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _attention(
    heads: list[Tensor], mask: Tensor | None, rules: Any, starts: Tensor | None, extras: dict[str, Any]
) -> Tensor:
    """The result is [batch, tokens, heads, width]. `rules` serve if there is no mask."""
    query, key, value = heads
    problem, rules = _with_mask(Problem(query, key, value, tokens_first=True, **extras), mask, Rules(*rules))
    batch, _, queries, keys = problem.scores
    # `cu_seq_lens_q` may also reach attention that it is not meant for, such as an encoder's.
    if starts is not None and rules.causal and (batch, queries) == (1, keys) and rules.mask is None:
        starts = starts.to(query.device, torch.int32)
        rules = Rules(query_starts=starts, key_starts=starts, causal=True, window=rules.window, has_gaps=True)
    if problem.bias is not None:
        bias = problem.bias[(None,) * (4 - problem.bias.ndim)]
        problem = problem._replace(bias=bias if bias.dtype is not torch.float64 else bias.to(query.dtype))
    if rules.query_starts is not None and queries == keys and (problem.bias is not None or problem.dropout):
        rules = rules.without_starts(batch, queries)
    elif rules.query_starts is not None and batch > 1:
        joined = (x.transpose(1, 2).flatten(0, 1).transpose(0, 1)[None] for x in heads)
        problem = Problem._make((*joined, *problem[3:]))
    out = _fused(problem._replace(**rules._asdict())).transpose(1, 2)
    return out if out.shape[0] == batch else out.view(batch, queries, *out.shape[2:])


def attend(
    kind: str,
    stock: Function | None,
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any = None,
    *args: Any,
    **options: Any,
) -> Any:
    """Stands in for `stock`, the function that has the name `kind`."""

    def by_stock(key: Tensor = key, **changed: Any) -> Any:
        assert stock is not None
        return stock(module, query, key, value, attention_mask, *args, **{**options, **changed})

    heads = _autocast([query, key, value])
    obstacle = "with positional options" if args else _obstacle(kind, stock, heads, attention_mask, options)
    if obstacle is not None or _is_elsewhere(query):
        if stock is None:
            obstacle = obstacle or "under torch.func, of this subclass or on this device"
            raise Error(f'attn_implementation="{NAME}" has no attention {obstacle}: use "sdpa" or "eager"')
        # sdpa gets our kernels in its turn, but eager's bits would follow the padding.
        if obstacle is not None and kind == "eager":
            report("transformers_eager_attention", f"transformers' eager attention {obstacle}")
        return by_stock()

    dropout, mask, starts = options.get("dropout") or 0.0, attention_mask, options.get("cu_seq_lens_q")
    if "read_index" in options:
        rules, mask, starts = _of_continuous_batch(module, options), None, None
        if UPDATES_PAGES:
            indices = (module.layer_idx, options["read_index"], options["write_index"])
            heads[1:] = [x.transpose(0, 1)[None] for x in options["cache"].update(*heads[1:], *indices)]
    else:
        causal = _is_causal_without_mask(kind, module, options)
        rules = Rules(causal=causal, alignment="last" if query.shape[2] == 1 else "first")
    extras = {
        "bias": options.get("position_bias"),
        "sinks": options.get("s_aux"),
        "scale": options.get("scaling"),
        "soft_cap": options.get("softcap") or 0.0,
        "dropout": dropout,
    }
    out = _attention(heads, mask, tuple(rules), starts, extras)

    # The weights are the model's own, and the output stays ours, so asking for them changes no logit.
    def weights_of(key: Tensor) -> Any:
        return by_stock(key, dropout=0.0)[1]

    has_weights = kind == "eager" and "read_index" not in options
    wants_weights = _weights.are_wanted(kind, module, options)
    if has_weights and (wants_weights or _weights.are_hooked(module)):
        with _weights.outside_checkpoints():
            weights = weights_of(key)
            return (out, weights) if dropout else _weights.with_gradient(out, weights, value)
    if has_weights and not torch.compiler.is_compiling():
        return out, _weights.LazyWeights(weights_of, key)
    if wants_weights and not torch.compiler.is_compiling():
        warnings.warn(f'`{kind}` attention has no weights to output: use "eager" for those', stacklevel=2)
    return out, None
