"""The places where transformers chooses its attention and its masks."""

import contextlib
import functools
from typing import Any
from unittest import mock

import torch
from transformers.generation.continuous_batching.continuous_api import ContinuousBatchingManager
from transformers.masking_utils import AttentionMaskInterface, eager_mask, sdpa_mask
from transformers.modeling_utils import AttentionInterface

from repro.torch._operators import Function
from repro.torch._report import report
from repro.torch._transformers._attention import NAME, UPDATES_PAGES, attend
from repro.torch._transformers._masks import label_mask_functions, make_mask

_get_interface = AttentionInterface.get_interface
_switch_for_batching = ContinuousBatchingManager.switch_to_cb_friendly_attn
_STOCK_MASKS = {"sdpa": sdpa_mask, "eager": eager_mask}


def register_name() -> None:
    for name in (NAME, f"paged|{NAME}") if UPDATES_PAGES else (NAME,):
        AttentionInterface.register(name, functools.partial(attend, NAME, None))
    AttentionMaskInterface.register(NAME, functools.partial(make_mask, NAME))


def _our_interface(interfaces: Any, name: str | None, default: Function) -> Function:
    stock: Function = _get_interface(interfaces, name, default)
    kind = "eager" if name is None else name.removeprefix("paged|")
    # Another function under the name `sdpa` is its author's choice.
    if kind == "eager" or (kind == "sdpa" and getattr(stock, "__module__", "").startswith("transformers.")):
        return functools.partial(attend, kind, stock)
    if "flash" in kind and not torch.compiler.is_compiling():
        report("transformers_flash_attention", f"transformers' {name}")
    return stock


def _switch_but_not_to_flash(manager: Any, model: Any, *args: Any, **kwargs: Any) -> None:
    """`generate_batch` takes flash attention wherever that is installed, and may refuse our name."""
    if model.config._attn_implementation != NAME or UPDATES_PAGES:
        with mock.patch.object(model, "_supports_flash_attn", False):
            _switch_for_batching(manager, model, *args, **kwargs)


def install(stack: contextlib.ExitStack) -> None:
    stack.enter_context(mock.patch.object(AttentionInterface, "get_interface", _our_interface))
    stack.enter_context(
        mock.patch.object(ContinuousBatchingManager, "switch_to_cb_friendly_attn", _switch_but_not_to_flash)
    )
    label_mask_functions(stack)
    for kind, stock in _STOCK_MASKS.items():
        if AttentionMaskInterface._global_mapping[kind] is stock:
            AttentionMaskInterface.register(kind, functools.partial(make_mask, kind))
            stack.callback(AttentionMaskInterface.register, kind, stock)
