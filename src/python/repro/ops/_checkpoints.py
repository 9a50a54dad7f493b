"""Packing the tensors of each kind of quantised checkpoint, in the shapes and types that it stores.

Each tensor may have one more dimension in front, for experts.
"""

from typing import Literal, NoReturn

import torch
from torch import Tensor

from repro import _abi
from repro._library import Error, code_of
from repro._tensors import hidden_from_dynamo
from repro.ops._packed import PackedWeights, pack
from repro.ops._views import refuse

_INTEGERS = {4: "int4", 8: "int8"}
# Each type's format, and the values and bytes of its block.
_GGUF_TYPES = {
    "Q8_0": ("q8_0", 32, 34),
    "Q4_0": ("q4_0", 32, 18),
    "Q5_0": ("q5_0", 32, 22),
    "Q4_K": ("q4_k", 256, 144),
    "Q5_K": ("q5_k", 256, 176),
    "Q6_K": ("q6_k", 256, 210),
    "MXFP4": ("gguf_mxfp4", 32, 17),
}


def _refuse(name: str, rule: str, *tensors: Tensor | None) -> NoReturn:
    refuse(name, rule, *((x.shape, (), x.dtype) for x in tensors if x is not None))


def _require_matrices(name: str, *tensors: Tensor | None) -> None:
    if {x.ndim for x in tensors if x is not None} not in ({2}, {3}):
        _refuse(name, "expected matrices, or a batch of each with one for each expert", *tensors)


def _require_type(name: str, what: str, x: Tensor, *dtypes: torch.dtype) -> None:
    if x.dtype not in dtypes:
        _refuse(
            name, f"expected {what} to be {' or '.join(str(d).removeprefix('torch.') for d in dtypes)}", x
        )


def _bytes(name: str, what: str, x: Tensor, *other_types: torch.dtype) -> Tensor:
    _require_type(name, what, x, torch.uint8, *other_types)
    return x.view(torch.int8)


def _integer_format(bits: int) -> str:
    if bits not in _INTEGERS:
        raise Error(f"the codes have {bits!r} bits, but repro takes 4 or 8")
    return _INTEGERS[bits]


def _group(group_size: int | None) -> int:
    return 0 if group_size is None or group_size == -1 else group_size


def _by_row(x: Tensor, codes: Tensor) -> Tensor:
    """A value for all the weights, for each matrix or for each row, as a column. Any other shape is kept."""
    x = x[(..., *[None] * (codes.ndim - x.ndim))]
    spreads = x.ndim == codes.ndim and all(
        a in (1, b) for a, b in zip(x.shape, (*codes.shape[:-1], 1), strict=True)
    )
    return x.expand(*codes.shape[:-1], 1) if spreads else x


