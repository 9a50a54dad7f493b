"""Small random checkpoints, and what transformers answers with them under `repro.torch`."""

import random

import tokenizers
import torch
import transformers
from asking import ALTERNATIVES, Answer, Request, ask, generate

import repro.torch

VOCABULARY = 97  # no number of ranks divides it
_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 640,
    "bos_token_id": None,
    "eos_token_id": None,
}
_LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, "factor": 6.0}
_YARN = {"rope_type": "yarn", "factor": 4.0}
_STRETCHED = {"original_max_position_embeddings": 160, "rope_theta": 500000.0}
FAMILIES = {
    "llama": {"rope_parameters": _LLAMA3 | _STRETCHED, "attention_bias": True, "mlp_bias": True},
    "qwen3": {"rope_parameters": _YARN | _STRETCHED, "tie_word_embeddings": True},
    "qwen3_moe": {
        **{"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 64},
        **{"norm_topk_prob": True, "mlp_only_layers": [1]},
    },
}


def random_model(family, dtype=torch.bfloat16, seed=0, **changes):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **_SIZES | FAMILIES.get(family, {}) | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    for name, weight in model.named_parameters():
        weight.data.normal_(1 if "norm" in name else 0, 0.1)
    return model


def save(folder, *args, **kwargs):
    random_model(*args, **kwargs).save_pretrained(folder)
    return folder


def save_tokenizer(folder):
    """Each token is a character of ASCII, but for the last, which ends a text."""
    letters = [*map(chr, range(33, 127)), "Ġ", "Ċ", "<end>"]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({x: i for i, x in enumerate(letters)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>")
    tokenizer.save_pretrained(folder)
    return tokenizer


def prompt(length, seed=0):
    return random.Random(f"{length} {seed}").choices(range(VOCABULARY), k=length)


# The first is longer than a segment of attention.
REQUESTS = [
    Request(prompt(530)),
    Request(prompt(77), options={"temperature": 0.8, "seed": 7, "top_k": 40, "top_p": 0.9, "min_p": 0.01}),
    Request(prompt(1), options={"temperature": 1.0, "seed": -3}),
]


def in_every_way(engine):
    """The first request alone, then all beside others, and then from the prefix cache."""
    alone = ask(engine, REQUESTS[:1])
    assert engine.reset_prefix_cache()
    others = [Request(prompt(length), 3, {"temperature": 0.5, "logprobs": 20}) for length in (333, 41)]
    loaded = ask(engine, others + REQUESTS)[len(others) :]
    (cached,) = generate(engine, REQUESTS[:1])
    assert cached.num_cached_tokens >= 512
    return alone, loaded, [Answer.of(cached)]


def _answer(model, request):
    options, tokens = dict(request.options), torch.tensor([request.prompt])
    sampler = repro.torch.SeededSampler([options.pop("seed", 0)], torch.ones_like(tokens), **options)
    sequence = model.generate(
        tokens, logits_processor=[sampler], do_sample=False, max_new_tokens=request.count
    )
    # As a trainer does, score the whole sequence at once.
    logits = model(sequence[:, :-1], use_cache=False).logits[0, -request.count :].float()
    drawn = sequence[0, -request.count :].tolist()
    steps = zip(
        drawn, logits.topk(ALTERNATIVES).indices.tolist(), logits.log_softmax(-1).tolist(), strict=True
    )
    return Answer(drawn, [{x: row[x] for x in (token, *likeliest)} for token, likeliest, row in steps])


def answers(folder, requests=REQUESTS, **settings):
    with torch.no_grad(), repro.torch.enabled(**settings, strict=True):
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        return [_answer(model, request) for request in requests]
