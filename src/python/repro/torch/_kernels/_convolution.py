"""Convolutions, as a batched product of each group's weights with the image's patches.

A plain convolution takes an *image* to its *features*. A transposed one, like the plain one's gradient, takes
features to an image.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from repro._tensors import FLOATS, accumulator_type
from repro.torch._arguments import refuse, require_factors
from repro.torch._kernels._products import baddbmm, bmm
from repro.torch._kernels._reductions import sum_of
from repro.torch._report import NotOurs

Sizes = Sequence[int]
_MOST_PATCH_ELEMENTS = 1 << 27  # at once, unless one image has more


class _Geometry(NamedTuple):
    kernel: Sizes
    stride: Sizes
    padding: Sizes
    dilation: Sizes
    groups: int

    def windows(self, padded: Tensor, places: Sizes) -> Tensor:
        """A view: [groups, batch, *places, channels of a group, *kernel]."""
        (batch, channels), (to_image, to_channel, *steps) = padded.shape[:2], padded.stride()
        channels //= self.groups
        to_place, to_tap = (map(int.__mul__, steps, factors) for factors in (self.stride, self.dilation))
        return padded.as_strided(
            (self.groups, batch, *places, channels, *self.kernel),
            (to_channel * channels, to_image, *to_place, to_channel, *to_tap),
        )

    def patches(self, image: Tensor, places: Sizes) -> Tensor:
        """[groups, batch * places, channels of a group * kernel]"""
        if any(self.padding):
            image = torch.constant_pad_nd(image, [size for size in reversed(self.padding) for _ in "<>"])
        return self.windows(image, places).flatten(2 + len(places)).flatten(1, -2)

    def by_group(self, features: Tensor) -> Tensor:
        """A view: [groups, batch, *places, channels of a group]."""
        grouped = torch.unflatten(features, 1, (self.groups, features.shape[1] // self.groups))
        return grouped.movedim((1, 2), (0, -1))

    def matrices(self, weight: Tensor) -> Tensor:
        """[groups, features of a group, channels of a group * kernel]"""
        return torch.unflatten(weight.flatten(1), 0, (self.groups, len(weight) // self.groups))

    def pieces(self, image: Tensor, features: Tensor) -> list[tuple[Tensor, Tensor]]:
        elements = image.shape[1] * math.prod((*self.kernel, *features.shape[2:]))
        count = max(_MOST_PATCH_ELEMENTS // max(elements, 1), 1)
        return list(zip(image.split(count), features.split(count), strict=True))


def _geometry(weight: Tensor, groups: int, *options: Sizes) -> _Geometry:
    stride, padding, dilation = (_for_each_dimension(weight, option) for option in options)
    if min(*stride, *dilation, *weight.shape[2:], groups) < 1 or min(padding) < 0 or len(weight) % groups:
        rule = "expected a positive kernel, stride and dilation, no negative padding, and equal groups"
        refuse("convolution", f"{rule}, with {list(options)} and {groups} groups", weight)
    return _Geometry(weight.shape[2:], stride, padding, dilation, groups)


def _for_each_dimension(weight: Tensor, option: Sizes) -> Sizes:
    if len(option) not in (1, weight.ndim - 2):
        refuse("convolution", f"expected one value, or one for each dimension, unlike {list(option)}", weight)
    return list(option) * ((weight.ndim - 2) // len(option))


def memory_format(x: Tensor, weight: Tensor) -> torch.memory_format:
    """Of the result, as PyTorch's own kernels choose it."""
    of_x = suggest_memory_format(x)
    return suggest_memory_format(weight) if of_x is torch.contiguous_format else of_x


def _write_features(
    features: Tensor, image: Tensor, weight: Tensor, bias: Tensor | None, geometry: _Geometry
) -> Tensor:
    matrices = geometry.matrices(weight).mT
    for source, target in geometry.pieces(image, features):
        patches, into = geometry.patches(source, target.shape[2:]), geometry.by_group(target)
        if bias is None:
            products = bmm(patches, matrices)
        else:
            products = baddbmm(bias.reshape(geometry.groups, 1, matrices.shape[2]), patches, matrices)
        into.copy_(products.view(into.shape))
    return features


