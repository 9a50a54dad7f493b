"""Records each operator that a model runs: where, from which earlier steps, and with what result."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from repro.torch import _lines, _uncovered
from repro.torch._check._ways import Way

# A larger result that the inputs have no part in is a converted weight, and is not kept.
_MOST_CONSTANT_ELEMENTS = 1 << 16


@dataclasses.dataclass(eq=False)
class Step:
    order: int
    call: int  # of the model, which decoding calls for each token
    site: Hashable  # the same in every run that comes here
    module: str
    operator: str
    line: str
    computes: bool  # rather than moves values
    is_constant: bool
    sources: list["Step"]
    result: Tensor | None  # on the CPU, if it is worth comparing


def _tensors(tree: Any) -> list[Tensor]:
    return [x for x in tree_leaves(tree) if isinstance(x, Tensor) and x.layout is torch.strided]


def _memory(x: Tensor) -> int:
    return int(x.untyped_storage()._cdata)


class Trace(TorchDispatchMode):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[Step] = []
        self.calls = 0
        self._modules: list[str] = []
        self._writers: dict[int, list[Step]] = {}  # the last to write each memory, which views share
        self._weights = {_memory(x) for x in _tensors([*model.parameters(), *model.buffers()])}

    def enter(self, name: str, *_: Any) -> None:
        self.calls += not self._modules
        self._modules.append(name)

    def leave(self, *_: Any) -> None:
        self._modules.pop()

    def writers_of(self, x: Tensor) -> list[Step]:
        return self._writers.get(_memory(x), [])

    def _is_constant(self, x: Tensor) -> bool:
        writers = self.writers_of(x)
        return all(step.is_constant for step in writers) if writers else _memory(x) in self._weights

    def __torch_dispatch__(self, operator: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        inputs = _tensors((args, kwargs))
        read = {_memory(x) for x in inputs}
        written = [x for x in _tensors(result) if operator._schema.is_mutable or _memory(x) not in read]
        if not self._modules:
            for x in written:
                self._writers.pop(_memory(x), None)  # the memory may have had another use
        elif written:
            step = self._step(operator, inputs, written[0])
            self.steps.append(step)
            self._writers.update((_memory(x), [step]) for x in written)
        return result

    def _step(self, operator: OpOverload, inputs: list[Tensor], result: Tensor) -> Step:
        name = str(operator.overloadpacket)
        frames = [
            frame
            for frame in _lines.frames()
            if frame.f_code.co_name == "_call_impl" or _lines.is_users(frame)
        ]
        in_module = itertools.takewhile(_lines.is_users, frames)
        is_constant = all(map(self._is_constant, inputs))
        is_kept = type(result) is Tensor and result.is_floating_point() and "empty" not in name
        is_kept = is_kept and not (is_constant and result.numel() > _MOST_CONSTANT_ELEMENTS)
        computes = torch.Tag.pointwise in operator.tags or _uncovered.reduces(operator.name())
        return Step(
            order=len(self.steps),
            call=self.calls,
            site=(self._modules[-1], name, *((frame.f_code, frame.f_lasti) for frame in in_module)),
            module=self._modules[-1],
            operator=name,
            line=_lines.line_of(next(filter(_lines.is_users, frames))),
            computes=is_kept and computes and name != "aten.clone",
            is_constant=is_constant,
            sources=[step for x in inputs for step in self.writers_of(x)],
            result=result.detach().to("cpu", copy=True) if is_kept else None,
        )


def traced(way: Way) -> tuple[Trace, list[Tensor]]:
    trace = Trace(way.model)
    with contextlib.ExitStack() as hooks:
        for name, module in way.model.named_modules():
            enter = functools.partial(trace.enter, name)
            hooks.enter_context(module.register_forward_pre_hook(enter, prepend=True))
            hooks.enter_context(module.register_forward_hook(trace.leave, always_call=True))
        with trace:
            return trace, way.run()
