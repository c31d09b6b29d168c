import json

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from steerscope.model import open_checkpoint
from steerscope.reference import Reference, top_tokens
from tests.support.tiny import TOKEN_COUNT, make_tiny

IDS = list(range(100, 1300, 17))
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}


def both(folder, token_count=TOKEN_COUNT):
    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    arrays = {name: parameter.numpy() for name, parameter in network.named_parameters()}
    return network, Reference(json.loads((folder / "config.json").read_text()), arrays, token_count)


def assert_agree(network, reference, ids, steering=None, steer_from=0):
    levels = [network.get_input_embeddings()(torch.tensor(ids))]

    def after_block(_block, _inputs, output):
        if steering is not None:
            output[0, steer_from:] += torch.from_numpy(steering[len(levels) - 1])
        levels.append(output[0].clone())

    for block in network.model.layers:
        block.register_forward_hook(after_block)
    logits = network(torch.tensor([ids])).logits[0, :, : reference.token_count]
    expected = torch.stack(levels, dim=1).numpy()

    residuals = reference.forward(ids, steering, steer_from)
    assert (np.linalg.norm(residuals - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max() < 1e-4
    np.testing.assert_allclose(reference.probabilities(residuals[:, -1]), logits.softmax(-1), atol=1e-4)
    lens = network.lm_head(network.model.norm(torch.from_numpy(expected[-1])))[:, : reference.token_count]
    ids, probs = reference.lens(residuals[-1])
    np.testing.assert_allclose(probs, lens.softmax(-1).topk(10).values, atol=1e-4)
    assert ids[:, 0].tolist() == lens.argmax(-1).tolist()


def test_every_layer_of_a_real_model_is_transformers():
    folder = open_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct").weight_files[0].parent
    tokenizer = AutoTokenizer.from_pretrained(folder)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    ids = tokenizer.apply_chat_template(question, add_generation_prompt=True).input_ids
    assert_agree(*both(folder, len(tokenizer)), ids)


def test_steering_is_added_after_each_block_from_its_position_on(tiny_qwen2):
    steering = np.random.default_rng(0).standard_normal((3, 128), np.float32)
    assert_agree(*both(tiny_qwen2), IDS, steering, steer_from=40)


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_theta": 1e6},
        {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 5e4}},
        {"rope_scaling": {"type": "dynamic", "factor": 2.0}},
        {"rope_scaling": YARN},
        {"rope_scaling": YARN | {"attention_factor": 1.3, "beta_fast": 16.0, "truncate": False}},
        {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}},
    ],
    ids=["theta", "new spelling", "dynamic", "yarn", "yarn with options", "yarn with mscale"],
)
def test_rope_is_read_as_transformers_reads_it(rope, tmp_path):
    assert_agree(*both(make_tiny(tmp_path, **rope)), IDS)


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
