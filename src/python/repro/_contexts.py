"""One context for each CUDA stream, and for each number of CPU threads.

A CUDA context owns no memory. Each call takes its scratch from PyTorch's allocator, which knows which stream
or graph may use it next.
"""

import ctypes
import os
import threading

import torch

from repro import _abi
from repro._library import check, library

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
        options = bytes(_abi.CpuOptions(ctypes.sizeof(_abi.CpuOptions), threads=threads_or_stream))
        check(library.repro_context_create_cpu(options, ctypes.byref(context)))
        return context
    allocate, release = _allocator()
    fields = {"stream": threads_or_stream, "allocate_scratch": allocate, "release_scratch": release}
    options = bytes(_abi.CudaOptions(ctypes.sizeof(_abi.CudaOptions), **fields))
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
