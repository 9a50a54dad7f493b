"""Small random models of transformers. Their inputs span several of attention's segments."""

import contextlib
import subprocess
import sys

import pytest
import torch
import transformers
from transformers import masking_utils
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

import repro
from repro.torch import UncoveredError, enabled
from support import assert_close, assert_same_bits

VOCABULARY, LONG = 64, 600
MODELS = {
    "llama": ("sdpa", {}),
    "mistral": ("sdpa", {"sliding_window": 24}),
    "gemma2": ("eager", {"sliding_window": 150, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 16}),
    "gpt_oss": ("eager", {"sliding_window": 150, "num_local_experts": 2, "num_experts_per_tok": 2}),
}


def build(name, device="cpu", attention=None, dtype=torch.float32):
    usual, own = MODELS[name]
    width = 64 if dtype is torch.float32 else 1024  # a narrow 16-bit model rounds the differences away
    sizes = {"hidden_size": width, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": VOCABULARY}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16 if width == 64 else 128}
    special = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(name, **sizes, **heads, **special, **own)
    config.initializer_range = width**-0.5
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention or usual)
    return model.to(device, dtype).eval()


@pytest.fixture(
    params=[
        ("cpu", torch.float32),
        pytest.param(("cuda", torch.float32), marks=pytest.mark.gpu),
        pytest.param(("cuda", torch.bfloat16), marks=pytest.mark.gpu),
    ],
    ids=["cpu", "cuda", "cuda-bf16"],
)
def where(request):
    return dict(zip(("device", "dtype"), request.param, strict=True))


def prompts(model, *lengths):
    return [torch.randint(1, VOCABULARY, (length,), device=model.device) for length in lengths]


def alone(model, tokens):
    return model(tokens[None], use_cache=False).logits[0]


def padded(tokens, side):
    batch = torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True, padding_side=side)
    return {"input_ids": batch, "attention_mask": (batch != 0).long()}


def packed(tokens):
    positions = torch.cat([torch.arange(len(x), device=x.device) for x in tokens])
    return {"input_ids": torch.cat(tokens)[None], "position_ids": positions[None], "use_cache": False}


# Each way of running prompts gives pairs: the logits that it got, and those of one plain prefill.


def generated(model, **options):
    tokens = prompts(model, LONG, 333, 7)
    settings = {
        "max_new_tokens": 4,
        "do_sample": False,
        "return_dict_in_generate": True,
        "output_logits": True,
    }
    result = model.generate(**padded(tokens, "left"), disable_compile=True, **settings, **options)
    for prompt, sequence, logits in zip(tokens, result.sequences, torch.stack(result.logits, 1), strict=True):
        yield logits, alone(model, sequence[LONG - len(prompt) : -1])[-4:].float()


def padded_on_the_right(model):
    tokens = prompts(model, LONG, 333)
    for recording in (False, True):
        with torch.set_grad_enabled(recording):
            logits = model(**padded(tokens, "right")).logits
        yield logits[1, :333], alone(model, tokens[1])


def packed_by_positions(model):
    if model.config.model_type == "gpt_oss" and transformers.__version__.startswith("5.17."):
        pytest.skip("in this release, gpt-oss does not take positions as the bounds of sequences")
    first, second = prompts(model, 77, LONG)
    rows = (packed([first, second]), packed([second, first]))
    batch = {name: torch.cat([row[name] for row in rows]) for name in ("input_ids", "position_ids")}
    logits, expected = model(**batch, use_cache=False).logits, alone(model, second)
    yield from ((logits[0, 77:], expected), (logits[1, :LONG], expected))


def packed_by_lengths(model):
    first, second = prompts(model, 77, LONG)
    starts = torch.tensor([0, 77, 77 + LONG], dtype=torch.int32, device=model.device)
    # With a cache, transformers does not look at the positions.
    inputs = packed([first, second]) | {"use_cache": True, "cu_seq_lens_q": starts, "cu_seq_lens_k": starts}
    yield model(**inputs).logits[0, 77:], alone(model, second)


