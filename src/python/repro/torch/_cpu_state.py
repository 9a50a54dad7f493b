"""The calling thread's state that PyTorch's CPU kernels follow, held fixed for a while."""

import contextlib
import ctypes
from collections.abc import Iterator

import torch

# Symbols are looked up in all that PyTorch links, which includes its OpenMP and the C maths library.
_runtime = ctypes.PyDLL(torch._C.__file__)
_FE_DFL_ENV = ctypes.c_void_p(-1)
_FENV_BYTES = 64  # more than any fenv_t


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """`torch.set_num_threads` would also reach other threads, and rebuild a pool."""
    threads = torch.get_num_threads()
    try:
        _runtime.omp_set_num_threads(1)
        yield
    finally:
        _runtime.omp_set_num_threads(threads)


@contextlib.contextmanager
def ieee_arithmetic() -> Iterator[None]:
    """Keeps subnormal numbers and rounds to nearest, as the library's kernels do."""
    saved = ctypes.create_string_buffer(_FENV_BYTES)
    _runtime.fegetenv(saved)
    try:
        _runtime.fesetenv(_FE_DFL_ENV)
        with one_thread():  # the others have settings of their own
            yield
    finally:
        _runtime.fesetenv(saved)
