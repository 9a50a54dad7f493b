"""Sums and row-parallel layers over `torch.distributed`, whose bits do not depend on the transport.

The process group only moves bytes; repro's kernels add. docs/ranks.md has the guarantees. Every rank of the
group must make the same calls. With `check=True` a call first compares its shapes and options with those of
the other ranks, and raises on all of them if they differ or any rank's arguments are wrong.
"""

import contextlib
import ctypes
import struct
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor

from repro import _library
from repro._contexts import context_for
from repro._library import ARITHMETICS, MODES, Error, library
from repro._views import DTYPES, FLOATS, as_matrix, matrix, vector

__all__ = [
    "RowParallelLinear",
    "all_reduce",
    "check_agreement",
    "dot",
    "k_range",
    "reduce_scatter",
    "row_parallel_linear",
    "sum",
]

_Mode = Literal["ordered", "exact"]
_Arithmetic = Literal["hopper", "ampere", "ieee"] | None
_Group = dist.ProcessGroup | None
_Function = TypeVar("_Function", bound=Callable[..., Any])

_PIECE_BYTES = 32 << 20  # bounds the temporary tensors
_SLICE_UNIT = 8  # elements, so that slices keep 16-byte alignment
_SHARD = struct.Struct("3q")
_PARTIAL = struct.Struct("Q 18q 2d 3q")
_COMBINE = struct.Struct("Q 6q 2q8x 6q 2d q")

# PyTorch has renamed it.
_all_gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)


def _eager(function: _Function) -> _Function:
    """Dynamo cannot follow the C calls."""
    return cast(_Function, torch.compiler.disable(function))


def check_agreement(text: str, group: _Group = None) -> None:
    """Raises `repro.Error` on every rank unless all of them pass the same text."""
    _begin("check_agreement", lambda: text, group, check=True)


@_eager
def all_reduce(tensor: Tensor, mode: _Mode = "ordered", group: _Group = None, *, check: bool = False) -> None:
    """Replaces each element by its sum over the ranks.

    "ordered" adds adjacent ranks, then pairs of pairs, in float32 (float64 for float64). Either mode rounds
    into the tensor's dtype once.
    """
    _begin("all_reduce", lambda: _describe_sum(tensor, mode), group, check)
    ranks = dist.get_world_size(group)
    dense = tensor.detach().contiguous()
    for piece in dense.view(-1).split(_slice_capacity(tensor.dtype, ranks) * ranks) if dense.numel() else ():
        slices = _as_slices(piece, ranks)
        inbox = _exchange(slices, group)
        _combine(inbox, inbox[0], mode)
        _all_gather(_bytes_of(slices), _bytes_of(inbox[0]), group)
        if slices.numel() != piece.numel():
            piece.copy_(slices.view(-1)[: piece.numel()])
    if not tensor.is_contiguous():
        tensor.detach().copy_(dense)