def in_chunks(model, cache):
    (tokens,) = prompts(model, LONG)
    chunks = tokens[None].tensor_split([20, 21, 140, 141, 142, 510, 511, 512, 513], 1)
    logits = [model(chunk, past_key_values=cache, use_cache=True).logits[0] for chunk in chunks]
    yield torch.cat(logits), alone(model, tokens)


def in_a_continuous_batch(model):
    tokens = [x.tolist() for x in prompts(model, LONG, 333, 7, 160)]
    settings = transformers.GenerationConfig(max_new_tokens=4, do_sample=False, eos_token_id=-1)
    sizes = {"num_blocks": 64, "max_batch_tokens": 256, "return_logprobs": True}
    results = model.generate_batch(
        tokens, settings, transformers.ContinuousBatchingConfig(**sizes), warmup=False
    )
    assert [result.error for result in results.values()] == [None] * 4
    for prompt, result in zip(tokens, results.values(), strict=True):
        whole = torch.tensor(prompt + result.generated_tokens, device=model.device)
        expected = alone(model, whole[:-1])[-4:].float().softmax(-1).gather(1, whole[-4:, None]).log()
        yield torch.tensor(result.logprobs), expected[:, 0]


WAYS = {
    "left-padded generate": generated,
    "static cache": lambda model: generated(model, cache_implementation="static"),
    "chunked generate": lambda model: generated(model, prefill_chunk_size=250),
    "right padding": padded_on_the_right,
    "packed by positions": packed_by_positions,
    "packed by lengths": packed_by_lengths,
    "rolling cache": lambda model: in_chunks(model, transformers.DynamicCache(config=model.config)),
    "static chunks": lambda model: in_chunks(model, transformers.StaticCache(model.config, LONG + 9)),
    "generate_batch": in_a_continuous_batch,
}


@pytest.mark.parametrize("name", MODELS)
class TestEveryWay:
    @pytest.fixture(autouse=True)
    def without_gradients(self):
        with torch.no_grad():
            yield

    def test_stock_gives_other_logits(self, name, device):
        model = build(name, device)
        for way in ("left-padded generate", "packed by lengths", "rolling cache", "generate_batch"):
            assert not all(torch.equal(x.cpu(), y.cpu()) for x, y in WAYS[way](model)), way

    def test_the_logits_are_near_those_of_stock_eager_attention(self, name, device):
        model = build(name, device, "eager")
        inputs = padded(prompts(model, LONG, 333), "left")
        real = inputs["attention_mask"].bool()
        stock = model(**inputs).logits[real]
        with enabled():
            assert_close(model(**inputs).logits[real], stock, steps=256)

    @pytest.mark.parametrize("way", WAYS)
    def test_a_prompt_gets_the_logits_that_it_gets_alone(self, name, way, where):
        model = build(name, **where)
        with enabled(strict=True):
            for actual, expected in WAYS[way](model):
                assert_same_bits(actual, expected)


@pytest.mark.filterwarnings("ignore:.*index_put:repro.torch.UncoveredWarning")  # the experts' gradients
@pytest.mark.parametrize("name", ["mistral", "gemma2", "gpt_oss"])
@pytest.mark.parametrize("arranged", [packed, lambda x: padded(x, "left"), lambda x: padded(x, "right")])
def test_gradients_are_near_those_of_stock_eager_attention(name, arranged, device):
    model = build(name, device, "eager")
    inputs = arranged(prompts(model, 170, 33))
    leaves = list(model.model.layers[0].self_attn.parameters())

    def gradients():
        logits = model(**inputs).logits
        return torch.autograd.grad(logits.square().mul(inputs["input_ids"][..., None] != 0).sum(), leaves)

    stock = gradients()
    with enabled():
        for actual, expected in zip(gradients(), stock, strict=True):
            assert_close(actual, expected, steps=512)


