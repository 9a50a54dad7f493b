"""Makes torch.compile call our kernels.

Inductor would turn a reduction into a loop of its own. So while routing is on, each operator that is routed
or reported is traced as a twin that Inductor cannot see into, and which calls the operator when it runs.
"""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import DispatchKey, Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

from repro._library import VERSION
from repro.torch import _elementwise, _operators, _routing, _settings, _uncovered
from repro.torch._operators import Function
from repro.torch._report import NotOurs, report

# PyTorch's own CPU kernels for these give one result.
_INDUCTOR_VARIES = """exp expm1 log log1p log2 log10 sin cos tan tanh asin acos atan asinh acosh
    erf erfc erfinv lgamma digamma"""


def _state() -> _settings.Settings | None:
    return _settings.current() if _settings.scopes else None


@functools.cache
def attach() -> None:
    """Once for each process. With routing off, compiled code is then what it would be without us."""
    from torch._dynamo.output_graph import OutputGraph
    from torch._dynamo.source import GlobalStateSource

    ambient_guards = OutputGraph.init_ambient_guards

    def with_our_guard(graph: OutputGraph) -> None:
        ambient_guards(graph)
        traced = _state()

        def repro_settings(builder: Any, guard: Any) -> None:
            reason = [f"repro.torch's settings are {traced}"]
            builder.guard_manager.root.add_lambda_guard(lambda _: _state() == traced, reason, None)

        graph.guards.add(GlobalStateSource().make_guard(repro_settings))
        if traced is not None:
            _attach_to_inductor()

    OutputGraph.init_ambient_guards = with_our_guard  # type: ignore[method-assign,assignment]
    # What was compiled until now has no such guard.
    torch._dynamo.reset_code_caches()


@functools.cache
def _only_on_cpu() -> set[OpOverload]:
    """Elementwise functions that Inductor's CPU vector and scalar CPU loops approximate differently."""
    functions = {op for op in _routing.canonical() if op.overloadpacket.__name__ in _elementwise.FUNCTIONS}
    functions |= {getattr(torch.ops.aten, name).default for name in _INDUCTOR_VARIES.split()}
    return functions | (_routing.covered("CPU").keys() - _routing.covered("CUDA").keys())


def _laid_out_for(args: tuple[Any, ...]) -> Tensor:
    """A tensor of the shape and layout that PyTorch gives an elementwise function's result."""
    first, *others = (arg for arg in args if isinstance(arg, Tensor))
    return first * others[0] if others else torch.empty_like(first)


def _twin(operator: OpOverload) -> Function:
    def run(*args: Any, **kwargs: Any) -> Any:
        result = operator(*args, **kwargs)
        # Our kernels' results are contiguous, whatever PyTorch predicts for its own.
        return tree_map_only(Tensor, Tensor.contiguous, result) if contiguous else result

    def fake(*args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        # PyTorch predicts some of these layouts from a decomposition, and gets them wrong.
        return _laid_out_for(args).to(result.dtype) if elementwise else result

    contiguous = operator in _routing.covered("CUDA")
    elementwise = operator in _only_on_cpu() and operator is not torch.ops.aten.glu.default
    signature = str(operator._schema).partition("(")[2]
    return _operators.define(f"{str(operator).replace('.', '_')}({signature}", run, fake)


@functools.cache
def _twins() -> dict[OpOverload, Function]:
    return {
        operator: _twin(operator)
        for operator in dict.fromkeys((*_routing.covered("CPU"), *_only_on_cpu(), *_uncovered.operators()))
        if operator.namespace == "aten" and not any(arg.alias_info for arg in operator._schema.arguments)
    }


def _decomposition(operator: OpOverload, twin: Function, stock: Function | None) -> Function:
    def decompose(*args: Any, **kwargs: Any) -> Any:
        on_cpu = all(arg.is_cpu for arg in args if isinstance(arg, Tensor))
        if on_cpu if operator in _only_on_cpu() else _uncovered.order_matters(operator, args, kwargs):
            return twin(*args, **kwargs)
        return NotImplemented if stock is None else stock(*args, **kwargs)

    return decompose


class _Decompositions(dict[OpOverload, Function]):
    """The caller's, or else Inductor's, with ours laid over them."""

    def __init__(self, given: dict[OpOverload, Function] | None) -> None:
        from torch._inductor.decomposition import select_decomp_table

        super().__init__(select_decomp_table() if given is None else given)
        self.update({op: _decomposition(op, twin, self.get(op)) for op, twin in _twins().items()})
        self._given = given

    def __reduce__(self) -> tuple[Any, ...]:
        # Inductor caches nothing that it cannot pickle.
        return _Decompositions, (self._given,)


@contextlib.contextmanager
def _our_steps(operator: OpOverload, in_steps: Function) -> Iterator[None]:
    """Tracing prefers a decomposition written in Python, where PyTorch has one, to the dispatcher's."""
    key = DispatchKey.CompositeImplicitAutograd
    stock = operator.py_kernels[key]

    def steps(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(NotOurs):
            if _routing.takes_steps(args):
                return in_steps(*args, **kwargs)
        return stock(*args, **kwargs)

    try:
        operator.py_kernels[key] = steps
        operator._dispatch_cache.clear()
        yield
    finally:
        operator.py_kernels[key] = stock
        operator._dispatch_cache.clear()


def _report_templates(module: torch.fx.GraphModule) -> None:
    """These take a function, so they have no twins. They are reported once, when they are compiled."""
    for part in module.modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            name = getattr(node.target, "__name__", None)
            if name in ("flex_attention", "associative_scan"):
                report(name)


@functools.cache
def _attach_to_inductor() -> None:
    from torch._inductor import compile_fx as inductor

    stock_compile = inductor.compile_fx
    config: Any = torch.compiler.config
    tag = f"repro-{VERSION}:"

    @functools.wraps(stock_compile)
    def compile_fx(*args: Any, **kwargs: Any) -> Any:
        # Inductor calls itself to apply its options.
        if _state() is None or config.cache_key_tag.startswith(tag):
            return stock_compile(*args, **kwargs)
        _report_templates(args[0])
        call = inspect.signature(stock_compile).bind(*args, **kwargs)
        call.arguments["decompositions"] = _Decompositions(call.arguments.get("decompositions"))
        # Otherwise a 16-bit value is rounded or not by how Inductor fuses, which follows the shapes.
        call.arguments["config_patches"] = {
            **(call.arguments.get("config_patches") or {}),
            "emulate_precision_casts": True,
        }
        with contextlib.ExitStack() as stack:
            # The tag keeps this code and stock code apart in the caches on disk.
            stack.enter_context(config.patch(cache_key_tag=tag + config.cache_key_tag))
            for operator, (_, in_steps) in _routing.composites().items():
                if in_steps is not None and DispatchKey.CompositeImplicitAutograd in operator.py_kernels:
                    stack.enter_context(_our_steps(operator, in_steps))
            return stock_compile(*call.args, **call.kwargs)

    inductor.compile_fx = compile_fx
