"""Modules that hold this rank's share of a checkpoint's tensors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from repro._library import Error
from repro._tensors import FLOATS
from repro.vllm._formats import Format, Stored

_TYPES = {
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E8M0": torch.float8_e8m0fnu,
    "I32": torch.int32,
    "U8": torch.uint8,
}
_Index = tuple[int | slice, ...]


class Place(NamedTuple):
    """Where a tensor of the checkpoint goes."""

    name: str
    parameter: str
    shape: tuple[int, ...]  # of the whole tensor
    source: _Index
    destination: _Index
    stored: Stored | None = None
    outputs: int = 0


def _load(param: Tensor, loaded_weight: Tensor, place: Place) -> None:
    tensor = place.stored.by_rows(loaded_weight, place.outputs) if place.stored else loaded_weight
    # Plain weights are converted, as `dtype` asks, but codes and scales must keep their values.
    converts = place.parameter in ("weight", "bias") and {tensor.dtype, param.dtype} <= FLOATS
    if tensor.shape != place.shape or not (converts or tensor.dtype is param.dtype):
        raise Error(
            f"repro: {place.name} is {list(loaded_weight.shape)} of {loaded_weight.dtype}, "
            "which does not fit the model's configuration"
        )
    destination = param.data[place.destination]
    destination.copy_(tensor[place.source].expand_as(destination))  # vLLM counts the elements of both


class Held(nn.Module):
    """Its parameters have the `weight_loader` through which vLLM also updates them while it serves."""

    def __init__(self) -> None:
        super().__init__()
        self.places: list[Place] = []

    def hold(self, name: str, shape: Sequence[int], dtype: torch.dtype) -> None:
        parameter = nn.Parameter(torch.zeros(shape, dtype=dtype), requires_grad=False)
        vars(parameter)["weight_loader"] = _load
        self.register_parameter(name, parameter)


class NormWeight(Held):
    """A row for each head, from the norms that `heads` names and counts."""

    weight: Tensor

    def __init__(self, heads: Mapping[str, int], width: int, dtype: torch.dtype) -> None:
        super().__init__()
        first = 0
        for name, count in heads.items():
            self.places.append(
                Place(f"{name}.weight", "weight", (width,), (), (slice(first, first + count),))
            )
            first += count
        self.hold("weight", (first, width), dtype)


class Checkpoint(NamedTuple):
    dtype: torch.dtype
    format: Format | None
    header: Mapping[str, Any]  # of the safetensors files, if there is a format


class Share(NamedTuple):
    """The outputs of one matrix that this rank holds. For experts, the name has {} for the number."""

    name: str
    outputs: int  # of the whole
    rows: range


class Matrices(Held):
    """Several matrices of the same inputs, stacked so that one product serves them all."""

    weight: Tensor
    bias: Tensor | None

    def __init__(
        self,
        checkpoint: Checkpoint,
        shares: Sequence[Share],
        inputs: int,
        *,
        cols: range | None = None,
        experts: int = 0,
        has_bias: bool = False,
    ) -> None:
        super().__init__()
        self.shares, self.inputs, self.cols, self.experts = shares, inputs, cols or range(inputs), experts
        self.layout: list[int] = []
        self.dtype, self.format = checkpoint.dtype, checkpoint.format
        first = shares[0].name.format(0)
        if self.format is None or f"{first}.{self.format.scales}" not in checkpoint.header:
            self.format = None
            self._stack("weight", Stored(), self.dtype)
        else:
            for name, stored in self.format.tensors.items():
                dtype = _TYPES.get(checkpoint.header.get(f"{first}.{name}", {}).get("dtype"))
                if dtype is None:
                    raise Error(f"repro: the checkpoint's {first}.{name} is missing, or of an unknown type")
                self._stack(name, stored, dtype)
        if has_bias:
            self._stack_biases()
        else:
            self.bias = None

    def _stack(self, parameter: str, stored: Stored, dtype: torch.dtype) -> None:
        name = f"{self.shares[0].name}.{parameter}"
        cols = _elements(name, self.cols, stored.cols, self.inputs) if stored.cols else slice(0, 1)
        height = 0
        for share in self.shares:
            rows = _elements(name, share.rows, stored.rows, share.outputs)
            shape = stored.shape(share.outputs, self.inputs)
            # The last rank's share of a vocabulary may be short.
            destination = slice(height, height + len(range(shape[0])[rows]))
            for expert in range(self.experts or 1):
                index = (expert, destination) if self.experts else (destination,)
                whole = f"{share.name.format(expert)}.{parameter}"
                self.places.append(Place(whole, parameter, shape, (rows, cols), index, stored, share.outputs))
            height += rows.stop - rows.start
        self.hold(parameter, [*filter(None, [self.experts]), height, cols.stop - cols.start], dtype)

    def _stack_biases(self) -> None:
        height = 0
        for name, outputs, rows in self.shares:
            source, destination = slice(rows.start, rows.stop), slice(height, height + len(rows))
            self.places.append(Place(f"{name}.bias", "bias", (outputs,), (source,), (destination,)))
            height += len(rows)
        self.hold("bias", (height,), self.dtype)

    def pack(self) -> None:
        """Replaces a quantised checkpoint's tensors by the packed `weight`."""
        assert self.format is not None
        packed = self.format.pack(*(getattr(self, name).data for name in self.format.tensors))
        for name in self.format.tensors:
            delattr(self, name)
        self.weight, self.layout = nn.Parameter(packed.data, requires_grad=False), list(packed.layout)


def _elements(name: str, held: range, unit: int, whole: int) -> slice:
    if held.start % unit or (held.stop % unit and held.stop < whole):
        raise Error(
            f"repro: tensor_parallel_size cuts {name} into shares of {len(held)}, "
            f"but the checkpoint keeps each {unit} together"
        )
    return slice(held.start // unit, -(-held.stop // unit))


class TiedHead:
    """A tied model drops any head that it is given, so that must repeat the embeddings.

    The two may come in either order and in different calls. Only the sums of their rows' bits are kept.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._embeddings: list[int] | None = None
        self._head: list[int] | None = None
        self._awaits_head = False

    def _sums(self, matrix: Tensor) -> list[int]:
        parts = (x.to(self._dtype).contiguous().view(torch.int16) for x in matrix.detach().split(1024))
        return [total for x in parts for total in x.sum(1).tolist()]

    def note_embeddings(self, embeddings: Tensor) -> None:
        self._embeddings, self._awaits_head = self._sums(embeddings), True
        if self._head is not None:
            self.end_update()

    def note_head(self, head: Tensor) -> None:
        self._head = self._sums(head)
        if self._awaits_head:
            self.end_update()

    def end_update(self) -> None:
        head, self._head, self._awaits_head = self._head, None, False
        if head is not None and head != self._embeddings:
            raise Error(
                "repro: lm_head.weight differs from the embeddings, but the model ties the two. "
                "Set tie_word_embeddings to false"
            )
