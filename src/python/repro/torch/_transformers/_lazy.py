"""Masks whose elements, one for every score, are computed only if something reads them."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from repro._library import Alignment
from repro.torch._kernels._fused_attention import visible

_aten = torch.ops.aten
_COPIES = (_aten.detach.default, _aten.clone.default, _aten._to_copy.default)


class Rules(NamedTuple):
    """Which keys a query sees, as fields of a `Problem`. The starts count the tokens of the whole batch."""

    mask: Tensor | None = None
    query_starts: Tensor | None = None
    key_starts: Tensor | None = None
    key_lengths: Tensor | None = None
    dropped_keys: Tensor | None = None
    causal: bool = False
    alignment: Alignment = "last"
    window: int = 0
    has_gaps: bool = False

    def to(self, device: torch.device) -> "Rules":
        return Rules._make(x.to(device) if isinstance(x, Tensor) else x for x in self)

    def without_starts(self, batch: int, tokens: int) -> "Rules":
        """The same by a mask, for queries and keys that are packed alike."""
        if self.query_starts is None:
            return self
        places = torch.arange(batch * tokens, device=self.query_starts.device)
        sequence = torch.bucketize(places, self.query_starts, right=True).view(batch, 1, tokens, 1)
        return self._replace(mask=sequence == sequence.mT, query_starts=None, key_starts=None)


class LazyMask(Tensor):
    """One of transformers' masks. Our attention reads its rules, and anything else gets its elements.

    Once a view of it is taken, or it is written to, only its elements count.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    # torch.compile takes it apart into attributes that are tensors, and needs at least one.
    _TENSORS = ("like", "shared", *Rules._fields[:5])
    like: Tensor
    shared: Tensor | None
    _numbers: tuple[Any, ...]

    @staticmethod
    def __new__(
        cls: Any, shape: Sequence[int], like: Tensor, rules: Rules, shared: Tensor | None = None
    ) -> Any:
        """`like` has no elements, but gives the type and the device."""
        mask = Tensor._make_wrapper_subclass(cls, shape, dtype=like.dtype, device=like.device)
        vars(mask).update(zip(cls._TENSORS, (like, shared, *rules), strict=False), _numbers=rules[5:])
        return mask

    @property
    def rules(self) -> Rules:
        return Rules._make((*(getattr(self, name) for name in Rules._fields[:5]), *self._numbers))

    @functools.cached_property
    def _built(self) -> Tensor:
        seen = visible(self.rules.without_starts(self.shape[0], self.shape[2]), self.shape, self.device)
        if self.dtype is not torch.bool:
            seen = torch.where(seen, self.like.new_zeros(()), torch.finfo(self.dtype).min)
        return seen.expand(self.shape).contiguous()

    def elements(self) -> Tensor:
        return self._built if self.shared is None else self.shared

    def __repr__(self) -> str:  # type: ignore[override]
        return f"LazyMask({list(self.shape)}, {self.dtype}, {self.rules})"

    def tolist(self) -> list[Any]:
        return self.elements().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.elements().numpy(force=force)

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return [name for name in self._TENSORS if getattr(self, name) is not None], self._numbers

    @staticmethod
    def __tensor_unflatten__(tensors: Any, numbers: Any, shape: Sequence[int], _: Any) -> Any:
        like, shared, *fields = map(tensors.get, LazyMask._TENSORS)
        return LazyMask(shape, like, Rules._make((*fields, *numbers)), shared)

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if operator.overloadpacket is _aten.to:
            return operator.decompose(*args, **kwargs)
        if operator in _COPIES and args[0].shared is None:
            like = operator(args[0].like, **kwargs)
            if like.dtype is args[0].dtype:
                return LazyMask(args[0].shape, like, args[0].rules.to(like.device))
        for argument, x in zip(operator._schema.arguments, args, strict=False):
            if isinstance(x, LazyMask) and argument.alias_info is not None:
                x.shared = x.elements()
        args, kwargs = tree_map_only(LazyMask, LazyMask.elements, (args, kwargs))
        return operator(*args, **kwargs)
