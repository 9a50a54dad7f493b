"""The ways to run a prompt that must all give it the same bits."""

import contextlib
import copy
import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from repro.torch import _settings
from repro.torch._switch import enabled, is_enabled

_PADDING, _DECODED = 7, 8  # tokens
_CACHES = ("cache", "past_key_values", "cache_params")  # transformers' names
# Words in the names of arguments that made-up values would make invalid.
_DESCRIPTIONS = {
    "mask",
    "masks",
    "position",
    "positions",
    "type",
    "labels",
    "lengths",
    "sizes",
    "shapes",
    "grid",
}
_UNNAMED = "input_ids, or whatever the model takes first"


class Way(NamedTuple):
    name: str
    model: Module
    run: Callable[[], list[Tensor]]  # the prompt's part of each output
    gives_every_output: bool = True  # or only the first


def _is_batched(x: Any) -> bool:
    return isinstance(x, Tensor) and x.ndim > 0 and len(x) == 1


def _contents_of(arguments: Mapping[str, Any]) -> list[str]:
    """The arguments that differ from prompt to prompt, and do not describe the others."""
    names = [x for x in arguments if _is_batched(arguments[x]) and _DESCRIPTIONS.isdisjoint(x.split("_"))]
    # One integer for a prompt may be its length.
    names = [x for x in names if arguments[x].ndim > 1 or arguments[x].is_floating_point()] or names
    if not any(arguments[name].any() for name in names):
        raise ValueError(
            "inputs has only masks, positions and zeros, so no other prompts can be made from it"
        )
    return names


class Prompt:
    def __init__(self, inputs: Tensor | Mapping[str, Any]) -> None:
        if not isinstance(inputs, Tensor | Mapping):
            raise TypeError(
                f"inputs is a {type(inputs).__name__}, but must be a tensor or a dict of arguments"
            )
        self.arguments = {_UNNAMED: inputs} if isinstance(inputs, Tensor) else dict(inputs)
        tensors = [x for x in self.arguments.values() if isinstance(x, Tensor)]
        if not tensors or not _is_batched(tensors[0]):
            shapes = [list(x.shape) for x in tensors]
            raise ValueError(f"inputs must be a batch of one, but their shapes are {shapes}")
        self.tokens_name = _UNNAMED if isinstance(inputs, Tensor) else "input_ids"
        tokens: Any = self.arguments.get(self.tokens_name)
        is_text = _is_batched(tokens) and tokens.ndim == 2 and tokens.dtype in (torch.int32, torch.int64)
        self.tokens: Tensor | None = tokens if is_text else None
        self._generator = torch.Generator().manual_seed(0)
        self._contents = _contents_of(self.arguments)

    def others(self, name: str, shape: Sequence[int]) -> Tensor:
        """Made-up values for an argument. They are larger than its own, so that a shared scale shows."""
        x: Tensor = self.arguments[name]
        if name not in self._contents:
            return x.expand(*shape)
        if x.is_floating_point():
            gains = torch.rand(tuple(shape), generator=self._generator, device="cpu").to(x.device) * 3
            return (x * gains).to(x.dtype)
        is_image = x.dtype is torch.uint8 and x.ndim > 2
        end = 256 if is_image else int(x.max()) + 1
        return torch.randint(end, tuple(shape), generator=self._generator, device="cpu").to(x)


def _call(model: Module, arguments: dict[str, Any]) -> Any:
    named = {name: x.clone() if isinstance(x, Tensor) else x for name, x in arguments.items()}
    return model(named.pop(_UNNAMED), **named) if _UNNAMED in named else model(**named)


def _tensors_in(result: Any) -> Iterator[Tensor]:
    for x in tree_leaves(result):
        if isinstance(x, Tensor):
            yield x
        elif dataclasses.is_dataclass(x):
            yield from _tensors_in([getattr(x, field.name) for field in dataclasses.fields(x)])


def _outputs(result: Any, batch: int) -> list[Tensor]:
    """All but scalars, such as a loss, which belong to the whole batch."""
    found = [x for x in _tensors_in(result) if x.ndim]
    if not found or any(len(x) != batch for x in found):
        raise ValueError(
            f"the first dimension of each output must be the batch of {batch}, "
            f"but their shapes are {[list(x.shape) for x in found]}: wrap the model in one that reshapes them"
        )
    return found


def _batched(model: Module, prompt: Prompt, size: int) -> Way:
    arguments = {
        name: torch.cat([prompt.others(name, (size - 1, *x.shape[1:])), x]) if _is_batched(x) else x
        for name, x in prompt.arguments.items()
    }
    return Way(
        f"in a batch of {size}", model, lambda: [x[-1:] for x in _outputs(_call(model, arguments), size)]
    )


