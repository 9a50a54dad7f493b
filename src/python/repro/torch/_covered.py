"""Which of PyTorch's operators go to which of our kernels."""

import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from repro import ops
from repro._tensors import FLOATS
from repro.torch import _elementwise, _structured, _subclasses
from repro.torch._arguments import store, store_in_place
from repro.torch._canonical import Rule
from repro.torch._kernels import (
    _attention,
    _channel_norms,
    _contractions,
    _convolution,
    _functions,
    _grouped,
    _losses,
    _norms,
    _products,
    _quantised,
    _reductions,
    _scaled,
    _scatter,
    _selection,
    _softmax,
    _statistics,
)
from repro.torch._operators import Function
from repro.torch._report import NotOurs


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


def _function(name: str, kernel: Function, *, casts: bool = True) -> dict[str, Function]:
    return {**_with_out(name, kernel, casts=casts), f"{name}_": _in_place(kernel)}


def _copied_pair(kernel: Function) -> Function:
    def overload(*args: Any, values: Tensor, indices: Tensor, **kwargs: Any) -> tuple[Tensor, Tensor]:
        results = kernel(*args, **kwargs)
        return store(kernel.__name__, results[0], values), store(kernel.__name__, results[1], indices)

    return overload


def _adding(name: str, in_place: Function) -> dict[str, Function]:
    @functools.wraps(in_place)
    def kernel(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        if x.dtype not in FLOATS:
            raise NotOurs
        return in_place(x.clone(), *args, **kwargs)

    return {**_with_out(name, kernel), f"{name}_": in_place}


def _joined(tables: Iterable[dict[str, Function]]) -> dict[str, Function]:
    return {name: kernel for table in tables for name, kernel in table.items()}


_UNARY: tuple[ops.Unary, ...] = ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sin", "cos", "erf")
_LOSSES = """mse_loss smooth_l1_loss huber_loss soft_margin_loss binary_cross_entropy
    binary_cross_entropy_with_logits"""

ELEMENTWISE: dict[str, Function] = {
    **_joined(_function(name, _functions.unary(name)) for name in _UNARY),
    **_function("rsqrt", _functions.rsqrt),
    **_function("sigmoid", _functions.sigmoid),
    **_function("silu", _functions.silu, casts=False),
    **_function("gelu", _functions.gelu, casts=False),
    **_function("addcmul", _functions.addcmul),
    **_function("addcdiv", _functions.addcdiv),
    **dict.fromkeys(("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar"), _functions.power),
    **dict.fromkeys(
        ("pow.Tensor_Tensor_out", "pow.Tensor_Scalar_out", "pow.Scalar_out"),
        _copied(_functions.power, casts=True),
    ),
    **dict.fromkeys(("pow_.Tensor", "pow_.Scalar"), _in_place(_functions.power)),
    **dict.fromkeys(("lerp.Tensor", "lerp.Scalar"), _functions.lerp),
    **dict.fromkeys(("lerp.Tensor_out", "lerp.Scalar_out"), _copied(_functions.lerp, casts=True)),
    **dict.fromkeys(("lerp_.Tensor", "lerp_.Scalar"), _in_place(_functions.lerp)),
}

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
    "_weight_int8pack_mm": _quantised.int8_mm,
    **dict.fromkeys(("_weight_int4pack_mm", "_weight_int4pack_mm_for_cpu"), _quantised.int4_mm),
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
    **ELEMENTWISE,
    "glu": _functions.glu,
    "glu.out": _copied(torch.ops.aten.glu.default),
    "cumsum": _statistics.cumsum,
    "cumsum.out": _typed_by_out(_statistics.cumsum),
    "cumsum_": _in_place(_statistics.cumsum),
    **{f"{name}.correction": _statistics.spread(name) for name in ("var", "std", "var_mean", "std_mean")},
    **{f"{name}.correction_out": _copied(_statistics.spread(name), casts=True) for name in ("var", "std")},
    **_with_out("linalg_vector_norm", _statistics.vector_norm),
    "norm.ScalarOpt_dim": _statistics.vector_norm,
    "_foreach_norm.Scalar": _statistics.norms_of_each,
    "topk": _selection.topk,
    "topk.values": _copied_pair(_selection.topk),
    **dict.fromkeys(("sort", "sort.stable"), _selection.sort),
    **dict.fromkeys(("sort.values", "sort.values_stable"), _copied_pair(_selection.sort)),
    **_adding("index_add", _scatter.index_add_),
    **_adding("scatter_add", _scatter.scatter_add_),
    "_index_put_impl_": _scatter.index_put_,
    "embedding_dense_backward": _scatter.embedding_backward,
    **_joined(_with_out(name, _losses.elementwise_loss(name)) for name in _LOSSES.split()),
    **{name: _losses.likelihood_loss(name) for name in ("nll_loss_forward", "nll_loss2d_forward")},
    "convolution": _convolution.convolution,
    "convolution_backward": _convolution.convolution_backward,
}

# A GPU's square root is correctly rounded already. A CPU's may come from MKL, and then is not.
CPU_KERNELS: dict[str, Function] = _function("sqrt", _functions.unary("sqrt"))

# PyTorch's own kernels compute these, in a way that does not depend on the batch, layout, threads or device.
CANONICAL: dict[str, dict[str, Rule]] = {
    "CPU": _elementwise.RULES | _structured.RULES,
    "CUDA": _elementwise.GPU_RULES,
}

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
    "group_norm": (_channel_norms.group_norm, _channel_norms.group_norm),
    "batch_norm": (_channel_norms.batch_norm, _channel_norms.batch_norm),
    "rms_norm": (_norms.rms_norm, _subclasses.rms_norm),
    "scaled_dot_product_attention": (_attention.attention, _subclasses.attention),
}
