"""Tells whether a prompt gets the same bits however it is run, and if not, where they first differ."""

import contextlib
import dataclasses
import shutil
import subprocess
import tempfile
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from repro.torch._check._blame import bits, first_culprit
from repro.torch._check._trace import traced
from repro.torch._check._ways import Prompt, Way, ways_to_run
from repro.torch._report import UncoveredWarning
from repro.torch._switch import enabled, is_enabled


@dataclasses.dataclass(frozen=True)
class Difference:
    """One way of running the prompt that gave other bits than running it alone."""

    __module__ = "repro.torch"

    way: str
    differing: int  # elements of the model's outputs
    elements: int
    module: str | None  # its name in `named_modules`; None if no operator could be blamed
    operator: str | None
    line: str | None
    skipped_step: str | None  # one that leads to the operator, and that this way does not take
    diff: str  # what `repro-check diff` says of the operator's results, or else of the outputs

    def __str__(self) -> str:
        lines = [f"{self.way}: {self.differing} of the output's {self.elements} elements differ"]
        if self.operator is None:
            lines.append("No operator could be blamed: the cause is in compiled code, or does not repeat.")
        else:
            lines.append(f"First in {self.module or 'the model itself'}: {self.operator}, at {self.line}")
        if self.skipped_step is not None:
            lines.append(f"The model uses another formula here, without {self.skipped_step}")
        return "\n".join([lines[0], textwrap.indent("\n".join([*lines[1:], self.diff]), "  ")])


@dataclasses.dataclass(frozen=True)
class CheckReport:
    """It is true if every way gave the same bits."""

    __module__ = "repro.torch"

    ways: list[str]
    differences: list[Difference]
    uncovered: list[str]  # what routing reported meanwhile

    def __bool__(self) -> bool:
        return not self.differences

    def __str__(self) -> str:
        failed = [difference.way for difference in self.differences]
        same = ", ".join(way for way in self.ways if way not in failed)
        lines = ["The model is not invariant." if failed else "The model is invariant on this input."]
        lines += [f"The same bits as alone: {same}."] if same else []
        return "\n".join([*lines, *map(str, self.differences), *self.uncovered])


def _diff(alone: Tensor, other: Tensor) -> str:
    program = shutil.which("repro-check")
    if program is None:
        return "With repro-check on the PATH, its report on the values would follow."
    with tempfile.TemporaryDirectory() as folder:
        for name, values in (("alone.pt", alone), ("other.pt", other)):
            torch.save({"values": values.clone()}, Path(folder, name))
        result = subprocess.run(
            [program, "diff", "alone.pt", "other.pt"], cwd=folder, capture_output=True, text=True
        )
    return (result.stdout + result.stderr).rstrip()


def _difference(alone: Way, expected: list[Tensor], way: Way) -> Difference | None:
    actual = way.run()
    expected = expected if way.gives_every_output else expected[:1]
    shapes = [[list(x.shape) for x in outputs] for outputs in (expected, actual)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            f"the prompt's outputs have the shapes {shapes[0]} alone, but {shapes[1]} {way.name}: "
            "wrap the model in one that returns only what belongs to the prompt"
        )
    pairs = [(a.cpu(), b.cpu()) for a, b in zip(expected, actual, strict=True)]
    counts = [int((bits(a) != bits(b)).sum()) for a, b in pairs]
    if not any(counts):
        return None
    output = next(place for place, count in enumerate(counts) if count)
    reference, outputs = traced(alone)
    culprit = first_culprit(reference.writers_of(outputs[output]), traced(way)[0])
    summary = (way.name, sum(counts), sum(a.numel() for a, _ in pairs))
    if culprit is None:
        return Difference(*summary, None, None, None, None, _diff(*pairs[output]))
    step, skipped, values = culprit
    formula = None if skipped is None else f"{skipped.operator} in {skipped.module}, at {skipped.line}"
    return Difference(*summary, step.module, step.operator, step.line, formula, _diff(*values))


@contextlib.contextmanager
def _in_inference(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


def check(
    model: torch.nn.Module,
    inputs: Tensor | Mapping[str, Any],
    *,
    batch_sizes: Sequence[int] = (2, 17),
    cpu: bool = False,
    routed: bool = True,
) -> CheckReport:
    """Runs one prompt alone, again, batched, padded and decoded, and compares the bits of the outputs.

    The model runs in `eval` mode, and is left as it was. Padding and decoding need a model that takes tokens
    as those of transformers do. The report lists the ways that were run.

    Args:
        inputs: the model's argument, or its keyword arguments, for a batch of one.
        batch_sizes: the prompt comes last in each batch, after inputs that are made up.
        cpu: also runs a copy of the model on the CPU, with the GPU's arithmetic.
        routed: turns routing on, unless it is on already. Without it, you check stock PyTorch.
    """
    if min(batch_sizes, default=2) < 2:
        raise ValueError(f"batch_sizes is {list(batch_sizes)}, but each must be at least 2")
    scope = enabled() if routed and not is_enabled() else contextlib.nullcontext()
    with scope, _in_inference(model), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UncoveredWarning)
        alone, *ways = ways_to_run(model, Prompt(inputs), batch_sizes, cpu)
        # A model may write its next output into the same memory.
        expected = [output.clone() for output in alone.run()]
        if any(x.numel() and x.isnan().all() for x in expected):
            raise ValueError("an output of the model is all NaN, which would hide any difference")
        differences = [_difference(alone, expected, way) for way in ways]
    for other in caught:
        if other.category is not UncoveredWarning:
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    uncovered = dict.fromkeys(str(x.message) for x in caught if x.category is UncoveredWarning)
    return CheckReport([way.name for way in ways], [x for x in differences if x is not None], list(uncovered))
