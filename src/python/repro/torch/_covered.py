"""Which of PyTorch's operators go to which of our kernels."""

import functools
from typing import Any

import torch
from torch import Tensor

from repro.torch import (
    _activations,
    _attention,
    _contractions,
    _elementwise,
    _grouped,
    _norms,
    _products,
    _reductions,
    _scaled,
    _softmax,
    _structured,
    _subclasses,
)
from repro.torch._arguments import store, store_in_place
from repro.torch._canonical import Rule
from repro.torch._operators import Function


def _into(kernel: Function) -> Function:
    """The `out=` overload of a kernel that writes straight into `out` where it can."""
    return lambda *args, out, **kwargs: store(kernel.__name__, kernel(*args, out=out, **kwargs), out)


def _copied(kernel: Function, *, casts: bool = False) -> Function:
    return lambda *args, out, **kwargs: store(kernel.__name__, kernel(*args, **kwargs), out, casts=casts)


def _outside_autocast(kernel: Function) -> Function:
    """Autocast leaves an `out=` overload alone, so it must leave that overload's steps alone too."""

    @functools.wraps(kernel)
    def uncast(*args: Any) -> Any:
        with torch._C._DisableAutocast():
            return kernel(*args)

    return uncast


def _typed_by_out(kernel: Function) -> Function:
    def overload(*args: Any, out: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        return store(kernel.__name__, kernel(*args, dtype=dtype or out.dtype), out)

    return overload


def _in_place(kernel: Function) -> Function:
    return lambda x, *args, **kwargs: store_in_place(kernel.__name__, kernel(x, *args, **kwargs), x)


def _product(name: str, kernel: Function) -> dict[str, Function]:
    into = _into(kernel)
    return {name: kernel, f"{name}.dtype": kernel, f"{name}.out": into, f"{name}.dtype_out": into}


def _with_out(name: str, kernel: Function, *, casts: bool = False) -> dict[str, Function]:
    return {name: kernel, f"{name}.out": _copied(kernel, casts=casts)}


# Each replaces PyTorch's CPU and CUDA kernels, below autograd and autocast.
KERNELS: dict[str, Function] = {
    **_product("mm", _products.mm),
    **_product("addmm", _products.addmm),
    **_product("bmm", _products.bmm),
    **_product("baddbmm", _products.baddbmm),
    **_with_out("mv", _products.mv),
    **_with_out("addmv", _products.addmv),
    **_with_out("dot", _products.dot),
    **_with_out("vdot", _products.dot),
    "addmm_": _in_place(_products.addmm),
    "baddbmm_": _in_place(_products.baddbmm),
    "addmv_": _in_place(_products.addmv),
    "linear.out": _copied(_outside_autocast(_products.linear)),
    "matmul.out": _copied(_outside_autocast(_products.matmul)),
    "tensordot.out": _copied(_outside_autocast(_contractions.tensordot)),
    "linalg_multi_dot.out": _copied(_outside_autocast(_contractions.multi_dot)),
    "chain_matmul.out": _copied(_outside_autocast(_contractions.chain_matmul)),
    **_with_out("_scaled_mm", _scaled.scaled_mm),
    **_with_out("_scaled_mm_v2", _scaled.scaled_mm_v2),
    **_with_out("_grouped_mm", _grouped.grouped_mm),
    **_with_out("_scaled_grouped_mm", _grouped.scaled_grouped_mm),
    **_with_out("_scaled_grouped_mm_v2", _grouped.scaled_grouped_mm_v2),
    "sum": _reductions.sum_of,
    "sum.dim_IntList": _reductions.sum_of,
    "sum.out": _typed_by_out(_reductions.sum_of),
    "sum.IntList_out": _typed_by_out(_reductions.sum_of),
    "nansum": _reductions.nansum,
    "nansum.out": _typed_by_out(_reductions.nansum),
    "mean": _reductions.mean,
    "mean.dim": _reductions.mean,
    "mean.out": _typed_by_out(_reductions.mean),
    "mean.dtype_out": _typed_by_out(_reductions.mean),
    **_with_out("logsumexp", _reductions.logsumexp, casts=True),
    **_with_out("_softmax", _softmax.inner_softmax),
    **_with_out("_log_softmax", _softmax.inner_log_softmax),
    "_safe_softmax": _softmax.safe_softmax,
    "softmax.int_out": _copied(_softmax.softmax),
    "log_softmax.int_out": _copied(_softmax.log_softmax),
    "_softmax_backward_data": _softmax.softmax_backward,
    "_log_softmax_backward_data": _softmax.log_softmax_backward,
    "native_layer_norm": _norms.native_layer_norm,
    "native_layer_norm_backward": _norms.layer_norm_backward,
}

# PyTorch's CPU kernels for these round otherwise at the end of a loop, or where the data is strided.
CPU_KERNELS: dict[str, Function] = {
    **_with_out("sigmoid", _activations.sigmoid, casts=True),
    **_with_out("silu", _activations.silu),
    **_with_out("gelu", _activations.gelu),
    "sigmoid_": _in_place(_activations.sigmoid),
    "silu_": _in_place(_activations.silu),
    "gelu_": _in_place(_activations.gelu),
    "glu": _activations.glu,
    "glu.out": _copied(torch.ops.aten.glu.default),
}

# PyTorch's own CPU kernels compute these, in a way that does not depend on the batch, layout or threads.
CANONICAL: dict[str, Rule] = _elementwise.RULES | _structured.RULES

# These are made of other operators, above autograd. The first kernel is for plain tensors that need no
# gradient. The second gives the same bits in differentiable steps; without it, PyTorch's own steps do.
COMPOSITES: dict[str, tuple[Function, Function | None]] = {
    "linear": (_products.linear, _products.linear_in_steps),
    "matmul": (_products.matmul, _products.matmul_in_steps),
    "einsum": (_contractions.einsum, _contractions.einsum),
    "tensordot": (_contractions.tensordot, _contractions.tensordot),
    "linalg_multi_dot": (_contractions.multi_dot, _contractions.multi_dot),
    "chain_matmul": (_contractions.chain_matmul, _contractions.chain_matmul),
    "softmax.int": (_softmax.softmax, None),
    "log_softmax.int": (_softmax.log_softmax, None),
    "layer_norm": (_norms.layer_norm, None),
    "rms_norm": (_norms.rms_norm, _subclasses.rms_norm),
    "scaled_dot_product_attention": (_attention.attention, _subclasses.attention),
}
