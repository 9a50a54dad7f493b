"""einsum, tensordot and chains of matrices, as steps that the equation and the ranks alone decide.

PyTorch's own pick the order of a chain, and between mm, dot and a plain multiplication, by the sizes.
"""

import collections
import functools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from repro._tensors import FLOATS, wrap_dim
from repro.torch._report import NotOurs

Labels = tuple[int, ...]
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Operand(NamedTuple):
    tensor: Tensor
    labels: Labels  # of its dimensions, ascending

    def arranged(self, *groups: Sequence[int]) -> Tensor:
        """With one dimension for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        return self.tensor.permute(order).reshape([math.prod(self.sizes(group)) for group in groups])

    def sizes(self, labels: Sequence[int]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def summed_but_for(self, kept: set[int]) -> "_Operand":
        dims = [dim for dim, label in enumerate(self.labels) if label not in kept]
        left = tuple(label for label in self.labels if label in kept)
        return _Operand(self.tensor.sum(dims, dtype=self.tensor.dtype), left) if dims else self


def _ascending(tensor: Tensor, labels: Sequence[int]) -> _Operand:
    order = sorted(range(len(labels)), key=labels.__getitem__)
    return _Operand(tensor.permute(order), tuple(sorted(labels)))


def _term(text: str, ellipsis_dims: int) -> list[int]:
    """A letter is its code, and the dimensions of an ellipsis count back from -1."""
    match = _TERM.fullmatch(text)
    if match is None or ellipsis_dims < 0:
        raise NotOurs
    return [*map(ord, match[1]), *range(-ellipsis_dims if match[2] else 0, 0), *map(ord, match[3])]


@functools.lru_cache(maxsize=4096)
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[list[Labels], int]:
    """Each operand's labels, and the result's rank. Labels count through the result's dimensions first.

    An equation that is wrong is left to PyTorch, which names the fault.
    """
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(ranks):
        raise NotOurs
    terms = [_term(text, rank - len(text.replace(".", ""))) for text, rank in zip(texts, ranks, strict=True)]
    counts = collections.Counter(label for term in terms for label in term)
    if arrow:
        output = _term(right, sum(label < 0 for label in counts))
    else:
        output = sorted(label for label, count in counts.items() if label < 0 or count == 1)
    if tuple(map(len, terms)) != ranks or len(counts.keys() & output) != len(output):
        raise NotOurs
    order = output + sorted(counts.keys() - output)
    return [tuple(map(order.index, term)) for term in terms], len(output)


def _is_one(size: int) -> bool:
    return isinstance(size, int) and size == 1  # a symbolic size is never 1


def _operands(tensors: Sequence[Tensor], terms: Sequence[Labels]) -> list[_Operand]:
    """Without the dimensions that repeat a label, or that are broadcast."""
    sizes: dict[int, int] = {}
    for tensor, term in zip(tensors, terms, strict=True):
        for label, size in zip(term, tensor.shape, strict=True):
            if not _is_one(size) and sizes.setdefault(label, size) != size:
                raise NotOurs
    operands = []
    for tensor, term in zip(tensors, terms, strict=True):
        labels = list(term)
        for label in term:
            dims = [dim for dim, other in enumerate(labels) if other == label][:2]
            if len(dims) == 2:
                if tensor.shape[dims[0]] != tensor.shape[dims[1]]:
                    raise NotOurs
                tensor = tensor.diagonal(0, *dims)
                labels = [*(other for dim, other in enumerate(labels) if dim not in dims), label]
        for dim in reversed(range(len(labels))):
            if _is_one(tensor.shape[dim]) and labels[dim] in sizes:
                tensor = tensor.squeeze(dim)
                del labels[dim]
        operands.append(_ascending(tensor, labels))
    return operands


def _contract(a: _Operand, b: _Operand, kept: set[int]) -> _Operand:
    a, b = a.summed_but_for({*kept, *b.labels}), b.summed_but_for({*kept, *a.labels})
    inner = [label for label in a.labels if label not in kept]
    if not inner:
        labels = tuple(sorted({*a.labels, *b.labels}))
        x, y = (t[tuple(slice(None) if label in own else None for label in labels)] for t, own in (a, b))
        return _Operand(x * y, labels)
    batch = [label for label in a.labels if label in b.labels and label in kept]
    rows = [label for label in a.labels if label not in b.labels]
    cols = [label for label in b.labels if label not in a.labels]
    if rows and cols and cols[-1] < rows[0]:
        a, b, rows, cols = b, a, cols, rows  # the same bits, in the result's own order
    product = torch.bmm(a.arranged(batch, rows, inner), b.arranged(batch, inner, cols))
    return _ascending(product.view(a.sizes(batch + rows) + b.sizes(cols)), batch + rows + cols)


def _require_floats(tensors: Sequence[Tensor]) -> None:
    if not any(tensor.dtype in FLOATS for tensor in tensors):
        raise NotOurs


def einsum(equation: str, tensors: Sequence[Tensor], *, path: Any = None) -> Tensor:
    """From left to right, but an operand waits while it shares no label with the product so far.

    opt_einsum's `path` follows the sizes, so it is not taken.
    """
    _require_floats(tensors)
    if len(tensors) < 2:
        raise NotOurs
    terms, rank = _parse(equation, tuple(tensor.ndim for tensor in tensors))
    result, *waiting = _operands(tensors, terms)
    seen, *unseen = map(set, terms)
    while waiting:
        turn = next((index for index, labels in enumerate(unseen) if not labels or labels & seen), 0)
        seen |= unseen.pop(turn)
        operand = waiting.pop(turn)
        result = _contract(result, operand, set(range(rank)).union(*(other.labels for other in waiting)))
    return result.tensor


def tensordot(a: Tensor, b: Tensor, dims_a: Sequence[int], dims_b: Sequence[int]) -> Tensor:
    """`dot` if no dimension is left, and otherwise `mm`."""
    _require_floats((a, b))
    if len(dims_a) != len(dims_b) or (dims_a and not (a.ndim and b.ndim)):
        raise NotOurs
    dims_a, dims_b = [wrap_dim(dim, a.ndim) for dim in dims_a], [wrap_dim(dim, b.ndim) for dim in dims_b]
    if len({*dims_a}) + len({*dims_b}) != 2 * len(dims_a):
        raise NotOurs
    for of_a, of_b in zip(dims_a, dims_b, strict=True):
        if a.shape[of_a] == b.shape[of_b]:
            continue
        if 1 not in (a.shape[of_a], b.shape[of_b]):
            raise NotOurs
        a, b = (a.sum(of_a, True), b) if b.shape[of_b] == 1 else (a, b.sum(of_b, True))  # broadcast
    x, y = _Operand(a, tuple(range(a.ndim))), _Operand(b, tuple(range(b.ndim)))
    rows, cols = (
        [dim for dim in x.labels if dim not in dims_a],
        [dim for dim in y.labels if dim not in dims_b],
    )
    if not rows and not cols:
        return torch.dot(x.arranged(dims_a), y.arranged(dims_b))
    return torch.mm(x.arranged(rows, dims_a), y.arranged(dims_b, cols)).view(x.sizes(rows) + y.sizes(cols))


def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """From left to right. The first and the last may be vectors."""
    _require_floats(tensors)
    first, last = tensors[0], tensors[-1]
    if len(tensors) < 3 or {first.ndim, last.ndim} - {1, 2} or any(x.ndim != 2 for x in tensors[1:-1]):
        raise NotOurs
    chain = (
        first[None] if first.ndim == 1 else first,
        *tensors[1:-1],
        last[:, None] if last.ndim == 1 else last,
    )
    return functools.reduce(torch.mm, chain).view((*first.shape[:-1], *last.shape[1:]))


def chain_matmul(matrices: Sequence[Tensor]) -> Tensor:
    if any(matrix.ndim != 2 for matrix in matrices):
        raise NotOurs
    return multi_dot(matrices)