def test_second_derivatives_are_near_those_of_stock_eager_attention():
    model = build("gemma2").double()
    inputs, weight = packed(prompts(model, 170, 33)), model.model.layers[0].self_attn.k_proj.weight

    def derivative():
        (first,) = torch.autograd.grad(model(**inputs).logits.square().sum(), weight, create_graph=True)
        return torch.autograd.grad(first.square().sum(), weight)[0].float()

    stock = derivative()
    with enabled(strict=True):
        assert_close(derivative(), stock, steps=512)


@pytest.mark.parametrize("name", ["mistral", "gpt_oss"])
@torch.no_grad()
def test_every_name_gives_the_same_bits(name, device):
    model = build(name, device)
    inputs = padded(prompts(model, LONG, 333), "left")
    with enabled():
        expected = model(**inputs).logits
        for attention in ("eager", "repro"):
            model.set_attn_implementation(attention)
            assert_same_bits(model(**inputs).logits, expected)
        for actual, wanted in in_a_continuous_batch(model):
            assert_same_bits(actual, wanted)
    assert_close(model(**inputs).logits, expected, steps=256)


@torch.no_grad()
def test_the_weights_can_be_had_and_change_no_logit():
    model = build("gpt_oss")
    (tokens,) = prompts(model, 200)
    stock = model(tokens[None], output_attentions=True).attentions
    hooked = []
    model.model.layers[1].self_attn.register_forward_hook(lambda _, inputs, out: hooked.append(out[1]))
    with enabled():
        logits, asked = alone(model, tokens), model(tokens[None], output_attentions=True)
        assert_same_bits(asked.logits[0], logits)
        assert_same_bits(hooked[0].clone(), asked.attentions[1])
        for actual, expected in zip(asked.attentions, stock, strict=True):
            assert type(actual) is torch.Tensor
            assert_close(actual, expected)
        model.set_attn_implementation("repro")
        with pytest.warns(UserWarning, match="no weights"):
            model(tokens[None], output_attentions=True)


def test_the_weights_have_their_gradient_and_change_no_other():
    model = build("gpt_oss")
    (tokens,) = prompts(model, 40)

    def gradients(output_attentions, penalty=0):
        out = model(tokens[None], labels=tokens[None], output_attentions=output_attentions)
        weights = out.attentions or ()
        loss = out.loss + sum(penalty * x.square().sum() for x in weights if penalty)
        return torch.autograd.grad(loss, [model.get_input_embeddings().weight, *weights])

    for penalty in (0, 0.1):
        stock = gradients(True, penalty)
        with enabled(strict=True):
            for actual, expected in zip(gradients(True, penalty), stock, strict=True):
                assert_close(actual, expected, steps=256)
    with enabled(strict=True):
        assert_same_bits(gradients(True)[0], gradients(False)[0])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_weights_that_are_read_late_are_never_those_of_a_later_cache(mode):
    model = build("mistral", attention="eager")
    (tokens,) = prompts(model, model.config.sliding_window - 2)
    attention, kept = model.model.layers[0].self_attn, []

    def keeping(*args, forward=attention.forward, **kwargs):
        out = forward(*args, **kwargs)
        kept.append(out[1])
        return out

    @mode()
    def generate():
        kept.clear()
        model.generate(tokens[None], max_new_tokens=6, do_sample=False, cache_implementation="static")
        return [x.clone() for x in kept]

    attention.forward = keeping
    stock = generate()
    with enabled():
        for actual, expected in zip(generate(), stock, strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_a_checkpoint_gives_the_same_gradient_whoever_wanted_the_weights(dropout):
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_embd=32, n_layer=2, n_head=2, attn_pdrop=dropout
    )
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    model.gradient_checkpointing_enable()
    (tokens,) = prompts(model, 20)

    def gradient(scope, **options):
        torch.manual_seed(0)
        with scope:
            loss = model(tokens[None], labels=tokens[None], **options).loss
        return torch.autograd.grad(loss, model.transformer.wpe.weight)[0]

    with enabled():
        expected = gradient(contextlib.nullcontext())
        assert_same_bits(gradient(contextlib.nullcontext(), output_attentions=True), expected)
        assert_same_bits(
            gradient(model.transformer.h[0].attn.register_forward_hook(lambda *_: None)), expected
        )


