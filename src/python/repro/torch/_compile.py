"""Makes torch.compile call our kernels, by way of `_twins`."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import DispatchKey
from torch._ops import OpOverload

from repro._library import VERSION
from repro.torch import _routing, _settings, _twins
from repro.torch._operators import Function
from repro.torch._report import NotOurs, report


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


class _Decompositions(dict[OpOverload, Function]):
    """The caller's, or else Inductor's, with ours laid over them."""

    def __init__(self, given: dict[OpOverload, Function] | None) -> None:
        from torch._inductor.decomposition import select_decomp_table

        super().__init__(select_decomp_table() if given is None else given)
        self.update(_twins.decompositions(self))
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
                report(name, name)


def _keep_cpu_roundings() -> None:
    """In torch 2.11, a CPU loop that rounds a value to 16 bits goes on to use the unrounded one."""
    from torch._inductor import config
    from torch._inductor.codegen.cpp import CppKernel

    stock: Function = CppKernel.cache_dtype_convert

    def cache_dtype_convert(*args: Any) -> None:
        if _state() is None or not config.emulate_precision_casts:
            stock(*args)

    CppKernel.cache_dtype_convert = cache_dtype_convert  # type: ignore[method-assign]


@functools.cache
def _attach_to_inductor() -> None:
    from torch._inductor import compile_fx as inductor

    _keep_cpu_roundings()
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
            "pattern_matcher": False,  # in torch 2.11 it drops a cast to 16 bits that is followed by one back
        }
        with contextlib.ExitStack() as stack:
            # The tag keeps this code and stock code apart in the caches on disk.
            stack.enter_context(config.patch(cache_key_tag=tag + config.cache_key_tag))
            for operator, (_, in_steps) in _routing.composites().items():
                if in_steps is not None and DispatchKey.CompositeImplicitAutograd in operator.py_kernels:
                    stack.enter_context(_our_steps(operator, in_steps))
            return stock_compile(*call.args, **call.kwargs)

    inductor.compile_fx = compile_fx