@_eager
def reduce_scatter(
    tensor: Tensor, mode: _Mode = "ordered", group: _Group = None, *, check: bool = False
) -> Tensor:
    """As `all_reduce`, for this rank's slice of a contiguous tensor alone. Returns a flat view of that slice.

    Slices have ceil(numel / ranks) elements; the last ones may be short or empty.
    """

    def describe() -> str:
        if not tensor.is_contiguous():
            raise ValueError(f"the tensor has strides {tensor.stride()}, but must be contiguous")
        return _describe_sum(tensor, mode)

    _begin("reduce_scatter", describe, group, check)
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    flat = tensor.detach().view(-1)
    pitch = -(-len(flat) // ranks)
    capacity = _slice_capacity(tensor.dtype, ranks)
    own = flat[rank * pitch : (rank + 1) * pitch]
    for first in range(0, pitch, capacity):
        end = min(first + capacity, pitch)
        if len(flat) == ranks * pitch:
            slices = flat.view(ranks, pitch)[:, first:end].contiguous()
        else:
            slices = flat.new_zeros(ranks, end - first)
            for peer, row in enumerate(slices):
                held = flat[peer * pitch + first : peer * pitch + end]
                row[: len(held)] = held
        _combine(_exchange(slices, group), own[first:end], mode)
    return own


@_eager
def sum(tensor: Tensor, group: _Group = None, *, dtype: torch.dtype | None = None) -> Tensor:
    """The exact sum of all the ranks' elements, rounded once. It is always checked, and waits for the GPU."""
    return _exact_total("sum", (tensor,), dtype or tensor.dtype, group)


@_eager
def dot(x: Tensor, y: Tensor, group: _Group = None, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `sum`, of the products of x's and y's elements."""
    return _exact_total("dot", (x, y), dtype or x.dtype, group)


def k_range(k: int, dtype: torch.dtype, split_k: int, group: _Group = None) -> slice:
    """The input features, of `k` in all, that this rank holds in a row-parallel layer."""
    _require_float(dtype)
    begin, end, code = ctypes.c_int64(), ctypes.c_int64(), ctypes.c_int64(DTYPES[dtype])
    shard, leaves = _shard(k, group), ctypes.c_int64(split_k)
    _library.check(library.repro_k_range(shard, code, code, leaves, ctypes.byref(begin), ctypes.byref(end)))
    return slice(begin.value, end.value)


@_eager
def row_parallel_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    k: int,
    split_k: int,
    arithmetic: _Arithmetic = None,
    group: _Group = None,
    check: bool = False,
) -> Tensor:
    """A linear layer of `k` input features, of which x and the weight hold this rank's `k_range`.

    Every rank gets the bits that `linear` gives on one device, under `repro.torch.enabled` with the same
    `split_k` and `arithmetic`. Every rank passes the whole bias. The backward pass needs no communication.
    """

    def describe() -> str:
        held = k_range(k, x.dtype, split_k, group)
        if weight.ndim != 2 or {x.shape[-1:], weight.shape[-1:]} != {(held.stop - held.start,)}:
            raise ValueError(
                f"x is {list(x.shape)} and the weight {list(weight.shape)}, but with k={k} and "
                f"split_k={split_k} this rank must hold the features from {held.start} to {held.stop}"
            )
        if bias is not None and bias.shape != weight.shape[:1]:
            raise ValueError(f"the bias is {list(bias.shape)} but the weight is {list(weight.shape)}")
        if arithmetic not in ARITHMETICS:
            raise ValueError(f"arithmetic is {arithmetic!r}, but must be one of {list(ARITHMETICS)}")
        _require_alike(x, weight, x if bias is None else bias)
        chosen = ctypes.c_int64(ARITHMETICS[arithmetic])
        if arithmetic is None:
            context, code = context_for(x.get_device()), ctypes.c_int64(DTYPES[x.dtype])
            _library.check(library.repro_context_default_arithmetic(context, code, ctypes.byref(chosen)))
        name = next(name for name, value in ARITHMETICS.items() if value == chosen.value)
        shape = [*x.shape[:-1], k]
        return f"{shape} {x.dtype} into {len(weight)} features, {name}, {split_k=}, bias={bias is not None}"

    def multiply(rows: Tensor, partial: Tensor) -> None:
        rows, a = as_matrix(rows)
        options = (1.0, 0.0, MODES["ordered"], ARITHMETICS[arithmetic], split_k)
        args = _PARTIAL.pack(_PARTIAL.size, *a, *matrix(weight.T), *matrix(partial), *options)
        _library.check(library.repro_gemm_partial(context_for(x.get_device()), args, _shard(k, group)))

    _begin("row_parallel_linear", describe, group, check)
    result: Tensor = _RowParallel.apply(x, weight, bias, multiply, group)
    return result


class RowParallelLinear(torch.nn.Module):
    """This rank's share of `whole`. It takes the `features` of the input, and gives the whole output."""

    def __init__(
        self, whole: torch.nn.Linear, split_k: int, group: _Group = None, *, arithmetic: _Arithmetic = None
    ) -> None:
        super().__init__()
        self.k, self.split_k, self.group, self.arithmetic = whole.in_features, split_k, group, arithmetic
        self.features = k_range(self.k, whole.weight.dtype, split_k, group)
        share = whole.weight.detach()[:, self.features].clone(memory_format=torch.contiguous_format)
        self.weight = torch.nn.Parameter(share, whole.weight.requires_grad)
        self.bias = whole.bias

    def forward(self, x: Tensor) -> Tensor:
        return row_parallel_linear(
            x,
            self.weight,
            self.bias,
            k=self.k,
            split_k=self.split_k,
            arithmetic=self.arithmetic,
            group=self.group,
        )


class _RowParallel(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        multiply: Callable[[Tensor, Tensor], None],
        group: _Group,
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        rank, ranks, width = dist.get_rank(group), dist.get_world_size(group), len(weight)
        sums_dtype = torch.promote_types(x.dtype, torch.float32)
        result = x.new_empty(*x.shape[:-1], width)
        if not result.numel():
            return result
        height = max(_slice_capacity(sums_dtype, ranks) * ranks // width, 1)
        for rows, band in zip(_as_rows(x).split(height), _as_rows(result).split(height), strict=True):
            length = _slice_length(band.numel(), ranks)
            partial = x.new_empty(ranks, length, dtype=sums_dtype)
            multiply(rows, partial.view(-1)[: band.numel()].view(band.shape))
            # A slice need not start a row. With beta = 1, a bias that is already in c gives the same bits.
            if bias is not None:
                band.copy_(bias)
            slices = _as_slices(band.view(-1), ranks)
            own = slices[rank].clone()
            _combine(_exchange(partial, group), own, "ordered", beta=0.0 if bias is None else 1.0)
            _all_gather(_bytes_of(slices), _bytes_of(own), group)
            if slices.numel() != band.numel():
                band.view(-1).copy_(slices.view(-1)[: band.numel()])
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        rows = _as_rows(gradient)
        return (
            gradient @ weight if ctx.needs_input_grad[0] else None,
            rows.T @ _as_rows(x) if ctx.needs_input_grad[1] else None,
            rows.sum(0) if ctx.needs_input_grad[2] else None,
            None,
            None,
        )


def _begin(operation: str, describe: Callable[[], str], group: _Group, check: bool) -> None:
    """`describe` raises for whatever is wrong on this rank alone."""
    if dist.get_rank(group) < 0:
        raise ValueError(f"{operation}: this process is not in the group")
    if check:
        _agree(operation, lambda: (describe(), b""), group)
    else:
        describe()


def _agree(operation: str, prepare: Callable[[], tuple[str, bytes]], group: _Group) -> list[bytes]:
    """`prepare` returns what must be the same on all ranks, and what they are to learn from each other."""
    records: list[Any] = [None] * dist.get_world_size(group)
    try:
        description, message = prepare()
    except Exception as failure:
        dist.all_gather_object(records, (str(failure), None), group)
        raise
    dist.all_gather_object(records, (f"{operation} of {description}", message), group)
    for rank, (text, message) in enumerate(records):
        if message is None:
            raise Error(f"repro: {operation}: rank {rank} failed: {text}")
    for rank, (text, _) in enumerate(records):
        if text != records[0][0]:
            raise Error(
                f"repro: the ranks disagree: rank 0 has {records[0][0]!r} but rank {rank} has {text!r}"
            )
    return [message for _, message in records]


def _require_float(dtype: torch.dtype) -> None:
    if dtype not in FLOATS:
        raise TypeError(f"the dtype is {dtype}, but must be float16, bfloat16, float32 or float64")


def _require_alike(first: Tensor, *others: Tensor) -> None:
    _require_float(first.dtype)
    if not (first.is_cpu or first.is_cuda):
        raise ValueError(f"the tensor is on {first.device}, but must be on the CPU or a CUDA device")
    for other in others:
        if (other.dtype, other.device) != (first.dtype, first.device):
            raise ValueError(
                f"{first.dtype} on {first.device} does not go with {other.dtype} on {other.device}"
            )


def _describe_sum(tensor: Tensor, mode: str) -> str:
    _require_alike(tensor)
    if mode not in MODES:
        raise ValueError(f"mode is {mode!r}, but must be one of {list(MODES)}")
    return f"{list(tensor.shape)} {tensor.dtype}, {mode}"


def _shard(k: int, group: _Group) -> bytes:
    return _SHARD.pack(k, dist.get_rank(group), dist.get_world_size(group))


def _as_rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(tensor.shape[:-1].numel(), tensor.shape[-1])


def _bytes_of(tensor: Tensor) -> Tensor:
    return tensor.view(-1).view(torch.uint8)


def _slice_capacity(dtype: torch.dtype, ranks: int) -> int:
    return _slice_length(_PIECE_BYTES // dtype.itemsize, ranks)


def _slice_length(elements: int, ranks: int) -> int:
    return -(-elements // (ranks * _SLICE_UNIT)) * _SLICE_UNIT


def _as_slices(flat: Tensor, ranks: int) -> Tensor:
    """A row for each rank: a view, or a copy if it needs padding."""
    padding = _slice_length(len(flat), ranks) * ranks - len(flat)
    return (torch.nn.functional.pad(flat, (0, padding)) if padding else flat).view(ranks, -1)


def _exchange(slices: Tensor, group: _Group) -> Tensor:
    """Sends row r to rank r. Row r of the result came from rank r."""
    inbox = torch.empty_like(slices)
    dist.all_to_all_single(_bytes_of(inbox), _bytes_of(slices), group=group)
    return inbox


def _combine(inbox: Tensor, out: Tensor, mode: str, beta: float = 0.0) -> None:
    """Adds up the first `len(out)` columns."""
    first = (inbox.data_ptr(), DTYPES[inbox.dtype], 1, len(out), 0, 1)
    c = (out.data_ptr(), DTYPES[out.dtype], 1, len(out), 0, 1)
    args = _COMBINE.pack(_COMBINE.size, *first, *inbox.shape, *c, 1.0, beta, MODES[mode])
    _library.check(library.repro_combine_partials(context_for(out.get_device()), args))


@contextlib.contextmanager
def _accumulator() -> Iterator[ctypes.c_void_p]:
    handle = ctypes.c_void_p()
    _library.check(library.repro_accumulator_create(ctypes.byref(handle)))
    try:
        yield handle
    finally:
        library.repro_accumulator_destroy(handle)


def _saved_sum(factors: tuple[Tensor, ...]) -> bytes:
    _require_alike(*factors)
    if factors[0].shape != factors[-1].shape:
        raise ValueError(f"x is {list(factors[0].shape)} but y is {list(factors[-1].shape)}")
    flat = [factor.detach().reshape(-1) for factor in factors]
    add = library.repro_accumulator_add_vector if len(flat) == 1 else library.repro_accumulator_add_products
    with _accumulator() as total:
        views = [struct.pack("4q", *vector(factor)) for factor in flat]
        _library.check(add(total, context_for(flat[0].get_device()), *views))
        size = ctypes.c_uint64()
        _library.check(library.repro_accumulator_save(total, None, size, ctypes.byref(size)))
        saved = ctypes.create_string_buffer(size.value)
        _library.check(library.repro_accumulator_save(total, saved, size, ctypes.byref(size)))
    return saved.raw


def _exact_total(operation: str, factors: tuple[Tensor, ...], dtype: torch.dtype, group: _Group) -> Tensor:
    def prepare() -> tuple[str, bytes]:
        _require_float(dtype)
        return f"shards into {dtype}", _saved_sum(factors)

    _begin(operation, str, group, check=False)
    with _accumulator() as total, _accumulator() as part:
        for saved in _agree(operation, prepare, group):
            _library.check(library.repro_accumulator_load(part, saved, ctypes.c_uint64(len(saved))))
            _library.check(library.repro_accumulator_merge(total, part))
        result = torch.empty((), dtype=dtype, device="cpu")
        address, code = ctypes.c_void_p(result.data_ptr()), ctypes.c_int64(DTYPES[dtype])
        _library.check(library.repro_accumulator_round(total, address, code))
    return result.to(factors[0].device)
