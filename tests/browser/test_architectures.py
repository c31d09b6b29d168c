"""Every kind of checkpoint that a site accepts, from its files to the lens in a browser."""

import os

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support.against_transformers import assert_reference_matches
from tests.support.parity import assert_run_matches, forced_run, open_model, reference_of
from tests.support.sites import build_site
from tests.support.tiny import make_adapter, make_tiny

LENS_ONLY = 'slider = []\nexamples = ["Hi"]\ncontext_length = 128'
TEXT = "Is the <tool>lighthouse 🦩 lit?"
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
YARN_ROPE = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
# At four bits this embedding is just over 128 MiB.
HUGE_EMBEDDING = {"token_count": 131_100, "hidden_size": 2048, "head_dim": 32, "num_hidden_layers": 2}
slow = pytest.mark.skipif(
    not os.environ.get("STEERSCOPE_SLOW"), reason="takes minutes: set STEERSCOPE_SLOW=1"
)


def case(name, kind, backend="cpu", adapter=False, marks=(), **quirks):
    return pytest.param(kind, quirks, adapter, backend, id=name, marks=marks)


@pytest.mark.parametrize(
    ("kind", "quirks", "adapter", "backend"),
    [
        # No vocabulary here is a multiple of the lens's groups.
        case("llama 3 rope, start token", "llama", rope_scaling=LLAMA3_ROPE, adds_start_token=True),
        case("untied, biases", "llama", tie_word_embeddings=False, attention_bias=True, mlp_bias=True),
        case("no chat template", "llama", chat_template=None, adds_start_token=True, num_key_value_heads=4),
        case("adapter, added tokens", "llama", adapter=True, added_tokens=["<tool>", "lighthouse"]),
        case("qwen2, spare rows, bfloat16 shards", "qwen2", dtype="bfloat16", shards=3),
        case("qwen2, tied, yarn", "qwen2", tie_word_embeddings=True, rope_scaling=YARN_ROPE),
        case("qwen3, an odd count of blocks", "qwen3", intermediate_size=288),
        case("qwen3 on the GPU", "qwen3", "webgpu", head_dim=128, tie_word_embeddings=False),
        case("above the default binding limit", "llama", "webgpu", marks=slow, **HUGE_EMBEDDING),
    ],
)
def test_the_browser_computes_what_transformers_does(kind, quirks, adapter, backend, page, tmp_path):
    base = make_tiny(tmp_path / "base", kind, **quirks)
    folder = make_adapter(tmp_path / "adapter", base) if adapter else base
    # Calibrated weights have zero points and plain ones have none, so the cases cover both.
    site = build_site(folder, tmp_path / "site" / "dist", LENS_ONLY, quick=kind != "qwen3")
    reference = reference_of(site)

    network = load_with_transformers(base, folder)
    for name, parameter in network.named_parameters():
        shipped = torch.from_numpy(reference.arrays[name])
        assert (shipped - parameter).norm() < 0.25 * parameter.norm(), f"{name} is not the checkpoint's"
        parameter.copy_(shipped)
    prompt, ids = encode_with_transformers(base)
    assert_reference_matches(network, reference, [*ids, *range(3, 1400, 30)])

    with open_model(page, site, backend=backend, precision="float32") as model:
        assert model.call("encode", prompt) == ids
        assert_run_matches(forced_run(model, reference), reference)
        assert (model.status["backend"], model.status["replay"]) == (backend, backend == "webgpu")


def load_with_transformers(base, folder):
    network = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    if folder != base:
        from peft import PeftModel

        network = PeftModel.from_pretrained(network, str(folder)).merge_and_unload()
    return network.requires_grad_(False)


def encode_with_transformers(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if not tokenizer.chat_template:
        return {"text": TEXT}, tokenizer(TEXT).input_ids
    messages = [{"role": "user", "content": TEXT}]
    return {"messages": messages}, tokenizer.apply_chat_template(
        messages, add_generation_prompt=True
    ).input_ids
