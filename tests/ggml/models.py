"""GGUF files for the tests: small random models, with the same bytes everywhere, and a pretrained one."""

import hashlib
import itertools
import json
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

QUANTISED = (Type.Q4_K, Type.Q8_0, Type.Q6_K, Type.Q4_0, Type.Q5_K, Type.MXFP4, Type.Q5_0, Type.Q4_K)
FLOATS = (Type.F16, Type.BF16, Type.F32, Type.F16)
VOCABULARY = 200  # not a multiple of packed weights' 16 rows

# Where a block has its f16 scale, and the standard deviation of random codes.
SCALES = {
    Type.Q8_0: (0, 74),
    Type.Q4_0: (0, 4.6),
    Type.Q4_1: (0, 4.6),
    Type.Q5_0: (0, 9.2),
    Type.Q4_K: (0, 260),
    Type.Q5_K: (0, 530),
    Type.Q6_K: (208, 1370),
}
# The f16 after the scale, as a multiple of it, which centres the values.
OFFSETS = {Type.Q4_K: 7.5, Type.Q5_K: 15.5, Type.Q4_1: -7.5}


def random_bytes(name, count):
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(count), np.uint8).copy()


def random_floats(name, count, deviation):
    return random_bytes(name, 2 * count).view("<i2").astype(np.float32) * np.float32(deviation / 18918)


def random_blocks(name, kind, count, deviation):
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random_bytes(name, count // values * size).reshape(-1, size)
    if kind == Type.MXFP4:
        blocks[:, 0] = 125 + np.frexp(deviation)[1] - (blocks[:, 0] & 1)
        return blocks
    place, spread = SCALES[kind]
    scale = deviation / spread * (0.75 + blocks[:, place : place + 1] / 512)
    blocks[:, place : place + 2] = scale.astype("<f2").view(np.uint8)
    if kind in OFFSETS:
        blocks[:, 2:4] = (scale * OFFSETS[kind]).astype("<f2").view(np.uint8)
    return blocks


def add_sizes(writer, *, layers, width, hidden, heads, key_heads):
    writer.add_context_length(8192)
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(100000)


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_random(path, architecture, types):
    """Two layers, whose matrices take the types in turn."""
    writer = gguf.GGUFWriter(path, architecture)
    width, hidden, head = 256, 512, 64
    add_sizes(writer, layers=2, width=width, hidden=hidden, heads=4, key_heads=2)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(VOCABULARY)
    kinds = itertools.cycle(types)

    def matrix(name, *shape, kind=None):
        kind = next(kinds) if kind is None else kind
        count, deviation = int(np.prod(shape)), 1 / np.sqrt(shape[-1])
        if kind in FLOATS:
            data = gguf.quantize(random_floats(name, count, deviation).reshape(shape), kind)
        else:
            data = random_blocks(name, kind, count, deviation).reshape(*shape[:-1], -1)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)

    def near_one(name, size):
        writer.add_tensor(f"{name}.weight", 1 + random_floats(name, size, 0.2))

    matrix("token_embd", VOCABULARY, width)
    near_one("output_norm", width)
    norms = {"attn_norm": width, "ffn_norm": width}
    if architecture == "llama":
        near_one("rope_freqs", head // 2)
    else:
        norms |= {"attn_q_norm": head, "attn_k_norm": head}
    if architecture == "qwen3":
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(4)
        writer.add_rope_scaling_orig_ctx_len(2048)
    if architecture == "qwen3moe":
        writer.add_expert_count(6)
        writer.add_expert_used_count(3)
        writer.add_expert_feed_forward_length(width)
    if architecture == "gemma3":
        norms |= {"post_attention_norm": width, "post_ffw_norm": width}
        writer.add_sliding_window(32)
        writer.add_sliding_window_pattern(2)
        writer.add_final_logit_softcapping(30)
    else:
        matrix("output", VOCABULARY, width)

    for layer in ("blk.0", "blk.1"):
        for name, size in norms.items():
            near_one(f"{layer}.{name}", size)
        for name, rows in {"q": width, "k": 2 * head, "v": 2 * head, "output": width}.items():
            matrix(f"{layer}.attn_{name}", rows, width)
        for name, shape in {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}.items():
            if architecture == "qwen3moe":
                matrix(f"{layer}.ffn_{name}_exps", 6, width, width)
            else:
                matrix(f"{layer}.ffn_{name}", *shape)
        if architecture == "qwen3moe":
            matrix(f"{layer}.ffn_gate_inp", 6, width, kind=Type.F32)
    save(writer)
    return path


def write_encoder(path, model_width):
    """A random encoder of images, in Gemma-3's form, for --mmproj."""
    writer = gguf.GGUFWriter(path, "clip")
    width, side, patch = 64, 32, 4
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("gemma3")
    writer.add_vision_image_size(side)
    writer.add_vision_patch_size(patch)
    writer.add_vision_projection_dim(model_width)
    writer.add_vision_block_count(1)
    writer.add_vision_embedding_length(width)
    writer.add_vision_feed_forward_length(width)
    writer.add_vision_head_count(2)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    shapes = {
        "v.patch_embd": (width, 3, patch, patch),
        "v.position_embd": ((side // patch) ** 2, width),
        "v.blk.0.ln1": (width,),
        "v.blk.0.ln2": (width,),
        "mm.soft_emb_norm": (width,),
        "mm.input_projection": (width, model_width),
    }
    for name in ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down"):
        shapes[f"v.blk.0.{name}"] = (width, width)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random_floats(name, int(np.prod(shape)), 0.1).reshape(shape))
    save(writer)
    return path


def write_pretrained(path, folder):
    """SmolLM2, from its safetensors, in Q8_0."""
    from safetensors.torch import load_file

    config = json.loads((Path(folder) / "config.json").read_text())
    tokenizer = json.loads((Path(folder) / "tokenizer.json").read_text())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    add_sizes(
        writer,
        layers=layers,
        width=config["hidden_size"],
        hidden=config["intermediate_size"],
        heads=heads,
        key_heads=config["num_key_value_heads"],
    )
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    head = config["hidden_size"] // heads
    for name, tensor in load_file(Path(folder) / "model.safetensors").items():
        values = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp turns neighbours, not halves
            values = values.reshape(-1, 2, head // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = Type.Q8_0 if values.ndim == 2 else Type.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(values, kind), raw_dtype=kind)
    save(writer)
    return path
