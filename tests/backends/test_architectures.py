from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import steerscope as ss
from steerscope.core import Forward, Site
from tests.support.yardstick import hooked_forward, hooked_greedy, random_direction

SIZES = {"vocab_size": 1400, "hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3}
HEADS = {"num_attention_heads": 4, "intermediate_size": 48}
GROUPED = HEADS | {"num_key_value_heads": 2, "head_dim": 8}
ALTERNATING = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}


@pytest.mark.parametrize(
    ("kind", "config", "packs"),
    [
        ("gpt2", {"num_attention_heads": 4}, True),
        ("gpt_neox", HEADS, True),
        ("mistral", GROUPED | {"sliding_window": 5}, True),
        ("gemma3_text", GROUPED | ALTERNATING | {"final_logit_softcapping": 2.0}, True),
        (
            "qwen3_moe",
            GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
            True,
        ),
        ("phimoe", GROUPED | {"sliding_window": 5, "num_local_experts": 4}, False),
        ("gemma2", GROUPED | ALTERNATING, False),
        ("bloom", {"num_attention_heads": 4}, False),
        ("mamba", {"state_size": 4}, False),
    ],
)
def test_any_decoder_is_steered_and_read_as_transformers_runs_it(tiny_model, kind, config, packs):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SIZES, **config)).eval()
    model = ss.load(network, tiny_model.tokenizer)
    assert (model.engine.packs, model.engine.prefills_in_chunks) == (packs, kind != "mamba")
    assert (
        model.backend.supports("attention")
        == model.backend.supports("mlp")
        == (kind not in ("bloom", "mamba"))
    )
    direction = random_direction(model, layer=0, length=20)
    steering = [None, direction.steer(1), direction.steer(1, "all")]
    rows = [
        ss.Row(model.encode(p), steer, 4, repetition_penalty=1)
        for p in ("Hi", "A class is")
        for steer in steering
    ]
    expected = [hooked_greedy(model, row.ids, 4, row.intervention) for row in rows]
    assert [reply.ids for reply in model.complete(rows)] == expected
    model.engine.limits = replace(model.engine.limits, chunk_tokens=3)
    batch, steps = model.batch(), []
    for row in rows:
        batch.add(row, "an owner, whose prompts are prefilled in chunks")
    while batch:
        steps += batch.step()
    assert [[step.token for step in steps if step.index == index] for index in range(len(rows))] == expected
    if model.backend.supports("mlp"):
        parts = direction.steer(1, [0, -1], point="attention") + direction.clamp(low=2.0, point="mlp")
        request = Forward(rows[0].ids, parts, [Site(1, "mlp")], tokens=[9, 8])
        plain = ss.load(network, tiny_model.tokenizer, backend="plain")
        [(_, fast)], [(_, slow)] = model.forward([request]), plain.forward([request])
        np.testing.assert_allclose(
            fast.activations, slow.activations, atol=1e-4 * np.abs(slow.activations).max()
        )
        np.testing.assert_allclose(fast.logits, slow.logits, atol=1e-4)
    else:
        with pytest.raises(ss.SteerscopeError, match="back end does not support MLP outputs"):
            model.generate("Hi", direction.steer(1, point="mlp"))
    logits, residuals = hooked_forward(model, rows[1].ids, intervention=steering[1])
    [found] = model.residuals([rows[1].ids], steering[1])
    np.testing.assert_allclose(found, residuals, atol=1e-4 * np.abs(residuals).max())
    np.testing.assert_allclose(
        model.lens("Hi", steering[1]).probs[-1], logits[-1].softmax(-1).topk(10).values, atol=1e-4
    )