def _refuse_activation_order(name: str, g_idx: Tensor | None, cols: int, group: int) -> None:
    if g_idx is None or g_idx.is_meta or g_idx.numel() == 0:
        return
    if g_idx.shape[-1:] != (cols,):
        _refuse(name, f"expected g_idx to have {cols} columns", g_idx)
    if (g_idx != torch.arange(cols, device=g_idx.device) // (group or cols)).any():
        raise Error(
            f"{name}: g_idx does not take the columns in order, {group or cols} to a group. Checkpoints in "
            "activation order (desc_act, or actorder=group) are not supported"
        )


@hidden_from_dynamo
def pack_gptq(
    qweight: Tensor,
    qzeros: Tensor | None,
    scales: Tensor,
    g_idx: Tensor | None = None,
    *,
    bits: int,
    group_size: int,
    checkpoint_format: Literal["gptq", "gptq_v2"],
) -> PackedWeights:
    """GPTQ's int4 or int8. The options are those of the checkpoint's config, whose default format is "gptq".

    Without `qzeros` the weights are symmetric. A `g_idx` in activation order is refused.
    """
    format, group = _integer_format(bits), _group(group_size)
    less_one = code_of("checkpoint_format", checkpoint_format, {"gptq": True, "gptq_v2": False})
    _require_matrices("pack_gptq", qweight, qzeros, scales)
    _require_type("pack_gptq", "qweight", qweight, torch.int32)
    cols = qweight.shape[-2] * 32 // bits
    _refuse_activation_order("pack_gptq", g_idx, cols, group)
    return pack(
        "pack_gptq",
        format,
        (qweight.shape[-1], cols),
        codes=qweight.mT,
        scales=scales.mT,
        group=group,
        zero_points=None if qzeros is None else qzeros.mT,
        zero_point_order=_abi.CODES_ALONG_COLS,
        zero_points_less_one=less_one and qzeros is not None,
    )


@hidden_from_dynamo
def pack_awq(qweight: Tensor, qzeros: Tensor, scales: Tensor, *, group_size: int) -> PackedWeights:
    """AWQ's int4, of the usual version "gemm", whose `qweight` is K x N/8."""
    _require_matrices("pack_awq", qweight, qzeros, scales)
    return pack(
        "pack_awq",
        "int4",
        (qweight.shape[-1] * 8, qweight.shape[-2]),
        codes=qweight.mT,
        code_order=_abi.CODES_AWQ,
        scales=scales.mT,
        group=_group(group_size),
        zero_points=qzeros.mT,
        zero_point_order=_abi.CODES_AWQ,
    )


@hidden_from_dynamo
def pack_int(
    weight: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    g_idx: Tensor | None = None,
    *,
    bits: int,
    group_size: int | None = None,
) -> PackedWeights:
    """The int4 or int8 of compressed-tensors, or the int8 of `torch._weight_int8pack_mm`.

    `weight` is N x K of int8, or the int32 `weight_packed`. Without `group_size` there is one scale, or one
    for each row. A `g_idx` in activation order is refused.
    """
    format, group = _integer_format(bits), _group(group_size)
    _require_type("pack_int", "the weight", weight, torch.int8, torch.int32)
    is_signed = weight.dtype is torch.int8
    scale = scale if group else _by_row(scale, weight)
    are_points_packed = zero_point is not None and zero_point.dtype is torch.int32 and not is_signed
    if zero_point is not None and not are_points_packed:
        _require_type("pack_int", "the zero point", zero_point, torch.int8)
        if not is_signed:  # then it must count from 0, as the codes do
            zero_point = (zero_point.int() + 2 ** (bits - 1)).to(torch.uint8).view(torch.int8)
        zero_point = zero_point if group else _by_row(zero_point, weight)
    _require_matrices("pack_int", weight, scale, zero_point)
    if is_signed and bits == 4 and not weight.is_meta and ((weight < -8) | (weight > 7)).any():
        raise Error("pack_int: the weight has codes of more than 4 bits, which run from -8 to 7")
    cols = weight.shape[-1] * (1 if is_signed else 32 // bits)
    _refuse_activation_order("pack_int", g_idx, cols, group)
    return pack(
        "pack_int",
        format,
        (weight.shape[-2], cols),
        codes=weight,
        code_order=_abi.CODES_ONE_EACH if is_signed else _abi.CODES_ALONG_ROWS,
        signed_codes=is_signed,
        scales=scale,
        group=group,
        zero_points=zero_point,
        zero_point_order=_abi.CODES_ALONG_COLS if are_points_packed else _abi.CODES_ONE_EACH,
    )


@hidden_from_dynamo
def pack_fp8(weight: Tensor, scale: Tensor, *, block: tuple[int, int] | None = None) -> PackedWeights:
    """N x K of e4m3, times one scale, one for each row, or one for each `block` of rows and columns."""
    _require_type("pack_fp8", "the weight", weight, torch.float8_e4m3fn)
    scale = scale if block else _by_row(scale, weight)
    _require_matrices("pack_fp8", weight, scale)
    rows_per_scale, group = block or (1, 0)
    shape = (weight.shape[-2], weight.shape[-1])
    return pack(
        "pack_fp8", "fp8", shape, codes=weight, scales=scale, group=group, rows_per_scale=rows_per_scale
    )


@hidden_from_dynamo
def pack_mxfp4(weight: Tensor, scale: Tensor) -> PackedWeights:
    """N x K/2 bytes as in compressed-tensors, or N x K/32 x 16 as in gpt-oss, and N x K/32 exponents."""
    codes = _bytes("pack_mxfp4", "the weight", weight, torch.float4_e2m1fn_x2)
    scale = _bytes("pack_mxfp4", "the scale", scale, torch.float8_e8m0fnu)
    if codes.shape == (*scale.shape, 16):
        codes = codes.flatten(-2)
    _require_matrices("pack_mxfp4", codes, scale)
    return pack("pack_mxfp4", "mxfp4", (codes.shape[-2], codes.shape[-1] * 2), codes=codes, scales=scale)


@hidden_from_dynamo
def pack_nvfp4(
    weight: Tensor, scale: Tensor, *, global_scale: Tensor | None = None, scale_2: Tensor | None = None
) -> PackedWeights:
    """N x K/2 bytes, and N x K/16 scales of e4m3.

    Those are divided by compressed-tensors' `global_scale`, or multiplied by ModelOpt's `scale_2`. Either is
    one float32, or one for each row.
    """
    second = scale_2 if global_scale is None else global_scale
    if second is None or (scale_2 is not None and global_scale is not None):
        raise TypeError("pack_nvfp4: pass either global_scale or scale_2")
    codes = _bytes("pack_nvfp4", "the weight", weight, torch.float4_e2m1fn_x2)
    second = _by_row(second, codes)
    _require_matrices("pack_nvfp4", codes, scale, second)
    return pack(
        "pack_nvfp4",
        "nvfp4",
        (codes.shape[-2], codes.shape[-1] * 2),
        codes=codes,
        scales=scale,
        row_scales=second,
        row_scales_divide=scale_2 is None,
    )


@hidden_from_dynamo
def pack_gguf(blocks: Tensor, tensor_type: str) -> PackedWeights:
    """A GGUF tensor of a type such as "Q4_K". Each row of `blocks` holds the bytes of a row of weights."""
    if tensor_type not in _GGUF_TYPES:
        raise Error(f"pack_gguf: the type is {tensor_type!r}, but repro takes {', '.join(_GGUF_TYPES)}")
    format, values, size = _GGUF_TYPES[tensor_type]
    _require_matrices("pack_gguf", blocks)
    if blocks.shape[-1] % size:
        _refuse("pack_gguf", f"expected rows of whole {tensor_type} blocks, of {size} bytes each", blocks)
    codes = _bytes("pack_gguf", "the blocks", blocks)
    shape = (codes.shape[-2], codes.shape[-1] // size * values)
    return pack("pack_gguf", format, shape, codes=codes if codes.stride(-1) == 1 else codes.contiguous())
