"""Runs a model's RMSNorm and rotary embedding as fused kernels, which have the bits of their routed steps.

So this changes only the speed. The steps stay wherever autograd, a compiler or a subclass must see them.
"""

import ast
import contextlib
import functools
import hashlib
import inspect
import textwrap
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from repro import ops
from repro._library import Error
from repro._tensors import HALVES
from repro.torch import _operators, _settings
from repro.torch._operators import Function

# In these, each half of a table of cosines or sines repeats the other.
_MODELS = "llama mistral mixtral qwen2 qwen3 qwen3_moe gemma2 gemma3 deepseek_v3"
MODULES = frozenset(f"transformers.models.{name}.modeling_{name}" for name in _MODELS.split())
# The `digest` of each function as we know it. A release that changes one keeps its own steps.
_NORM, _ROTATION, _HALF_TURN = "50b8139e32eaccc8", "257620718ecff20c", "b92c1a98279c25d0"
_HALVES_REPEAT = "_repro_halves_repeat"  # an attribute of such a table: the version at which they did
_TYPES = HALVES | {torch.float32}


@functools.cache
def digest(function: Any) -> str | None:
    """Of a function's statements, whatever its comments and layout."""
    if isinstance(function, torch.nn.Module):  # with the package `kernels`, a function is wrapped in one
        function = inspect.getclosurevars(type(function).forward).nonlocals.get("func")
    if not inspect.isfunction(function):
        return None
    try:
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body[0]
    except (OSError, SyntaxError):
        return None
    statements = definition.body[ast.get_docstring(definition) is not None :]
    return hashlib.sha256("\n".join(map(ast.unparse, statements)).encode()).hexdigest()[:16]


def _fuses(*tensors: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state():
        return False
    dtype, recording = tensors[0].dtype, torch.is_grad_enabled()
    for x in tensors:
        if type(x) is not Tensor or x.dtype is not dtype or (recording and x.requires_grad):
            return False
    return dtype in _TYPES and _operators.are_usable()


def _fused_norm(steps: Function) -> Function:
    @functools.wraps(steps)
    def forward(self: Any, hidden_states: Tensor) -> Any:
        if _fuses(hidden_states) and hidden_states.is_contiguous() and _has_ordered_mean():
            try:
                return self.weight * ops.rms_norm(hidden_states, epsilon=self.variance_epsilon)
            except Error:
                pass  # such as for another device
        return steps(self, hidden_states)

    return forward


def _has_ordered_mean() -> bool:
    """A wrapper such as accelerate's may keep our function after routing ends."""
    return bool(_settings.scopes) and _settings.current().mode == "ordered"


def _is_transformers_own(function: Any) -> bool:
    """With all its decorators. A user's replacement may have taken its name, but not its globals."""
    origin = getattr(function, "__globals__", {}).get("__name__", "")
    inner = getattr(function, "__wrapped__", None)
    return origin.startswith(("transformers.", "torch.")) and (inner is None or _is_transformers_own(inner))


def _marked(table: Tensor) -> Tensor:
    if table.is_inference():  # which counts no versions
        with torch.inference_mode(False):
            table = table.clone()
    vars(table)[_HALVES_REPEAT] = table._version
    return table


def _marking_tables(steps: Function) -> Function:
    @functools.wraps(steps)
    def forward(*args: Any, **kwargs: Any) -> Any:
        tables = steps(*args, **kwargs)
        return tables if torch.compiler.is_compiling() else tuple(map(_marked, tables))

    return forward


def _repeats_its_half(table: Tensor) -> bool:
    """Our kernel reads one half. A caller's own table, or an edited one, may have two that differ."""
    return not table.is_inference() and vars(table).get(_HALVES_REPEAT) == table._version


def _fuses_rotation(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> bool:
    return (
        _fuses(q, k, cos, sin)
        and q.ndim == k.ndim == 4
        and cos.ndim == sin.ndim == 3
        and q.shape[3] == k.shape[3] == cos.shape[2]
        and _repeats_its_half(cos)
        and _repeats_its_half(sin)
    )


def _fused_rotation(steps: Function, is_method: bool) -> Function:
    @functools.wraps(steps)
    def rotate(*args: Any, **kwargs: Any) -> Any:
        tensors = args[1:] if is_method else args
        if len(tensors) == 4 and not kwargs and _fuses_rotation(*tensors):
            q, k, cos, sin = tensors
            pairs = q.shape[3] // 2
            tables = cos.narrow(2, 0, pairs), sin.narrow(2, 0, pairs)
            try:
                return _rotated(q, *tables), _rotated(k, *tables)
            except Error:
                pass  # such as for shapes that only broadcast
        return steps(*args, **kwargs)

    return rotate


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return ops.rope(x, cos=cos, sin=sin, round_each_step=True, heads_first=True)


def install(module: ModuleType, stack: contextlib.ExitStack) -> None:
    names = vars(module)
    for name, kind in names.items():
        if name.endswith("RMSNorm") and digest(forward := vars(kind).get("forward")) == _NORM:
            stack.enter_context(mock.patch.object(kind, "forward", _fused_norm(forward)))
        if name.endswith("RotaryEmbedding") and _is_transformers_own(kind.forward):
            stack.enter_context(mock.patch.object(kind, "forward", _marking_tables(kind.forward)))
    rotation: Any = names.get("apply_rotary_pos_emb")
    if digest(rotation) == _ROTATION and digest(names.get("rotate_half")) == _HALF_TURN:
        # A wrapper must keep its place, since pickles name it.
        is_wrapped = isinstance(rotation, torch.nn.Module)
        owner, name = (type(rotation), "forward") if is_wrapped else (module, "apply_rotary_pos_emb")
        stack.enter_context(mock.patch.object(owner, name, _fused_rotation(getattr(owner, name), is_wrapped)))
