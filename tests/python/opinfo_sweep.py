"""Looks through PyTorch's OpInfo database for CPU operators whose bits follow the batch, layout or threads.

    python tests/python/opinfo_sweep.py [--stock] [NAME...]

Each sample is grown along an axis until threads share the work. Its results and gradients are then compared
with those of other layouts, of more threads, and of pieces of that axis. Any NaN equals any other.
"""

import argparse
import contextlib
import itertools
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import repro.torch
from support import threads

OPERATORS = {op.full_name: op for op in op_db}
DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.complex64, torch.complex128)
ELEMENTS = 70_000  # PyTorch shares a loop among threads in parts of at least 32,768
# These show memory as it lies, or as it was left.
ABOUT_MEMORY = ("as_strided", "empty", "new_empty", "resize", "view_as_complex")
# PyTorch does not check these operators' pivots, lengths or channels, and would read past an input's end.
SAFE_AXES = {
    "lu_unpack": (),
    "_segment_reduce": (),
    "native_batch_norm": (0,),
    "_native_batch_norm_legit": (0,),
}


def is_inexact(x):
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def is_dense(x):
    return isinstance(x, torch.Tensor) and x.layout is torch.strided


def same_bits(a, b):
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.is_complex():
        return same_bits(a.real, b.real) and same_bits(a.imag, b.imag)
    if not a.is_floating_point():
        return torch.equal(a, b)
    integer = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[a.element_size()]
    a, b = a.resolve_neg(), b.resolve_neg()
    if torch.equal(a.view(integer), b.view(integer)):
        return True
    return bool(((a.view(integer) == b.view(integer)) | (a.isnan() & b.isnan())).all())


def is_near(a, b):
    """Whether rounding could explain the difference. Zeros, or a few 16-bit values, may be near by chance."""
    if not is_inexact(a) or not a.any() or (a.element_size() == 2 and a.numel() < 16):
        return False
    step = torch.finfo(a.dtype).eps
    tolerance = 2 * step if a.element_size() == 2 else step**0.5
    return torch.allclose(
        a, b, tolerance, tolerance * b.abs().nan_to_num(0, 0).max().item() / 8, equal_nan=True
    )


def strided(x):
    return torch.stack([x, x], -1)[..., 1]


def reversed_dims(x):
    order = list(range(x.ndim))[::-1]
    return x.permute(order).contiguous().permute(order)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.ndim > 2 else x


def offset(x):
    return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)


LAYOUTS = (strided, reversed_dims, channels_last, offset)


class Trace(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.operators.add(operator)
        return operator(*args, **(kwargs or {}))


class Call:
    """One way to call an operator on a sample, as a function of the sample's tensors."""

    def __init__(self, op, sample, form):
        self.op, self.form = op, form
        self.leaves, self.structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))
        self.tensors = [x.detach().contiguous() for x in self.leaves if is_dense(x)]

    def __call__(self, tensors, layout=torch.Tensor.contiguous):
        tensors = [layout(x.clone()) for x in tensors]
        sources = [x.requires_grad_() for x in tensors if self.form == "gradient" and is_inexact(x)]
        given = iter(tensors)
        leaves = [next(given) if is_dense(x) else x for x in self.leaves]
        args, kwargs = tree_unflatten(leaves, self.structure)
        result = (self.op.inplace_variant if self.form == "in place" else self.op)(*args, **kwargs)
        if self.form == "out":
            result = self.op(*args, **kwargs, out=layout(torch.zeros(result.shape, dtype=result.dtype)))
        results = [x for x in tree_leaves(result) if is_dense(x)]
        if self.form == "gradient":
            results = [x for x in results if x.requires_grad]
            upstream = [layout(x.detach().contiguous() * 0.75 + 0.375) for x in results]
            results = torch.autograd.grad(results, sources, upstream, materialize_grads=True)
        return [x.detach() for x in results if is_dense(x)]

    def attempt(self, *args):
        """None for a call that is reported, or that PyTorch refuses."""
        try:
            return self(*args)
        except (RuntimeError, ValueError, TypeError, IndexError, AttributeError, AssertionError):
            return None

    def is_random(self):
        with Trace() as trace:
            self.attempt(self.tensors)
        return any(torch.Tag.nondeterministic_seeded in operator.tags for operator in trace.operators)


def varied(x):
    """Other values, which stay within the operator's domain as a rule."""
    return (x * torch.empty(x.shape).uniform_(0.3, 1)).to(x.dtype) if is_inexact(x) else x


def grown(tensors, members, axis, copies):
    return [
        varied(x.repeat([copies if dim == axis % x.ndim else 1 for dim in range(x.ndim)])) if member else x
        for x, member in zip(tensors, members, strict=True)
    ]


