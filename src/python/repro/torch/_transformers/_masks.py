"""Turns transformers' description of a mask into rules for our attention.

The description is a tree of closures. A tree with a part that is unknown here gets transformers' own mask.
"""

import contextlib
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from transformers import masking_utils as stock
from transformers.utils.import_utils import is_tracing

from repro.torch import _operators
from repro.torch._operators import Function
from repro.torch._transformers._lazy import LazyMask, Rules

_KINDS = (
    ("causal", stock.causal_mask_function.__code__),
    ("all", stock.bidirectional_mask_function.__code__),
    ("and", stock.and_masks().__code__),
    ("or", stock.or_masks().__code__),
    ("window", stock.sliding_window_overlay(0).__code__),
    ("two-sided window", stock.sliding_window_bidirectional_overlay(0).__code__),
    ("packed", stock.packed_sequence_mask_function(None).__code__),
    ("blocks", stock.blockwise_overlay(None).__code__),
)
if hasattr(stock, "remap_positions_for_packed_sequence"):
    _KINDS += (("remapped", stock.remap_positions_for_packed_sequence(None, None).__code__),)  # type: ignore[assignment]
_BY_DISTANCE = {"causal", "all", "window", "two-sided window"}
_DYNAMO_READS_CLOSURES = torch.__version__ >= "2.16"


class _Labelled:
    """A mask function that shows what its closure holds, for a Dynamo that cannot look."""

    def __init__(self, kind: str, held: Any, function: Function) -> None:
        self.kind, self.held, self.function = kind, held, function

    def __call__(self, batch: Any, head: Any, query: Any, key: Any) -> Any:
        return self.function(batch, head, query, key)


def _labelling(kind: str, make: Function) -> Function:
    def make_labelled(*held: Any, **named: Any) -> Any:
        function = make(*held, **named)
        if named or not torch.compiler.is_dynamo_compiling():
            return function
        return _Labelled(kind, held if kind == "and" else held[0], function)

    return make_labelled


def label_mask_functions(stack: contextlib.ExitStack) -> None:
    makers = {
        "and": "and_masks",
        "window": "sliding_window_overlay",
        "packed": "packed_sequence_mask_function",
    }
    for kind, name in () if _DYNAMO_READS_CLOSURES else makers.items():
        stack.enter_context(mock.patch.object(stock, name, _labelling(kind, getattr(stock, name))))


def _kind(function: Function) -> str:
    if isinstance(function, _Labelled):
        return function.kind
    for kind, code in _KINDS:
        if getattr(function, "__code__", None) is code:
            return kind
    return "unknown"


def _terms(function: Any) -> dict[str, Any]:
    """The kinds of the conditions that must all hold, each with what its closure holds."""
    kind = _kind(function)
    if kind in ("causal", "all", "unknown"):
        return {kind: None}
    if isinstance(function, _Labelled):
        held = function.held
    elif torch.compiler.is_dynamo_compiling() and not _DYNAMO_READS_CLOSURES:
        return {"unknown": None}
    else:
        held = function.__closure__[0].cell_contents
    if kind == "and":
        return _joined([_terms(part) for part in held])
    if kind == "or" and len(held) == 2 and _kind(held[1]) == "blocks":
        # Such as an image's tokens, which see each other in both directions.
        first = _terms(held[0])
        if set(first) - {"window"} == {"causal"}:
            return {**first, "blocks": held[1]}
    if kind == "remapped":
        # Packed tokens then go by their positions, which keeps the distances within a sequence.
        inner = _terms(held)
        if set(inner) <= _BY_DISTANCE:
            return inner
    return {kind: held} if kind in ("window", "two-sided window", "packed") else {"unknown": None}


def _joined(parts: list[dict[str, Any]]) -> dict[str, Any]:
    terms = {kind: held for part in parts for kind, held in part.items()}
    return terms if len(terms) == sum(len(part) for part in parts) else {"unknown": None}


def _of_offsets(
    terms: dict[str, Any], shape: Sequence[int], first_query: Any, first_key: int, device: torch.device
) -> Rules | None:
    """The rules without padding, packing or blocks. The offsets are those of the first query and key."""
    batch, _, queries, keys = shape
    causal = "causal" in terms
    if "unknown" in terms or ("window" in terms and (not causal or "two-sided window" in terms)):
        return None
    rules = Rules(causal=causal, window=terms.get("window", terms.get("two-sided window", -1) + 1))
    if not causal and not rules.window:
        return rules
    # A static cache has room for more keys than it holds, and may count them on the device.
    length = first_query + (queries - first_key)
    if isinstance(length, Tensor):
        return rules._replace(key_lengths=length.int().reshape(1).repeat(batch)) if causal else None
    if length == keys:
        return rules
    if not causal or not 0 <= length < keys:
        return None
    return rules._replace(key_lengths=torch.full((batch,), length, dtype=torch.int32, device=device))


