"""Reading the int4 weights that PyTorch has packed for its own kernels.

PyTorch does not document those layouts, and a CPU's follows its instruction set. So each known way of reading
is tried on what PyTorch's own converter makes.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from repro import _abi
from repro._library import Error
from repro._tensors import hidden_from_dynamo
from repro.ops._packed import PackedWeights, pack
from repro.ops._views import refuse

Reader = Callable[[Tensor], Tensor]  # gives the N x K codes, one to a byte


def _nibbles(data: Tensor, dim: int = -1) -> Tensor:
    return torch.stack([data & 15, data >> 4], dim)


def _read_gpu_tiles(weight: Tensor) -> Tensor:
    """A tile has 8 rows, and 4 threads to a row. A thread's word has 4 even columns, 8 apart, then 4 odd."""
    tiles, spans, _, words = weight.shape
    codes = _nibbles(weight.contiguous().view(torch.uint8)).view(tiles, spans, 8, 4, words, 2, 4)
    return codes.permute(0, 2, 1, 4, 6, 3, 5).reshape(tiles * 8, spans * words * 32)


def _read_cpu_blocks(height: int, pairs_halves: bool, weight: Tensor) -> Tensor:
    """A block of rows is stored a column at a time. A byte has two neighbours, or a row of each half."""
    rows, cols = len(weight), weight.shape[1] * 2
    whole, rest = divmod(rows, height)
    blocks = weight[: rows - rest].reshape(whole, cols, height // 2).mT
    last = weight[rows - rest :].reshape(cols, rest // 2).mT
    parts = _nibbles(blocks, 1 if pairs_halves else 2).flatten(0, 2), _nibbles(last, 1).flatten(0, 1)
    return torch.cat(parts) if rest else parts[0]


_CPU_READERS = [
    functools.partial(_read_cpu_blocks, height, halves) for height in (64, 32, 16) for halves in (True, False)
]


@functools.cache
def reader_for(device: str) -> Reader | None:
    """The way of reading that undoes PyTorch's converter for "cpu" or "cuda", if there is one."""
    codes = torch.randint(16, (176, 256), generator=torch.Generator().manual_seed(0), device="cpu").byte()
    if device == "cpu":
        weight = torch._convert_weight_to_int4pack_for_cpu(codes.int(), 1)
        return next((read for read in _CPU_READERS if torch.equal(read(weight), codes)), None)
    pairs = (codes[:, ::2] << 4 | codes[:, 1::2]).cuda()
    converted = (torch._convert_weight_to_int4pack(pairs, tiles).cpu() for tiles in (2, 4, 8))
    return _read_gpu_tiles if all(torch.equal(_read_gpu_tiles(x), codes) for x in converted) else None


def reader_of(weight: Tensor) -> Reader | None:
    if weight.dtype is torch.uint8 and weight.ndim == 2 and len(weight) % 16 == 0:
        return reader_for("cpu")
    if weight.dtype is not torch.int32 or weight.shape[2:] not in ((32, 1), (32, 2), (32, 4)):
        refuse(
            "pack_torch_int4", "expected a weight that PyTorch has packed", (weight.shape, (), weight.dtype)
        )
    # The trial needs a GPU, and waits for it.
    can_try = weight.is_cuda and not torch.cuda.is_current_stream_capturing()
    return reader_for("cuda") if can_try else _read_gpu_tiles


@hidden_from_dynamo
def pack_torch_int4(weight: Tensor, scales_and_zeros: Tensor, *, group_size: int) -> PackedWeights:
    """The arguments of `torch._weight_int4pack_mm`, or of `torch._weight_int4pack_mm_for_cpu`, on any device.

    A weight in the CPU's layout is read as this process's PyTorch would read it.
    """
    read, given = reader_of(weight), scales_and_zeros
    if read is None:
        raise Error(
            f"pack_torch_int4: torch {torch.__version__} packs int4 in a way that repro does not know"
        )
    if given.shape[2:] != (2,):
        refuse(
            "pack_torch_int4", "expected scales and zeros of [groups, N, 2]", (given.shape, (), given.dtype)
        )
    codes, (scales, offsets) = read(weight).view(torch.int8), given.permute(2, 1, 0)
    return pack(
        "pack_torch_int4",
        "int4",
        (codes.shape[0], codes.shape[1]),
        codes=codes,
        code_order=_abi.CODES_ONE_EACH,
        scales=scales,
        group=group_size,
        offsets=offsets,
    )