def growths(call, results):
    """Larger inputs that the operator takes, each with the axis that grew and the tensors that have it."""
    first, size = call.tensors[0], sum(x.numel() for x in results)
    for axis in SAFE_AXES.get(call.op.name, (0, -1))[: first.ndim]:
        alike = [x.ndim > 0 and x.shape[axis] == first.shape[axis] for x in call.tensors]
        as_deep = [member and x.ndim == first.ndim for x, member in zip(call.tensors, alike, strict=True)]
        for members in (as_deep, alike, [x is first for x in call.tensors]):
            trial = call.attempt(grown(call.tensors, members, axis, 3))
            if trial is not None and len(trial) == len(results) and sum(x.numel() for x in trial) <= 3 * size:
                largest = max(x.numel() for x in (*call.tensors, *results))
                elements = ELEMENTS // (50 if "chunked" in call.op.full_name else 1)  # those loop in Python
                yield grown(call.tensors, members, axis, elements // largest + 2 | 1), members, axis
                break


def follows_the_size(call, tensors, members, axis, results):
    """Whether a part of the results that ignores the rest of the axis differs when computed alone."""
    length = tensors[0].shape[axis]
    for start, count in ((0, 1), (1, 1), (0, 7), (5, 150)):
        if start + count >= length:
            continue
        pairs = list(zip(tensors, members, strict=True))
        alone = call.attempt([x.narrow(axis, start, count).contiguous() if m else x for x, m in pairs])
        for index, (whole, part) in enumerate(zip(results, alone or (), strict=False)):
            dims = [
                d for d in range(whole.ndim) if part.ndim == whole.ndim and part.shape[d] != whole.shape[d]
            ]
            if len(dims) != 1 or (whole.shape[dims[0]], part.shape[dims[0]]) != (length, count):
                continue
            expected = whole.narrow(dims[0], start, count)
            if same_bits(part, expected) or not is_near(part, expected):
                continue
            others = [varied(x) if member else x for x, member in pairs]
            for other, x in itertools.compress(zip(others, tensors, strict=True), members):
                other.narrow(axis, start, count).copy_(x.narrow(axis, start, count))
            again = call.attempt(others)
            if again and same_bits(again[index].narrow(dims[0], start, count), expected):
                return True
    return False


def differences(call, tensors, members=None, axis=None):
    results = call.attempt(tensors)
    if results is None:
        return

    def differs(*layout):
        others = call.attempt(tensors, *layout)
        return others is not None and not all(map(same_bits, results, others))

    if any(map(differs, LAYOUTS if tensors else ())):
        yield "layout"
    with threads(3):
        if differs():
            yield "threads"
    if members and follows_the_size(call, tensors, members, axis, results):
        # A value that comes from another place may be near by chance, but hardly twice.
        others = [varied(x) if member else x for x, member in zip(tensors, members, strict=True)]
        if follows_the_size(call, others, members, axis, call.attempt(others) or []):
            yield "size"


def samples_of(op, dtype, limit):
    """A few samples that differ in their options and ranks, spread over all that there are."""
    kinds = {}
    # Some samples are made by operators that strict mode refuses.
    with repro.torch.enabled() if repro.torch.is_enabled() else contextlib.nullcontext():
        offered = list(itertools.islice(op.sample_inputs_func(op, "cpu", dtype, False), 400))
    for sample in offered:
        leaves = tree_leaves((sample.input, sample.args, sample.kwargs))
        if all(x.numel() for x in leaves if is_dense(x)):
            kind = [min(x.ndim, 2) if isinstance(x, torch.Tensor) else x for x in leaves]
            kinds[repr((kind, list(sample.kwargs)))] = sample
    samples = list(kinds.values())[::-1]
    return samples[:: -(-len(samples) // limit)] if samples else []


def sweep(name, dtypes=DTYPES, limit=6):
    """What the operator's bits follow, as (cause, dtype, form), and how many calls were compared."""
    op, found, compared = OPERATORS[name], set(), 0
    forms = {"plain": True, "gradient": op.supports_autograd, "out": op.supports_out}
    forms["in place"] = op.inplace_variant is not None
    with threads(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for dtype in (dtype for dtype in dtypes if op.supports_dtype(dtype, "cpu")):
            torch.manual_seed(0)
            for sample in samples_of(op, dtype, limit):
                plain = Call(op, sample, "plain")
                results = plain.attempt(plain.tensors)
                if not results or plain.is_random():
                    continue
                sizes = [(plain.tensors,), *(growths(plain, results) if plain.tensors else ())]
                for form, inputs in itertools.product(filter(forms.get, forms), sizes):
                    found |= {(cause, dtype, form) for cause in differences(Call(op, sample, form), *inputs)}
                    compared += 1
    return found, compared


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="of OpInfos; all by default")
    parser.add_argument("--stock", action="store_true", help="without repro")
    parser.add_argument("--dtypes", nargs="+", type=lambda name: getattr(torch, name), default=DTYPES)
    parser.add_argument("--samples", type=int, default=6, help="for each operator and type")
    options = parser.parse_args()
    names = options.names or [name for name in OPERATORS if not name.startswith(ABOUT_MEMORY)]
    varying = skipped = 0
    with contextlib.nullcontext() if options.stock else repro.torch.enabled(strict=True, arithmetic="ieee"):
        for name in names:
            found, compared = sweep(name, options.dtypes, options.samples)
            varying, skipped = varying + bool(found), skipped + (not compared)
            for dtype in (dtype for dtype in options.dtypes if any(dtype in finding for finding in found)):
                causes, _, forms = map(
                    set, zip(*(finding for finding in found if dtype in finding), strict=True)
                )
                print(f"{name} in {dtype} follows {sorted(causes)} in {sorted(forms)}", flush=True)
    print(f"{varying} of {len(names)} operators vary; {skipped} are reported, random or have no such sample")
    return bool(varying)


if __name__ == "__main__":
    sys.exit(main())
