"""Random tensors as checkpoints store them. Each function returns packed weights, and their exact values."""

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
    codes, zeros, scale, values = integers(shape, bits, shape[-1] if group == -1 else group)
    stored_zeros = (zeros - int(checkpoint_format == "gptq")) % 2**bits
    g_idx = torch.arange(shape[-1]) // (shape[-1] if group == -1 else group)
    tensors = words(codes, bits).mT, words(stored_zeros.mT, bits), scale.mT, g_idx.int()
    tensors = (x.contiguous().to(device) for x in tensors)
    return ops.pack_gptq(*tensors, bits=bits, group_size=group, checkpoint_format=checkpoint_format), values


def awq(shape, device):
    codes, zeros, scale, values = integers(shape, 4, 64)
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    tensors = words(codes.mT, 4, order), words(zeros.mT, 4, order), scale.mT
    return ops.pack_awq(*(x.contiguous().to(device) for x in tensors), group_size=64), values


def int8(shape, device):
    codes, scale = torch.randint(-128, 128, shape, dtype=torch.int8), scales(*shape[:-1])
    return ops.pack_int(codes.to(device), scale.to(device), bits=8), codes * scale.float()[..., None]


def fp8(shape, device):
    weight, scale = torch.randn(shape).to(torch.float8_e4m3fn), scales(*shape[:-2], dtype=torch.float32)
    return ops.pack_fp8(weight.to(device), scale.to(device)), weight.float() * scale[..., None, None]


def gpt_oss(shape, device):
    blocks = random_bytes(*shape[:-1], shape[-1] // 32, 16)
    exponents = random_bytes(*blocks.shape[:-1], below=8) + 120
    values = torch.ldexp(E2M1[nibbles(blocks)], exponents[..., None].int() - 127).flatten(-2)
    return ops.pack_mxfp4(blocks.to(device), exponents.to(device)), values


def modelopt(shape, device):
    weight = random_bytes(*shape[:-1], shape[-1] // 2)
    scale = random_bytes(*shape[:-1], shape[-1] // 16, below=80).view(torch.float8_e4m3fn)
    second = scales(*shape[:-2], dtype=torch.float32)
    values = E2M1[nibbles(weight)] * spread(scale.float() * second[..., None, None], 16, shape[-1])
    return ops.pack_nvfp4(weight.to(device), scale.to(device), scale_2=second.to(device)), values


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
    "int8": int8,
    "fp8": fp8,
    "gpt_oss": gpt_oss,
    "modelopt": modelopt,
}
