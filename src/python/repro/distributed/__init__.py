"""Sums and row-parallel layers over `torch.distributed`, whose bits do not depend on the transport.

The process group only moves bytes; repro's kernels add. docs/guide/ranks.md has the rules. Every rank of the
group must make the same calls. With `check=True` a call first compares its shapes and options with those of
the other ranks, and raises on all of them if they differ or any rank's arguments are wrong.
"""

from repro.distributed._agreement import check_agreement
from repro.distributed._all_reduce import all_reduce, reduce_scatter
from repro.distributed._ddp import ddp_hook
from repro.distributed._linear import RowParallelLinear, k_range, row_parallel_linear
from repro.distributed._totals import dot, sum

__all__ = [
    "RowParallelLinear",
    "all_reduce",
    "check_agreement",
    "ddp_hook",
    "dot",
    "k_range",
    "reduce_scatter",
    "row_parallel_linear",
    "sum",
]
