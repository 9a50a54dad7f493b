"""What happens to a reduction that repro does not cover."""

import fnmatch
import warnings
from collections.abc import Sequence

import torch

from repro._library import Error
from repro.torch import _lines, _settings


class UncoveredWarning(UserWarning):
    """A floating-point reduction ran in PyTorch's own order, so its bits may change with the batch size."""

    __module__ = "repro.torch"


class UncoveredError(Error):
    """In strict mode, a floating-point reduction that repro does not cover was asked for."""

    __module__ = "repro.torch"


class NotOurs(Exception):
    """A kernel leaves these arguments to PyTorch."""


# The first that matches a name is given.
_REMEDIES = {
    "*all*reduce* *reduce_scatter*": "Use repro.distributed, which has a `ddp_hook` too",
    "transformers_*": 'Use attn_implementation="sdpa"',
    "hidden_window": "Use `generate`",
    "*attention*": "Use scaled_dot_product_attention",
    "dyn_quant* mixed_dtypes_linear int4mm*": "Use the packed weights of repro.ops",
    "multinomial": "Use repro.ops.sample",
    "*avg_pool*": "Use `mean`, or a convolution",
    "*pad*_backward *upsample*_backward unfold_backward": "Write it by indexing, whose gradient is covered",
    "scatter* index_reduce put *segment_reduce*": "Use scatter_add or index_add",
    "*embedding_bag*": "Use an embedding, and then `sum` or `mean`",
    "*rnn* *lstm* *gru*": "Write the cell with `linear`, `sigmoid` and `tanh`",
    "*_norm *_norm_*": "Use the norms of torch.nn.functional",
    "*": "Write it with `matmul`, `sum` or `cumsum` of real, dense tensors",
}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _place() -> str:
    line, node = _lines.users_line(), torch._C._current_autograd_node()
    if node is None:
        return f" at {line}" if line else ""
    return f", the gradient of {_lines.origin_of(node)}" + (f", computed at {line}" if line else "")


def report(name: str, what: str) -> None:
    """`name` is what an allow-list calls it."""
    settings = _settings.current()
    if _matches(name, settings.allow) or _matches(name.replace("_backward", ""), settings.allow):
        return
    remedy = next(remedy for names, remedy in _REMEDIES.items() if _matches(name, names.split()))
    message = (
        f"repro does not cover {what}{_place()}: its bits may change with the batch size, the device or the "
        f'run. {remedy}, or accept it with allow=["{name}"].'
    )
    if settings.strict:
        raise UncoveredError(message)
    warnings.warn(message, UncoveredWarning, stacklevel=_lines.depth_of_user())
