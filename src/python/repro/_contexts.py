"""One context for each CUDA stream, and for each number of CPU threads.

A CUDA context owns no memory. Each call takes its scratch from PyTorch's allocator, which knows which stream
or graph may use it next.
"""

import ctypes
import os
import struct
import threading

import torch

from repro._library import check, library
from repro._views import DTYPES

_CPU = -1
_contexts: dict[tuple[int, int], ctypes.c_void_p] = {}
_lock = threading.Lock()


def context_for(device: int) -> ctypes.c_void_p:
    """The context for the current stream of `device`, which is what `Tensor.get_device` returns."""
    key = (device, torch.get_num_threads() if device == _CPU else torch._C._cuda_getCurrentRawStream(device))
    try:
        return _contexts[key]
    except KeyError:
        with _lock:
            if key not in _contexts:
                _contexts[key] = _create(*key)
        return _contexts[key]


def default_arithmetic(context: ctypes.c_void_p, dtype: torch.dtype) -> int:
    code, arithmetic = ctypes.c_int64(DTYPES[dtype]), ctypes.c_int64()
    check(library.repro_context_default_arithmetic(context, code, ctypes.byref(arithmetic)))
    return arithmetic.value


def _allocator() -> list[int | None]:
    """Two functions of PyTorch's stable C interface, which serve the current stream.

    A callback in Python would lose a KeyboardInterrupt, and hand the library garbage.
    """
    shim = ctypes.CDLL("libtorch_cuda.so")
    functions = (
        shim.aoti_torch_cuda_caching_allocator_raw_alloc,
        shim.aoti_torch_cuda_caching_allocator_raw_delete,
    )
    return [ctypes.cast(function, ctypes.c_void_p).value for function in functions]


def _create(device: int, threads_or_stream: int) -> ctypes.c_void_p:
    context = ctypes.c_void_p()
    if device == _CPU:
        check(
            library.repro_context_create_cpu(struct.pack("2Q", 16, threads_or_stream), ctypes.byref(context))
        )
        return context
    options = struct.pack("7Q", 56, threads_or_stream, 0, 0, *_allocator(), 0)
    with torch.cuda.device(device):
        # A thread that has not used the GPU yet has no driver context, and would get the first GPU's.
        torch.cuda.set_device(device)
        check(library.repro_context_create_cuda(options, ctypes.byref(context)))
    return context


def _forget_after_fork() -> None:
    # The pools' threads did not come along, so the old contexts can be neither used nor destroyed.
    global _lock
    _lock = threading.Lock()
    _contexts.clear()


os.register_at_fork(after_in_child=_forget_after_fork)