@torch.no_grad()
def test_a_compiled_model_gives_a_hook_the_weights():
    model, hooked = build("llama", attention="eager"), []
    (tokens,) = prompts(model, 20)
    model.model.layers[0].self_attn.register_forward_hook(lambda _, inputs, out: hooked.append(out[1]))
    torch.compiler.reset()
    with enabled():
        for run in (model, torch.compile(model, backend="eager", fullgraph=True)):
            run(tokens[None], use_cache=False)
    assert_same_bits(*hooked)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_other_code_sees_a_mask_as_transformers_own(attention, mode):
    config = build("mistral", attention=attention).config
    embeddings, present = torch.empty(2, 60, 1), torch.arange(60) >= torch.tensor([[0], [9]])

    def masks():
        mask = masking_utils.create_sliding_window_causal_mask(config, embeddings, present, None)
        unchanged = mask.to("cpu").clone().detach()
        mask[:, :, :, 30] = 0
        return unchanged, mask, unchanged.to(torch.float64), torch.cat([mask, unchanged])

    with mode():
        stock = masks()
        with enabled():
            for actual, expected in zip(masks(), stock, strict=True):
                assert torch.equal(actual, expected)


@torch.no_grad()
def test_a_mask_that_the_model_changes_counts_as_changed():
    model = build("mistral")
    (tokens,) = prompts(model, 60)

    def logits():
        mask = masking_utils.create_sliding_window_causal_mask(
            model.config, torch.empty(1, 60, 1), None, None
        )
        mask[..., :5] = True
        return model(tokens[None], attention_mask=mask).logits

    stock = logits()
    with enabled(strict=True):
        assert_close(logits(), stock, steps=256)


@torch.no_grad()
def test_no_mask_has_an_element_for_every_score():
    model = build("gemma2")
    tokens = prompts(model, 2000, 1500)
    with enabled(strict=True), torch.profiler.profile(profile_memory=True) as profile:
        model(**padded(tokens, "left"))
        model(**packed(tokens))
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 2000 * 2000


@pytest.mark.parametrize("overlaid", [False, True])
@torch.no_grad()
def test_an_image_changes_no_other_tokens_bits_in_a_window(overlaid):
    """Gemma 3's images see themselves in both directions."""
    model = build("mistral")
    (tokens,) = prompts(model, LONG)
    blocks = torch.full((1, LONG), -1)
    blocks[:, 580:590] = 0

    def logits():
        arguments = (model.config, torch.empty(1, LONG, 1), None, None)
        mask = masking_utils.create_sliding_window_causal_mask(*arguments, block_sequence_ids=blocks)
        if overlaid:
            image, window = masking_utils.blockwise_overlay(blocks), masking_utils.sliding_window_overlay(24)
            mask = masking_utils.create_causal_mask(
                *arguments, or_mask_function=image, and_mask_function=window
            )
        return model(tokens[None], attention_mask=mask).logits[0]

    stock = logits()
    with enabled(strict=True):
        assert_close(logits(), stock, steps=256)
        assert_same_bits(logits()[:580], alone(model, tokens)[:580])


@pytest.mark.parametrize("name", ["bert", "modernbert", "t5", "bloom"])
@torch.no_grad()
def test_encoders_and_models_without_the_interface(name):
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": VOCABULARY}
    config = transformers.AutoConfig.for_model(name, **sizes, intermediate_size=64, pad_token_id=0)
    model = transformers.AutoModel.from_config(config).eval()
    model = model.encoder if name == "t5" else model
    tokens = prompts(model, 300, 170)
    stock = model(**padded(tokens, "right"))[0][1, :170]
    with enabled():
        ours = model(**padded(tokens, "right"))[0][1, :170]
        assert_close(ours, stock, steps=256)
        assert_same_bits(ours, model(**padded(tokens[1:], "right"))[0][0])


