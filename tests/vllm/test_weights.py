"""Quantised checkpoints, and weights that a trainer replaces while the engine serves."""

import json

import pytest
import trainer
from asking import Request, ask
from engines import serve
from quantise import quantise, read, write

from repro.vllm import audit

REQUESTS = [Request(trainer.prompt(70), 2)]
EMBEDDINGS = "model.embed_tokens.weight"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("format", "family", "ranks"),
    [
        ("gptq", "llama", 1),
        ("awq", "qwen3_moe", 2),
        ("fp8_blocks", "qwen3_moe", 1),
        ("int4", "qwen3", 1),
        ("mxfp4", "llama", 1),
        ("nvfp4", "qwen3_moe", 1),
        ("fp8", "qwen3", 1),
        ("fp8_channels", "llama", 1),
        *(slow(format, "qwen3_moe", 2) for format in ("gptq", "fp8", "int4", "int8", "mxfp4", "nvfp4")),
    ],
)
def test_a_quantised_model_equals_transformers_on_its_decoded_weights(tmp_path, format, family, ranks):
    quantised, decoded = quantise(trainer.save(tmp_path, family), format)
    served = serve(quantised, lambda x: ask(x, REQUESTS), split_k=ranks, tensor_parallel_size=ranks)
    assert served == trainer.answers(decoded, REQUESTS, split_k=ranks)

    (tmp_path / "answer.json").write_text(json.dumps(served[0].record(REQUESTS[0])))
    assert audit.main([str(quantised), str(tmp_path / "answer.json"), f"--split-k={ranks}"]) == 0


def test_a_trainer_replaces_the_weights(tmp_path):
    models = [trainer.random_model("qwen3_moe", seed=seed) for seed in (1, 2)]
    for number, model in enumerate(models):
        model.save_pretrained(tmp_path / str(number))

    def script(engine):
        engine.apply_model(lambda model: model.load_weights(models[0].named_parameters()))
        first = ask(engine, REQUESTS)
        engine.collective_rpc("reload_weights", kwargs={"weights_iterator": models[1].named_parameters()})
        engine.reset_prefix_cache()
        return [first, ask(engine, REQUESTS)]

    served = serve(tmp_path / "0", script, load_format="dummy")
    assert served == [trainer.answers(tmp_path / name, REQUESTS) for name in "01"]


@pytest.mark.parametrize("load_format", ["auto", "dummy"])
def test_a_tied_head_follows_the_embeddings_though_the_checkpoint_repeats_it(tmp_path, load_format):
    tensors, config = read(trainer.save(tmp_path / "old", "qwen3"))
    repeated = write(tmp_path, tensors | {"lm_head.weight": tensors[EMBEDDINGS].clone()}, config)
    trained = trainer.random_model("qwen3", seed=1)
    trained.save_pretrained(tmp_path / "new")

    def script(engine):
        engine.collective_rpc("reload_weights", kwargs={"weights_iterator": trained.named_parameters()})
        return ask(engine, REQUESTS)

    assert serve(repeated, script, load_format=load_format) == trainer.answers(tmp_path / "new", REQUESTS)


def test_a_head_that_differs_is_not_tied(tmp_path):
    tensors, config = read(trainer.save(tmp_path / "tied", "qwen3"))
    head = tensors[EMBEDDINGS].clone()
    head[-1] *= 2  # which only the last rank sees
    untied = write(tmp_path, tensors | {"lm_head.weight": head}, config)
    served = serve(untied, lambda x: ask(x, REQUESTS), split_k=2, tensor_parallel_size=2)
    assert served == trainer.answers(untied, REQUESTS, split_k=2)
    assert served != trainer.answers(tmp_path / "tied", REQUESTS, split_k=2)


def test_an_update_may_repeat_a_tied_head_but_not_change_it(tmp_path):
    trainer.save(tmp_path / "old", "qwen3")
    tensors, _ = read(trainer.save(tmp_path / "new", "qwen3", seed=1))

    def script(engine):
        def load(weights):
            engine.apply_model(lambda model: model.load_weights(weights.items()))

        load({"lm_head.weight": tensors[EMBEDDINGS]})
        load(tensors)
        served = ask(engine, REQUESTS)
        load(tensors)
        with pytest.raises(Exception, match="differs from the embeddings"):
            load({"lm_head.weight": tensors[EMBEDDINGS].flip(0)})
        return served

    assert serve(tmp_path / "old", script, load_format="dummy") == trainer.answers(tmp_path / "new", REQUESTS)


def test_quantised_weights_are_packed_again_when_reloaded(tmp_path):
    old, _ = quantise(trainer.save(tmp_path / "old", "qwen3_moe"), "gptq")
    new, decoded = quantise(trainer.save(tmp_path / "new", "qwen3_moe", seed=1), "gptq")

    def script(engine):
        engine.collective_rpc("reload_weights", kwargs={"weights_iterator": read(new)[0].items()})
        return ask(engine, REQUESTS)

    assert serve(old, script) == trainer.answers(decoded, REQUESTS)