def _padded(model: Module, prompt: Prompt, tokens: Tensor, side: str) -> Way:
    length, start = tokens.shape[1], _PADDING if side == "left" else 0
    arguments = {"attention_mask": torch.ones_like(tokens), **prompt.arguments}
    if side == "left" and "position_ids" in _parameters(model):
        arguments.setdefault("position_ids", torch.arange(length, device=tokens.device)[None])
    for name, x in arguments.items():
        if isinstance(x, Tensor) and x.shape == tokens.shape:
            is_tokens = name == prompt.tokens_name
            padding = prompt.others(name, (1, _PADDING)) if is_tokens else x.new_zeros(1, _PADDING)
            arguments[name] = torch.cat([padding, x] if start else [x, padding], 1)

    def run() -> list[Tensor]:
        outputs = _outputs(_call(model, arguments), 1)
        return [x.narrow(1, start, length) if x.shape[1:2] == (length + _PADDING,) else x for x in outputs]

    return Way(f"padded on the {side}", model, run)


def _decoded(model: Module, tokens: Tensor, cache_name: str) -> Way:
    def run() -> list[Tensor]:
        prefilled = max(tokens.shape[1] - _DECODED, 1)
        logits: list[Tensor] = []
        cache: dict[str, Any] = {}
        for piece in (tokens[:, :prefilled], *tokens[:, prefilled:].split(1, 1)):
            result = model(piece, use_cache=True, **cache)
            cache = {cache_name: result[cache_name]}
            logits.append(_outputs(result, 1)[0].clone())
        return [torch.cat(logits, 1)]

    return Way("decoded", model, run, gives_every_output=False)


def _on_other_threads(alone: Way) -> Way:
    usual = torch.get_num_threads()
    count = 3 if usual == 1 else 1

    def run() -> list[Tensor]:
        try:
            torch.set_num_threads(count)
            return alone.run()
        finally:
            torch.set_num_threads(usual)

    return Way("on one thread" if count == 1 else f"on {count} threads", alone.model, run)


def _on_the_cpu(model: Module, prompt: Prompt, device: torch.device) -> Way:
    # A plain copy would first double the GPU's memory.
    moved: dict[int, Any] = {id(x): x.detach().cpu() for x in model.buffers()}
    moved |= {id(x): torch.nn.Parameter(x.detach().cpu(), x.requires_grad) for x in model.parameters()}
    replica = copy.deepcopy(model, moved)
    arguments = {name: x.cpu() if isinstance(x, Tensor) else x for name, x in prompt.arguments.items()}

    def run() -> list[Tensor]:
        settings = _settings.current()._asdict()
        settings["arithmetic"] = settings["arithmetic"] or _settings.own_setting(device)
        with enabled(**settings) if is_enabled() else contextlib.nullcontext():
            return _outputs(_call(replica, arguments), 1)

    return Way("on the CPU", replica, run)


def _parameters(model: Module) -> Mapping[str, Any]:
    return inspect.signature(getattr(model, "_orig_mod", model).forward).parameters


def _decodes(model: Any, prompt: Prompt) -> bool:
    generates = hasattr(model, "can_generate") and model.can_generate()
    mask = prompt.arguments.get("attention_mask")
    is_plain = prompt.arguments.keys() <= {prompt.tokens_name, "attention_mask"}
    return generates and is_plain and (mask is None or bool(mask.all()))


def ways_to_run(model: Module, prompt: Prompt, batch_sizes: Sequence[int], cpu: bool) -> Iterator[Way]:
    """The first is the prompt alone."""
    alone = Way("alone", model, lambda: _outputs(_call(model, prompt.arguments), 1))
    yield from (alone, alone._replace(name="again"))
    yield from (_batched(model, prompt, size) for size in batch_sizes)
    if (tokens := prompt.tokens) is not None:
        decodes = _decodes(model, prompt)
        if "attention_mask" in _parameters(model):
            sides = ("right", "left") if decodes else ("right",)
            yield from (_padded(model, prompt, tokens, side) for side in sides)
        cache_name = next((name for name in _CACHES if name in _parameters(model)), None)
        if decodes and cache_name and tokens.shape[1] > 1:
            yield _decoded(model, tokens, cache_name)
    tensors = itertools.chain(model.parameters(), prompt.arguments.values())
    device = next(x.device for x in tensors if isinstance(x, Tensor))
    if device.type == "cpu":
        yield _on_other_threads(alone)
    if cpu:
        yield _on_the_cpu(model, prompt, device)
