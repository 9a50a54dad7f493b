"""What happens to a reduction that repro does not cover."""

import os
import sys
import warnings
from types import FrameType

import torch

from repro._library import Error
from repro.torch import _settings


class UncoveredWarning(UserWarning):
    """A floating-point reduction ran in PyTorch's own order, so its bits may change with the batch size."""

    __module__ = "repro.torch"


class UncoveredError(Error):
    """In strict mode, a floating-point reduction that repro does not cover was asked for."""

    __module__ = "repro.torch"


class NotOurs(Exception):
    """A kernel leaves these arguments to PyTorch."""


_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (torch.__file__, __file__))


def report(what: str) -> None:
    message = f"repro does not cover {what}: its bits may change with the batch size, the device or the run"
    if _settings.current().strict:
        raise UncoveredError(message)
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, UncoveredWarning, stacklevel=level)
