"""PyTorch's operators that add or multiply floats in an order of their own."""

import fnmatch
import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

_NAMESPACES = re.compile("(aten|c10d|symm_mem|mkl|mkldnn|mkldnn_prepacked|onednn|_?quantized|sparse)::")


def _pattern(names: str) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(name) for name in names.split()))


# Names are matched without the underscores at their ends. So is any operator that PyTorch tags a reduction.
_REDUCING = _pattern("""
    *mm *mm_* *mv *matmul* *dot *linear *linear_* *linear_combination trace hspmm
    *sum *sum_* *prod *mean *var *std *sumexp *norm *norm_* *dist *dist_* *softmax* *histogram* bincount
    conv* *_conv* qconv* *avg_pool* *pool*_backward *upsample*_backward *upsample*_aa *upsample*_area*
    *attention* *transformer* *rnn* *lstm* *gru* *_loss *_loss_* *loss2d* *cross_entropy* multinomial
    index_add index_reduce *index_put* put scatter scatter_add scatter_reduce *segment_reduce*
    *embedding_bag* embedding_dense_backward embedding_renorm col2im unfold_backward re*_pad*_backward
    *grid_sampler*_backward *affine_grid* *learnable*_backward coalesce
    linalg_* *cholesky* geqrf ormqr triangular_solve fft_?2?
    allreduce* *all_reduce* reduce *reduce_scatter* *shot_reduce* *tile_reduce
""")
_ORDER_FREE = _pattern("""
    all any amax amin aminmax argmax argmin max min count_nonzero hash_tensor int_mm
    convert_* *_search *prepack *prepack_* *unpack *unpack_* *reorder* *fbgemm_pack_* *flatten_weight
    use_* make_* *_elemt fill_mem* linalg_cross linalg_check_errors histogramdd_bin_edges upsample_*linear?d
    nll_loss*_backward mse_loss_backward huber_loss_backward smooth_l1_loss_backward
    binary_cross_entropy_backward soft_margin_loss_backward *_no_training *_no_update
""")

Arguments = Mapping[str, Any]
_ORDERED_COLLECTIVES = (0, 1, 2, 8)  # ReduceOp's SUM, AVG, PRODUCT and PREMUL_SUM

# An operator that has such an argument depends on an order only if the argument passes the test.
_CONDITIONS: dict[str, Callable[[Any], bool]] = {
    "accumulate": bool,
    "replacement": bool,
    "training": bool,
    "reduce": lambda reduce: reduce not in ("amax", "amin", "max", "min"),
    "reduce_op": lambda reduce: isinstance(reduce, str) or reduce.op() in _ORDERED_COLLECTIVES,
    "ord": lambda order: order not in (0, math.inf, -math.inf),
}
# Without a reduction, these losses are elementwise.
_ELEMENTWISE_LOSSES = _pattern("mse_loss huber_loss smooth_l1_loss soft_margin_loss binary_cross* nll_loss*")


def find(name: str) -> OpOverload | None:
    """The operator named as in "aten::sum.out", if this release of PyTorch has it."""
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet, None), overload or "default", None)


def stem_of(name: str) -> str:
    return name.partition("::")[2].partition(".")[0].strip("_")


@functools.cache
def reduces(name: str) -> bool:
    stem = stem_of(name)
    if not _NAMESPACES.match(name) or _ORDER_FREE.match(stem):
        return False
    if stem == "scatter":
        return name.startswith("aten") and "reduce" in name
    return bool(_REDUCING.match(stem)) or torch.Tag.reduction in getattr(find(name), "tags", ())


def operators() -> tuple[OpOverload, ...]:
    """Every operator that may reduce, but for those that are only made of others. Some are covered.

    An import may define more of them.
    """
    return _among(tuple(torch._C._dispatch_get_all_op_names()))


@functools.lru_cache(maxsize=1)
def _among(all_names: tuple[str, ...]) -> tuple[OpOverload, ...]:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    names = [
        name
        for name in sorted(all_names)
        if (has_kernel(name, "CUDA") or not has_kernel(name, "CompositeImplicitAutograd")) and reduces(name)
    ]
    return tuple(operator for operator in map(find, names) if operator is not None)


@functools.cache
def conditions(operator: OpOverload) -> list[Callable[[Sequence[Any], Arguments], bool]]:
    def on(index: int, argument: torch.Argument, test: Callable[[Any], bool]) -> Callable[..., bool]:
        name, default = argument.name, argument.default_value

        def holds(args: Sequence[Any], kwargs: Arguments) -> bool:
            # Even the greatest magnitude of complex numbers is rounded by their layout.
            is_complex_norm = name == "ord" and any(x.is_complex() for x in tree_leaves(args[0]))
            return is_complex_norm or test(args[index] if index < len(args) else kwargs.get(name, default))

        return holds

    stem = stem_of(operator.name())
    tests = dict(_CONDITIONS)
    if _ELEMENTWISE_LOSSES.match(stem):
        tests["reduction"] = bool
    if "batch_norm" not in stem:
        del tests["training"]
    return [
        on(i, arg, tests[arg.name]) for i, arg in enumerate(operator._schema.arguments) if arg.name in tests
    ]


def inexact_type(args: Sequence[Any], kwargs: Arguments) -> torch.dtype | None:
    """The first floating-point or complex type among the arguments. Integers add up alike in any order."""
    for leaf in tree_leaves(kwargs.get("dtype") or (args, kwargs)):
        dtype = leaf.dtype if isinstance(leaf, torch.Tensor) else leaf
        if isinstance(dtype, torch.dtype) and (dtype.is_floating_point or dtype.is_complex):
            return dtype
    return None


def order_matters(operator: OpOverload, args: Sequence[Any], kwargs: Arguments) -> bool:
    if not reduces(operator.name()) or not all(holds(args, kwargs) for holds in conditions(operator)):
        return False
    return inexact_type(args, kwargs) is not None


def forward_of(operator: OpOverload) -> OpOverload | None:
    """The operator whose gradient this one computes, if its name tells."""
    name = operator.name().partition(".")[0]
    forward = "aten::im2col" if name == "aten::col2im" else name.replace("_backward", "")
    return None if forward == name else find(forward)