@pytest.mark.parametrize("name", ["llama", "gemma2"])
@torch.no_grad()
def test_compiled_models_and_layers_have_no_graph_break(name, device):
    torch.compiler.reset()
    model = build(name, device)
    inputs = padded(prompts(model, 200, 33), "left") | {"use_cache": False}
    real = inputs["attention_mask"].bool()
    with enabled(strict=True):
        expected = model(**inputs).logits[real]
        whole = torch.compile(model, fullgraph=True, backend="aot_eager")(**inputs).logits[real]
        assert_same_bits(whole, expected)
        model.model.layers[0].compile(fullgraph=True, backend="aot_eager")
        assert_same_bits(model(**inputs).logits[real], expected)


def test_checkpointing_and_torch_func_give_the_gradients_too():
    model = build("gemma2").train()
    inputs = padded(prompts(model, 170, 33), "right") | {"use_cache": False}
    name = "model.layers.0.self_attn.k_proj.weight"
    weight = model.requires_grad_(False).get_parameter(name).requires_grad_()

    def loss(given):
        return torch.func.functional_call(model, {name: given}, (), inputs).logits[0].square().sum()

    with enabled():
        (expected,) = torch.autograd.grad(loss(weight), weight)
        assert_close(torch.func.grad(loss)(weight.detach()), expected, steps=512)
        for reentrant in (False, True):
            model.gradient_checkpointing_enable({"use_reentrant": reentrant})
            model.zero_grad()
            loss(weight).backward()
            assert_same_bits(weight.grad, expected)


def test_autocast_and_dropout():
    model = build("mistral").train()
    inputs = packed(prompts(model, 70, 33))
    with enabled(strict=True), torch.autocast("cpu"):
        plain = model(**inputs).logits
        for layer in model.model.layers:
            layer.self_attn.attention_dropout = 0.5
        dropped = model(**inputs).logits
    assert plain.dtype is torch.bfloat16 and dropped.isfinite().all() and not torch.equal(plain, dropped)


def test_what_we_cannot_take_is_reported():
    def own_eager(*args, **kwargs):
        raise AssertionError

    x = torch.ones(1, 1, 2, 8)
    with enabled(strict=True):
        with pytest.raises(UncoveredError, match="outside transformers"):
            ALL_ATTENTION_FUNCTIONS.get_interface("eager", own_eager)(None, x, x, x, None)
        with pytest.raises(UncoveredError, match="flash_attention_2"):
            ALL_ATTENTION_FUNCTIONS.get_interface("flash_attention_2", own_eager)
    with pytest.raises(repro.Error, match="chosen keys"):
        ALL_ATTENTION_FUNCTIONS["repro"](None, x, x, x, None, indices=x)


def test_the_last_block_restores_transformers():
    def state():
        masks = dict(masking_utils.ALL_MASK_ATTENTION_FUNCTIONS)
        batching = transformers.ContinuousBatchingManager.switch_to_cb_friendly_attn
        return ALL_ATTENTION_FUNCTIONS.get_interface("sdpa", None), masks, batching

    before = state()
    with enabled():
        with enabled():
            pass
        assert all(x != y for x, y in zip(state(), before, strict=True))
    assert state() == before


@pytest.mark.parametrize("first", ["", "import transformers.modeling_utils"])
def test_transformers_may_be_imported_before_or_after(first):
    program = f"""{first}
import sys, repro.torch
with repro.torch.enabled():
    assert ("transformers" in sys.modules) == {bool(first)}
    from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS as functions
    assert functions.get_interface("eager", print) is not print
    from transformers.models.qwen2.modeling_qwen2 import Qwen2RMSNorm
    assert hasattr(Qwen2RMSNorm.forward, "__wrapped__")
assert not hasattr(Qwen2RMSNorm.forward, "__wrapped__")
assert functions.get_interface("eager", print) is print and "repro" in functions
"""
    subprocess.run([sys.executable, "-c", program], check=True)
