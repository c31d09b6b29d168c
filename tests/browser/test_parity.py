from dataclasses import replace

import numpy as np
import pytest

from tests.support.parity import assert_parity, assert_run_matches, forced_run, open_model, reference_of
from tests.support.sites import build_site
from tests.support.yardstick import REPETITIVE_REQUESTS

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_llama_on_webgpu_matches_the_reference_in_the_single_row_graph(page, tiny_site):
    assert_parity(page, tiny_site, "webgpu", steered_rows=[True])


def test_qwen2_on_webgpu_matches_the_reference(page, tiny_qwen2, tmp_path):
    assert_parity(page, build_site(tiny_qwen2, tmp_path / "dist", "slider = []"), "webgpu")


def test_a_real_model_on_the_cpu_matches_the_reference_and_gives_its_greedy_replies(page, tmp_path):
    site = build_site(REAL_MODEL, tmp_path / "dist", 'slider = []\nexamples = ["Hello"]')
    reference = reference_of(site)
    with open_model(page, site, backend="cpu") as model:

        def ask(question, tokens):
            messages = [{"role": "user", "content": question}]
            steps = model.generate(messages=messages, maxTokens=tokens, lens=False)
            return model.call("encode", {"messages": messages}), [step["rows"][0] for step in steps]

        assert_run_matches(forced_run(model, reference), reference)
        assert "Paris" in "".join(token["text"] for token in ask("What is the capital of France?", 8)[1])
        for request in REPETITIVE_REQUESTS:
            prompt, reply = ask(request, 32)
            ids = [token["id"] for token in reply]
            last_level = reference.forward(prompt + ids[:-1])[len(prompt) - 1 :, -1]
            assert ids == reference.logits(last_level).argmax(-1).tolist(), request


def test_parity_fails_for_a_wrong_norm_or_a_wrong_layer(page, tiny_site):
    reference = reference_of(tiny_site)
    with open_model(page, tiny_site, backend="cpu") as model:
        run = forced_run(model, reference)
    assert_run_matches(run, reference)

    unit_norm = {**reference.arrays, "model.norm.weight": np.ones(reference.config["hidden_size"])}
    with pytest.raises(AssertionError):
        assert_run_matches(run, replace(reference, arrays=unit_norm))
    with pytest.raises(AssertionError):
        assert_run_matches(
            replace(run, steering=[np.roll(rows, 1, axis=0) for rows in run.steering]), reference
        )