def _with_padding(rules: Rules, present: Tensor, queries: int) -> Rules:
    """The backward pass is fastest with no mask, so this waits for the device where it may, as stock does."""
    if not is_tracing(present):
        if present.all():
            return rules
        whole = rules.key_lengths is None and queries == present.shape[1]
        if torch.is_grad_enabled() and whole and (present[:, :-1] >= present[:, 1:]).all():
            return rules._replace(key_lengths=present.sum(1).int(), alignment="first")
    return rules._replace(mask=present[:, None, None])


def _with_packing(rules: Rules, sequence: Tensor) -> Rules:
    if is_tracing(sequence):
        return rules._replace(mask=(sequence[:, :, None] == sequence[:, None])[:, None])
    is_first = sequence.diff(prepend=sequence[:, :1] - 1) != 0
    starts = torch.cat([is_first.flatten(), is_first.new_ones(1)]).nonzero()[:, 0].int()
    return rules._replace(query_starts=starts, key_starts=starts)


def _with_blocks(rules: Rules, terms: dict[str, Any], arguments: dict[str, Any]) -> Rules | None:
    """A mask holds all but the window, which is right if no block is as long as that."""
    function = stock.or_masks(stock.causal_mask_function, terms["blocks"])
    if "packed" in terms:
        function = stock.and_masks(function, stock.packed_sequence_mask_function(terms["packed"]))
    unskipped = {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    mask = stock.sdpa_mask(**{**arguments, **unskipped, "mask_function": function})
    if is_tracing(mask):
        return None
    own_key = int(arguments["q_offset"]) - arguments["kv_offset"]
    return None if mask.triu(own_key + rules.window).any() else rules._replace(mask=mask, causal=False)


def _rules(shape: Sequence[int], arguments: dict[str, Any]) -> Rules | None:
    batch, _, queries, keys = shape
    terms, first_key, device = _terms(arguments["mask_function"]), arguments["kv_offset"], arguments["device"]
    rules = _of_offsets(terms, shape, arguments["q_offset"], first_key, device)
    if rules is None:
        return None
    present = stock.prepare_padding_mask(arguments["attention_mask"], keys, first_key)
    if present is not None and (present.dtype is not torch.bool or present.ndim != 2):
        return None
    present = None if present is None else present[:batch]
    if present is not None and len(present) != batch:
        return None
    if rules.window and first_key > 0:
        dropped = (
            torch.full((batch,), first_key, device=device)
            if present is None
            else present[:, :first_key].sum(1)
        )
        rules = rules._replace(dropped_keys=dropped.int())
    if "blocks" in terms:
        return _with_blocks(rules, terms, arguments) if rules.window else None
    if "packed" in terms:
        whole = present is None and rules.key_lengths is None and first_key == 0 and queries == keys
        return _with_packing(rules, terms["packed"]) if whole else None
    return (
        rules if present is None else _with_padding(rules, present[:, first_key : first_key + keys], queries)
    )


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _lazy(shape: Sequence[int], like: Tensor, *rules: Any) -> Any:
    return LazyMask(shape, like, Rules(*rules))


def make_mask(kind: str, **given: Any) -> Any:
    """Stands in for the mask function of `sdpa`, which gives bools, or of `eager`, which gives a bias."""
    arguments: dict[str, Any] = {"q_offset": 0, "kv_offset": 0, "attention_mask": None, "device": "cpu"}
    arguments = {**arguments, "mask_function": stock.causal_mask_function, **given}
    shape = (given["batch_size"], 1, given["q_length"], given["kv_length"])
    usable = _operators.are_usable() and torch.device(arguments["device"]).type in ("cpu", "cuda")
    rules = _rules(shape, arguments) if usable else None
    if rules is None:
        return stock.sdpa_mask(**given) if kind == "sdpa" else stock.eager_mask(**given)
    # Where transformers would leave the mask out, models count on that for their speed.
    if all(x is None for x in rules[:5]) and not rules.window:
        if rules.causal and kind == "sdpa" and given.get("allow_is_causal_skip", True):
            if shape[2] == 1 or shape[2] == shape[3]:
                return None
        elif not rules.causal and kind in ("sdpa", "eager") and given.get("allow_is_bidirectional_skip"):
            return None
    dtype = torch.bool if kind == "sdpa" else given.get("dtype", torch.float32)
    return _lazy(shape, torch.empty(0, dtype=dtype, device=arguments["device"]), *rules)
