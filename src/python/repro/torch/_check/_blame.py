"""Finds the first step at which two runs part.

The other run's tensors also hold other prompts or padding, or hold one token at a time, and a model may fold,
transpose or sort them. So a step *agrees* if each slice of its result, along the one dimension whose size
differs, is found anywhere among the other run's results at the same site.

Some steps differ harmlessly, such as scores that a mask will hide. So the search goes backwards from the
output, through the steps that each one read, and stops at any that agrees.
"""

import collections
import enum
import functools
from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from repro.torch._check._trace import Step, Trace

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Culprit(NamedTuple):
    step: Step
    skipped: Step | None  # leads to it, and is not taken by the other run
    values: tuple[Tensor, Tensor]


class _Verdict(enum.Enum):
    AGREES = enum.auto()
    SKIPPED = enum.auto()
    UNKNOWN = enum.auto()


def bits(x: Tensor) -> Tensor:
    x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
    return x.view(_INTEGERS[x.element_size()])


def _digests(slices: Tensor) -> Tensor:
    rows = bits(slices).reshape(len(slices), -1).long()
    generator = torch.Generator().manual_seed(0)
    factors = torch.randint(1 << 62, rows.shape[1:], generator=generator, device="cpu") * 2 + 1
    return (rows * factors).sum(1)


def _compare(result: Tensor, others: list[Tensor]) -> _Verdict | tuple[Tensor, Tensor]:
    """If they differ: the first slice that is not found, and the other run's nearest."""
    if not result.numel() or any((x.ndim, x.dtype) != (result.ndim, result.dtype) for x in others):
        return _Verdict.UNKNOWN
    dims = {dim for x in others for dim in range(x.ndim) if x.shape[dim] != result.shape[dim]}
    if len(dims) > 1:
        return _Verdict.UNKNOWN
    own, *theirs = (x.movedim(min(dims), 0) if dims else x[None] for x in (result, *others))
    pool = torch.cat(theirs)
    if not len(pool):
        return _Verdict.UNKNOWN
    missing = own[~torch.isin(_digests(own), _digests(pool))]
    if not len(missing):
        return _Verdict.AGREES
    distances = (pool.double() - missing[0].double()).nan_to_num().abs().reshape(len(pool), -1).amax(1)
    return missing[0], pool[distances.argmin()]


def _reached(last: list[Step], agrees: Callable[[Step], bool]) -> list[Step]:
    """The steps from which a difference can have come to these, in their order."""
    reached, waiting = set(), list(last)
    while waiting:
        step = waiting.pop()
        if step not in reached and not agrees(step):
            reached.add(step)
            waiting += step.sources
    return sorted(reached, key=lambda step: step.order)


def first_culprit(last: list[Step], other: Trace) -> Culprit | None:
    """`last` wrote the output that differs."""
    results: dict[Hashable, list[Tensor]] = collections.defaultdict(list)
    for step in other.steps:
        if step.result is not None:
            results[step.site].append(step.result)
    # Decoding begins with a prefill, which takes the steps that the later calls may not.
    taken = {step.site for step in other.steps if step.call == other.calls}

    @functools.cache
    def verdict(step: Step) -> _Verdict | tuple[Tensor, Tensor]:
        if step.site not in taken:
            return _Verdict.SKIPPED
        if step.result is None or not results[step.site]:
            return _Verdict.UNKNOWN
        return _compare(step.result, results[step.site])

    def agrees(step: Step) -> bool:
        return verdict(step) is _Verdict.AGREES

    for step in _reached(last, agrees):
        if isinstance(values := verdict(step), tuple):
            skipped = (x for x in _reached([step], agrees) if x.computes and verdict(x) is _Verdict.SKIPPED)
            return Culprit(step, next(skipped, None), values)
    return None
