"""Makes a call that is wrong on one rank fail on all of them."""

from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from repro._library import Error
from repro.distributed._arguments import Group


def check_agreement(text: str, group: Group = None) -> None:
    """Raises `repro.Error` on every rank unless all of them pass the same text."""
    begin("check_agreement", lambda: text, group, check=True)


def begin(operation: str, describe: Callable[[], str], group: Group, check: bool) -> None:
    """`describe` raises for whatever is wrong on this rank alone."""
    if check:
        agree(operation, lambda: (describe(), b""), group)
    else:
        _require_usable(operation, group)
        describe()


def agree(operation: str, prepare: Callable[[], tuple[str, bytes]], group: Group) -> list[bytes]:
    """`prepare` returns what must be the same on all ranks, and what they are to learn from each other."""
    _require_usable(operation, group)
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


def _require_usable(operation: str, group: Group) -> None:
    if dist.get_rank(group) < 0:
        raise ValueError(f"{operation}: this process is not in the group")
    # PyTorch holds messages back there, so we would add data that had not arrived.
    if (group or dist.group.WORLD) in dist.distributed_c10d._world.pg_coalesce_state:
        raise Error(f"repro: {operation}: it cannot run inside _coalescing_manager; call it before or after")
