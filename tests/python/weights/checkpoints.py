"""Random tensors as each kind of checkpoint stores them."""

from typing import NamedTuple

import torch

from repro import ops

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# The values and bytes of a block, and where its float16 factors start.
GGUF_BLOCKS = {
    "Q8_0": (32, 34, [0]),
    "Q4_0": (32, 18, [0]),
    "Q5_0": (32, 22, [0]),
    "Q4_K": (256, 144, [0, 2]),
    "Q5_K": (256, 176, [0, 2]),
    "Q6_K": (256, 210, [208]),
    "MXFP4": (32, 17, []),
}


class Checkpoint(NamedTuple):
    weights: ops.PackedWeights
    values: torch.Tensor  # in float32, on the CPU
    tensors: dict[str, torch.Tensor]
    kind: str  # for repro-check


def stored(device, **tensors):
    return {name: x.contiguous().to(device) for name, x in tensors.items()}


def scales(*shape, dtype=torch.float16):
    return (torch.rand(shape) / 16 + 0.01).to(dtype)


def random_bytes(*shape, below=256):
    return torch.randint(below, shape, dtype=torch.uint8)


def words(codes, bits, order=None):
    """Neighbours along the last dimension share an int32, whose lowest bits take the first of `order`."""
    each = 32 // bits
    codes = codes.long().unflatten(-1, (-1, each))[..., order or list(range(each))]
    return (codes << torch.arange(0, 32, bits)).sum(-1).to(torch.int32)


def spread(by_group, group, cols):
    return by_group.repeat_interleave(group, -1)[..., :cols]


def nibbles(data):
    return torch.stack([data & 15, data >> 4], -1).flatten(-2).long()


