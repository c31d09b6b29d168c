import json

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from steerscope.model import open_checkpoint
from steerscope.reference import Reference, top_tokens
from tests.support.against_transformers import assert_reference_matches
from tests.support.tiny import TOKEN_COUNT, make_tiny

IDS = list(range(100, 1300, 17))
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}


def both(folder, token_count=TOKEN_COUNT):
    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    arrays = {name: parameter.numpy() for name, parameter in network.named_parameters()}
    return network, Reference(json.loads((folder / "config.json").read_text()), arrays, token_count)


def test_every_layer_of_a_real_model_is_transformers():
    folder = open_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct").weight_files[0].parent
    tokenizer = AutoTokenizer.from_pretrained(folder)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    ids = tokenizer.apply_chat_template(question, add_generation_prompt=True).input_ids
    assert_reference_matches(*both(folder, len(tokenizer)), ids)


def test_steering_is_added_after_each_block_from_its_position_on(tiny_qwen2):
    steering = np.random.default_rng(0).standard_normal((3, 128), np.float32)
    assert_reference_matches(*both(tiny_qwen2), IDS, steering, steer_from=40)


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_theta": 1e6},
        {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 5e4}},
        {"rope_scaling": {"type": "dynamic", "factor": 2.0}},
        {"rope_scaling": YARN},
        {"rope_scaling": YARN | {"attention_factor": 1.3, "beta_fast": 16.0, "truncate": False}},
        {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}},
        {"rope_scaling": YARN | {"factor": None, "truncate": None, "beta_fast": None, "beta_slow": 0}},
    ],
    ids=["theta", "new spelling", "dynamic", "yarn", "yarn with options", "yarn with mscale", "yarn nulls"],
)
def test_rope_is_read_as_transformers_reads_it(rope, tmp_path):
    assert_reference_matches(*both(make_tiny(tmp_path, **rope)), IDS)


def test_zero_steering_changes_no_bit(tiny_llama):
    _, reference = both(tiny_llama)
    assert reference.forward(IDS, np.zeros((3, 128))).tobytes() == reference.forward(IDS).tobytes()


def test_rows_without_a_token_never_reach_the_lens(tiny_qwen2):
    _, reference = both(tiny_qwen2)
    towards_padding = reference.arrays["lm_head.weight"][-1] / reference.arrays["model.norm.weight"]
    assert reference.lens(towards_padding)[0].max() < TOKEN_COUNT
    assert reference.probabilities(towards_padding).sum() == pytest.approx(1)


def test_ties_among_the_top_tokens_go_to_the_lower_id():
    probabilities = np.array([0, 0, 1, 1, 2, 1, 1, 1, 1, 1, 1, 2]) / 12
    assert top_tokens(probabilities)[0].tolist() == [4, 11, 2, 3, 5, 6, 7, 8, 9, 10]
