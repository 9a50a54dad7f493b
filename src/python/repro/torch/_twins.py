"""What Inductor gets in place of the operators that it would compute in a way of its own.

It would turn a reduction into a loop, and a function into its device's approximation. So while routing is on,
such an operator is traced as a twin that Inductor cannot see into, and which calls the operator when it runs.
"""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

from repro._tensors import FLOATS, HALVES, accumulator_type
from repro.torch import _covered, _elementwise, _operators, _routing, _uncovered
from repro.torch._kernels._convolution import memory_format
from repro.torch._operators import Function

aten = torch.ops.aten

# PyTorch's own CPU kernels for these give one result.
_INDUCTOR_VARIES = "log10 tan asin acos atan asinh acosh erfc erfinv lgamma digamma"
# Triton's division is approximate, and an alpha may or may not be fused.
_ROUNDED_OTHERWISE = (aten.div.Tensor, aten.reciprocal.default, aten.add.Tensor, aten.sub.Tensor)


@functools.cache
def _only_on_cpu() -> set[OpOverload]:
    """Elementwise functions that Inductor's CPU vector and scalar CPU loops approximate differently."""
    functions = {
        op for op in _routing.canonical("CPU") if op.overloadpacket.__name__ in _elementwise.FUNCTIONS
    }
    functions |= {getattr(aten, name).default for name in _INDUCTOR_VARIES.split()}
    return (functions | _routing.covered("CPU").keys()) - _routing.covered("CUDA").keys()


def _like_an_input(result: Tensor, *args: Any) -> Tensor:
    model = next((x for x in args if isinstance(x, Tensor) and x.shape == result.shape), None)
    if model is None or model.is_contiguous():
        return result.contiguous()
    like = torch.empty_like(model, dtype=result.dtype)
    return result if like.stride() == result.stride() else like.copy_(result)


def _layout(operator: OpOverload) -> Function:
    """What gives a result the same strides when it is traced and when it runs.

    PyTorch predicts those of its own kernels, and for elementwise functions not always rightly.
    """
    name = operator.name().removeprefix("aten::")
    elementwise = name in _covered.ELEMENTWISE or operator in _only_on_cpu() or operator in _ROUNDED_OTHERWISE
    if elementwise or name in ("index_add", "scatter_add"):
        return _like_an_input
    if name == "convolution":
        return lambda result, x, weight, *_: result.contiguous(memory_format=memory_format(x, weight))
    if operator in _routing.covered("CUDA"):
        return lambda result, *_: tree_map_only(Tensor, Tensor.contiguous, result)
    return lambda result, *_: result


def _twin(operator: OpOverload) -> Function:
    laid_out = _layout(operator)

    def run(*args: Any, **kwargs: Any) -> Any:
        return laid_out(operator(*args, **kwargs), *args)

    signature = str(operator._schema).partition("(")[2]
    return _operators.define(f"{str(operator).replace('.', '_')}({signature}", run, run)


@functools.cache
def _twins() -> dict[OpOverload, Function]:
    operators = (*_routing.covered("CPU"), *_only_on_cpu(), *_ROUNDED_OTHERWISE, *_uncovered.operators())
    return {
        operator: _twin(operator)
        for operator in dict.fromkeys(operators)
        if operator.namespace == "aten" and not any(arg.alias_info for arg in operator._schema.arguments)
    }


@functools.cache
def _cast() -> Function:
    """On a GPU, torch 2.11 would leave out a cast to 16 bits that a decomposition makes and then undoes."""
    return _twin(aten._to_copy.default)


def _rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    return _cast()(x, dtype=dtype) if dtype in HALVES and x.dtype is not dtype else x.to(dtype)


def _needs_twin(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if operator in _only_on_cpu():
        return all(arg.is_cpu for arg in args if isinstance(arg, Tensor))
    if _uncovered.reduces(operator.name()):
        return _uncovered.order_matters(operator, args, kwargs)
    return operator is not aten.pow.Tensor_Scalar or args[1] != 2


def _by_twin(operator: OpOverload, *args: Any, **kwargs: Any) -> Any:
    return _twins()[operator](*args, **kwargs) if _needs_twin(operator, args, kwargs) else NotImplemented


def _arithmetic(operator: OpOverload, a: Any, b: Any, alpha: Any = 1) -> Any:
    """Spells out where eager mode rounds: a tensor into the result's type, and a number into f32."""
    tensors = [x for x in (a, b) if isinstance(x, Tensor)]
    dtype, divides = torch.result_type(a, b), operator is aten.div.Tensor
    if divides and not (dtype.is_floating_point or dtype.is_complex):
        dtype = torch.get_default_dtype()
    is_mixed = dtype in HALVES and [x.dtype for x in tensors] != [dtype] * 2
    if dtype not in FLOATS or not tensors or not (divides or alpha != 1 or is_mixed):
        return NotImplemented
    wide, device = accumulator_type(dtype), tensors[0].device
    a, b = (
        _rounded(x, dtype).to(wide) if isinstance(x, Tensor) else torch.full((), x, dtype=wide, device=device)
        for x in (a, b)
    )
    if alpha != 1:
        return _twins()[operator](a, b, alpha=alpha).to(dtype)
    return (_twins()[operator] if divides else operator)(a, b).to(dtype)


def _or_else(ours: Function, stock: Function | None) -> Function:
    def decompose(*args: Any, **kwargs: Any) -> Any:
        result = ours(*args, **kwargs)
        return stock(*args, **kwargs) if result is NotImplemented and stock is not None else result

    return decompose


def decompositions(stock: Mapping[OpOverload, Function]) -> dict[OpOverload, Function]:
    _cast()  # An operator cannot be defined while tracing.
    ours = {operator: functools.partial(_by_twin, operator) for operator in _twins()}
    for packet in (aten.add, aten.sub, aten.mul, aten.div):
        ours[packet.Tensor] = ours[packet.Scalar] = functools.partial(_arithmetic, packet.Tensor)
    return {operator: _or_else(decompose, stock.get(operator)) for operator, decompose in ours.items()}
