"""Small models of transformers, whose weights are the same on every machine and with every release."""

import hashlib
import zlib

import numpy as np
import torch
import transformers

VOCABULARY = 96
_DECODER = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
_WINDOWED = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"moe_intermediate_size": 32, "num_experts_per_tok": 3}
_LATENT = {
    "q_lora_rank": 48,
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 48,
    "v_head_dim": 32,
}
DECODERS = {
    "llama": {},
    "qwen3": {},
    "qwen3_moe": {**_EXPERTS, "num_experts": 8, "norm_topk_prob": True},
    "gemma3_text": {**_WINDOWED, "final_logit_softcapping": 7.0, "query_pre_attn_scalar": 48},
    "gpt_oss": {**_WINDOWED, "num_local_experts": 8, "num_experts_per_tok": 3},
    "deepseek_v3": {
        **_EXPERTS,
        **_LATENT,
        **{"head_dim": 16, "num_key_value_heads": 4, "n_routed_experts": 8, "n_group": 4, "topk_group": 2},
        "first_k_dense_replace": 1,
    },
}


def seeded(name, *shape):
    """Uniform in [-1, 1). NumPy promises that this generator's integers never change."""
    integers = np.random.RandomState(zlib.crc32(name.encode())).randint(-(2**23), 2**23, shape)
    return torch.from_numpy(integers.astype(np.float32) / 2**23)


def tokens(name, *shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).randint(1, VOCABULARY, shape))


def build(kind, name, device="cpu", dtype=torch.float32, **options):
    """Call it with routing on: a model computes its rotary frequencies when it is made."""
    model = kind.from_config(transformers.AutoConfig.for_model(name, **options), dtype=dtype)
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            values = seeded(key, *parameter.shape) / 8
            # Releases differ in which weights they keep in f32.
            parameter.copy_((values + 1 if "norm" in key and key.endswith("weight") else values).to(dtype))
    return model.to(device).eval()


def decoder(name, device="cpu", dtype=torch.float32):
    return build(transformers.AutoModelForCausalLM, name, device, dtype, **_DECODER | DECODERS[name])


def fingerprint(*tensors):
    data = b"".join(x.detach().cpu().flatten().view(torch.uint8).numpy().tobytes() for x in tensors)
    return hashlib.sha256(data).hexdigest()[:16]


def trained(name, device, dtype, compiled=False):
    model = decoder(name, device, dtype).train()
    if compiled and dtype is torch.float32 and name == "qwen3_moe":
        model.set_experts_implementation("batched_mm")  # transformers cannot compile the usual one's gradient
    forward = torch.compile(model) if compiled else model
    optimiser, losses = torch.optim.AdamW(model.parameters(), lr=3e-3), []
    batch = tokens("batch", 4, 80).to(device)  # enough for PyTorch to share its loops among threads
    for _ in range(10):
        losses.append(forward(batch, labels=batch, use_cache=False).loss)
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
    assert losses[-1] < losses[0] - 0.5
    return fingerprint(*model.parameters())