def integers(shape, bits, group):
    groups = (*shape[:-1], -(-shape[-1] // group))
    codes, zeros, scale = torch.randint(2**bits, shape), torch.randint(2**bits, groups), scales(*groups)
    values = (codes - spread(zeros, group, shape[-1])) * spread(scale.float(), group, shape[-1])
    return codes, zeros, scale, values


def gptq(shape, device, bits=4, group=128, checkpoint_format="gptq"):
    length = shape[-1] if group == -1 else group
    codes, zeros, scale, values = integers(shape, bits, length)
    zeros = (zeros - int(checkpoint_format == "gptq")) % 2**bits
    g_idx = torch.arange(shape[-1]).int() // length
    tensors = stored(
        device, qweight=words(codes, bits).mT, qzeros=words(zeros.mT, bits), scales=scale.mT, g_idx=g_idx
    )
    weights = ops.pack_gptq(**tensors, bits=bits, group_size=group, checkpoint_format=checkpoint_format)
    return Checkpoint(weights, values, tensors, checkpoint_format)


def awq(shape, device):
    codes, zeros, scale, values = integers(shape, 4, 64)
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    tensors = stored(
        device, qweight=words(codes.mT, 4, order), qzeros=words(zeros.mT, 4, order), scales=scale.mT
    )
    return Checkpoint(ops.pack_awq(**tensors, group_size=64), values, tensors, "awq")


def int4(shape, device, packs_zero_points=True):
    codes, zeros, scale, values = integers(shape, 4, 16)
    zeros = words(zeros.mT, 4).mT if packs_zero_points else (zeros - 8).char()
    tensors = stored(device, weight_packed=words(codes, 4), weight_scale=scale, weight_zero_point=zeros)
    return Checkpoint(ops.pack_int(*tensors.values(), bits=4, group_size=16), values, tensors, "int")


def int8(shape, device):
    codes, scale = torch.randint(-128, 128, shape, dtype=torch.int8), scales(*shape[:-1])
    tensors = stored(device, weight=codes, weight_scale=scale)
    return Checkpoint(
        ops.pack_int(*tensors.values(), bits=8), codes * scale.float()[..., None], tensors, "int"
    )


def fp8(shape, device):
    weight, scale = torch.randn(shape).to(torch.float8_e4m3fn), scales(*shape[:-2], dtype=torch.float32)
    tensors = stored(device, weight=weight, weight_scale=scale)
    return Checkpoint(
        ops.pack_fp8(*tensors.values()), weight.float() * scale[..., None, None], tensors, "fp8"
    )


def fp8_blocks(shape, device):
    rows, cols = shape[-2:]
    weight = torch.randn(shape).to(torch.float8_e4m3fn)
    scale = scales(*shape[:-2], -(-rows // 16), -(-cols // 128), dtype=torch.float32)
    values = weight.float() * spread(spread(scale, 128, cols).mT, 16, rows).mT
    tensors = stored(device, weight=weight, weight_scale_inv=scale)
    return Checkpoint(ops.pack_fp8(*tensors.values(), block=(16, 128)), values, tensors, "fp8")


def gpt_oss(shape, device):
    blocks = random_bytes(*shape[:-1], shape[-1] // 32, 16)
    exponents = random_bytes(*blocks.shape[:-1], below=8) + 120
    values = torch.ldexp(E2M1[nibbles(blocks)], exponents[..., None].int() - 127).flatten(-2)
    tensors = stored(device, blocks=blocks, scales=exponents)
    return Checkpoint(ops.pack_mxfp4(*tensors.values()), values, tensors, "mxfp4")


def nvfp4(shape, device, second_name="scale_2", apply=torch.mul):
    weight = random_bytes(*shape[:-1], shape[-1] // 2)
    scale = random_bytes(*shape[:-1], shape[-1] // 16, below=80).view(torch.float8_e4m3fn)
    second = scales(*shape[:-2], dtype=torch.float32)
    values = E2M1[nibbles(weight)] * spread(apply(scale.float(), second[..., None, None]), 16, shape[-1])
    tensors = stored(device, weight=weight, weight_scale=scale, **{f"weight_{second_name}": second})
    weights = ops.pack_nvfp4(**{name.removeprefix("weight_"): x for name, x in tensors.items()})
    return Checkpoint(weights, values, tensors, "nvfp4")


def gpu_int4_layout(codes, inner_k_tiles):
    """What `torch._convert_weight_to_int4pack` makes on a GPU."""
    sizes = (len(codes) // 8, codes.shape[1] // (16 * inner_k_tiles), 32, inner_k_tiles // 2, 8)
    tile, span, thread, word, place = torch.meshgrid(*map(torch.arange, sizes), indexing="ij")
    cols = (
        32 * (span * sizes[3] + word) + 2 * (thread % 4) + torch.tensor([0, 8, 16, 24, 1, 9, 17, 25])[place]
    )
    return words(codes[8 * tile + thread // 4, cols], 4).squeeze(-1)


def torch_int4(shape, dtype, group=64):
    """The codes, the scales and zeros, and the values in float64."""
    codes = torch.randint(16, shape)
    scale = scales(shape[0], shape[1] // group, dtype=dtype)
    zero = ((torch.rand(scale.shape) + 1) / 64).to(dtype)
    values = (codes - 8) * spread(scale.double(), group, shape[1]) + spread(zero.double(), group, shape[1])
    return codes, torch.stack([scale.T, zero.T], -1), values


def gguf_blocks(tensor_type, shape):
    values, size, factors = GGUF_BLOCKS[tensor_type]
    blocks = random_bytes(*shape[:-1], shape[-1] // values, size)
    for at in factors:
        blocks[..., at : at + 2] = scales(*blocks.shape[:-1], 1).view(torch.uint8)
    if not factors:
        blocks[..., 0] = blocks[..., 0] % 16 + 116
    return blocks.flatten(-2)


KINDS = {
    "gptq": gptq,
    "gptq_v2": lambda *args: gptq(*args, group=32, checkpoint_format="gptq_v2"),
    "gptq_int8": lambda *args: gptq(*args, bits=8, group=-1),
    "awq": awq,
    "int4": int4,
    "int4_plain_zero_points": lambda *args: int4(*args, packs_zero_points=False),
    "int8": int8,
    "fp8": fp8,
    "fp8_blocks": fp8_blocks,
    "gpt_oss": gpt_oss,
    "modelopt": nvfp4,
    "nvfp4": lambda *args: nvfp4(*args, "global_scale", torch.div),
}