def _write_image(
    image: Tensor, features: Tensor, weight: Tensor, bias: Tensor | None, geometry: _Geometry
) -> Tensor:
    """Each tap's products are added in turn, unrounded, and then the bias."""
    matrices, wide = geometry.matrices(weight), accumulator_type(weight.dtype)
    bounds = list(zip(image.shape[2:], geometry.padding, strict=True))
    for target, source in geometry.pieces(image, features):
        total = source.new_zeros((*target.shape[:2], *(size + 2 * edge for size, edge in bounds)), dtype=wide)
        windows = geometry.windows(total, source.shape[2:])
        products = bmm(geometry.by_group(source).flatten(1, -2), matrices, wide).view(windows.shape)
        for tap in itertools.product(*map(range, geometry.kernel)):
            of_tap: Any = (..., *tap)
            windows[of_tap].add_(products[of_tap])
        for dim, (size, edge) in enumerate(bounds, 2):
            total = total.narrow(dim, edge, size)
        target.copy_(total if bias is None else total + bias.view(len(bias), *[1] * len(bounds)))
    return image


def _weight_gradient(image: Tensor, features: Tensor, weight: Tensor, geometry: _Geometry) -> Tensor:
    total = weight.new_zeros(weight.shape, dtype=accumulator_type(weight.dtype))
    for of_image, of_features in geometry.pieces(image, features):
        rows, patches = (
            geometry.by_group(of_features).flatten(1, -2),
            geometry.patches(of_image, features.shape[2:]),
        )
        total += bmm(rows.mT, patches, total.dtype).view(weight.shape)
    return torch.empty_like(weight).copy_(total)


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    require_factors("convolution", x, weight)
    if not 2 < x.ndim == weight.ndim:
        refuse("convolution", "expected a batch with as many dimensions as the weight", x, weight)
    geometry = _geometry(weight, groups, stride, padding, dilation)
    taken, given = (weight.shape[1] * groups, len(weight))[:: -1 if transposed else 1]
    if x.shape[1] != taken or (bias is not None and (bias.shape, bias.dtype) != ((given,), x.dtype)):
        rule = f"expected {taken} channels, and any bias to have {given} elements of the same dtype"
        refuse("convolution", rule, x, weight, bias)
    sizes = []
    extras = _for_each_dimension(weight, output_padding if transposed else [0])
    for size, extra, taps, step, edge, gap in zip(x.shape[2:], extras, *geometry[:4], strict=True):
        if not 0 <= extra < max(step, gap):
            refuse(
                "convolution", f"expected an output padding below the stride or dilation, unlike {extra}", x
            )
        reach = gap * (taps - 1) + 1 - 2 * edge
        sizes.append((size - 1) * step + reach + extra if transposed else (size - reach) // step + 1)
    if min(sizes) < 1:
        refuse("convolution", "expected a padded input that is as large as the kernel", x, weight)
    out = torch.empty(
        (len(x), given, *sizes), dtype=x.dtype, device=x.device, memory_format=memory_format(x, weight)
    )
    return (_write_image if transposed else _write_features)(out, x, weight, bias, geometry)


def convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_shape: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    if x.dtype not in FLOATS:
        raise NotOurs
    geometry = _geometry(weight, groups, stride, padding, dilation)
    write, (image, features) = (_write_features, (grad, x)) if transposed else (_write_image, (x, grad))
    return (
        write(torch.empty_like(x), grad, weight, None, geometry) if wanted[0] else None,
        _weight_gradient(image, features, weight, geometry) if wanted[1] else None,
        sum_of(grad, [0, *range(2, grad.ndim)]) if wanted[2] else None,
    )
