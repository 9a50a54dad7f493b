"""Quantised weights in the order that the kernels read: making them, and decoding them."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from repro import _abi
from repro._library import Error, check, library
from repro._tensors import aligned, hidden_from_dynamo
from repro.ops import _views
from repro.ops._call import Plan, function_of, prepared, run
from repro.ops._views import Layout, output, refuse

FORMATS = {
    name.removeprefix("WEIGHTS_").lower(): code
    for name, code in vars(_abi).items()
    if name.startswith("WEIGHTS_")
}
_LAYOUT_FIELDS = ("format", "rows", "cols", "group", "scale_type", "extra")
_STORED_FIELDS = ("codes", "scales", "zero_points", "offsets", "row_scales")


class PackedWeights(NamedTuple):
    """A quantised N x K matrix, or one for each expert, as a `pack_` function makes it.

    A custom op can take the two fields as a `Tensor` and a `list[int]`, and put them together again. A later
    release may pack otherwise, so store the checkpoint and not these.
    """

    data: Tensor  # uint8: a vector, or a row for each expert
    layout: Sequence[int]  # of one matrix

    @property
    def format(self) -> str:
        """Such as "int4" or "q4_k"."""
        return next(name for name, code in FORMATS.items() if code == self.layout[0])

    @property
    def shape(self) -> tuple[int, ...]:
        """(N, K), or (experts, N, K)."""
        return (*self.data.shape[:-1], *self.layout[1:3])

    def to(self, device: torch.device | str) -> "PackedWeights":
        """The same weights on another device."""
        return PackedWeights(self.data.to(device=device), self.layout)


def packed_view(name: str, data: Layout, layout: Sequence[int]) -> _abi.PackedWeights:
    shape, strides, dtype = data
    is_dense = all(
        size < 2 or a == b for size, a, b in zip(shape, strides, _views.dense(shape, dtype)[1], strict=True)
    )
    if dtype is not torch.uint8 or len(shape) not in (1, 2) or not (is_dense or 0 in shape):
        refuse(name, "expected packed weights to be a contiguous vector or matrix of uint8", data)
    if len(layout) != len(_LAYOUT_FIELDS):
        raise Error(f"{name}: {list(layout)} is no layout of packed weights")
    count = shape[0] if len(shape) == 2 else 1
    fields = dict(zip(_LAYOUT_FIELDS, layout, strict=True))
    return _abi.PackedWeights(_views.ADDRESS, count * shape[-1], _abi.WeightLayout(count=count, **fields))


@functools.lru_cache(maxsize=1024)
def _pack_arguments(fields: Any, *stored: Layout | None) -> tuple[_abi.PackWeightsArgs, tuple[int, ...]]:
    """The arguments, and the layout that they will make."""
    args = _abi.PackWeightsArgs(ctypes.sizeof(_abi.PackWeightsArgs), out=_views.ADDRESS, **dict(fields))
    for field, x in zip(_STORED_FIELDS, stored, strict=True):
        if x is not None:
            setattr(
                args, field, _abi.Rows(_views.matrix(x), *((x[0][0], x[1][0]) if len(x[0]) == 3 else (1, 0)))
            )
    layout, size = _abi.WeightLayout(), ctypes.c_uint64()
    check(library.repro_layout_of(ctypes.byref(args), ctypes.byref(layout)))
    check(library.repro_packed_size(ctypes.byref(layout), ctypes.byref(size)))
    args.out_bytes = size.value
    return args, tuple(getattr(layout, field) for field in _LAYOUT_FIELDS)


def _plan_pack(name: str, fields: Any, *layouts: Any) -> Plan:
    args, _ = _pack_arguments(fields, *layouts[:-1])
    out = _views.dense((*layouts[0][0][:-2], args.out_bytes // args.codes.count), torch.uint8)
    return prepared(function_of("pack_weights"), args, out)


def pack(name: str, format: str, shape: tuple[int, int], **given: Any) -> PackedWeights:
    """`given` are fields of repro_pack_weights_args. Its tensors are all matrices, or all batches."""
    tensors = [given.pop(field, None) for field in _STORED_FIELDS]
    tensors = [x if x is None else aligned(x.detach()) for x in tensors]
    fields = (("format", FORMATS[format]), ("rows", shape[0]), ("cols", shape[1]), *given.items())
    _, layout = _pack_arguments(
        fields, *(x if x is None else (x.shape, x.stride(), x.dtype) for x in tensors)
    )
    return PackedWeights(run(name, _plan_pack, fields, len(tensors), [*tensors, None]), layout)


def plan_decode(name: str, options: Any, data: Layout, out: Layout | None, indices: Layout | None) -> Plan:
    layout, zero_outside, dtype = options
    weights = packed_view(name, data, layout)
    index_view = _views.indices(name, indices) if indices else _abi.Vector()
    if index_view is None:
        return {2: Tensor.contiguous}
    leading = indices[0] if indices else (*data[0][:-1], weights.layout.rows)
    out = output(name, (*leading, weights.layout.cols), out, dtype, torch.float32)
    rows = _views.folded(out) or refuse(name, "expected an out whose rows are evenly spaced", out)
    args = _abi.DecodeWeightsArgs(0, weights, rows, index_view, bool(zero_outside))
    return prepared(function_of("decode_weights"), args, out)


@hidden_from_dynamo
def decode_weights(
    weights: PackedWeights, *, out: Tensor | None = None, out_dtype: torch.dtype | None = None
) -> Tensor:
    """Every weight's value, in float32 unless float16 or bfloat16 is asked for."""
    options = (tuple(weights.layout), False, out_dtype)
    return run("decode_weights", plan_decode, options, 1, [weights.data, out, None])
