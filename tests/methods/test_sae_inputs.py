"""A dictionary's features are those of the input that it was trained on."""

import copy

import numpy as np
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

import steerscope as ss
from tests.methods.test_sources import write_dictionary

PROMPT, HOOK, WIDTH = "A class is a thing", "blocks.1.hook_resid_pre", 32
SHAPES = {"W_enc": (WIDTH, 50), "b_enc": 50, "W_dec": (50, WIDTH), "b_dec": WIDTH}
RANDOM = np.random.default_rng(0)
WEIGHTS = {name: RANDOM.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}


def stated(centred, bos, model_name="gpt2-small"):
    loading = {"center_writing_weights": centred}
    return {
        "model_name": model_name,
        "hook_name": HOOK,
        "model_from_pretrained_kwargs": loading,
        "prepend_bos": bos,
    }


@pytest.fixture(scope="module")
def gpt2(tiny_model):
    tokenizer = copy.deepcopy(tiny_model.tokenizer)
    tokenizer.chat_template = None
    config = GPT2Config(vocab_size=1400, n_embd=WIDTH, n_layer=2, n_head=4, initializer_range=0.3)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return ss.load(GPT2LMHeadModel(config).eval(), tokenizer)


@torch.no_grad()
def as_trained(model, centred, bos):
    """Centres the weights that write to the residual stream, as TransformerLens does."""
    network = copy.deepcopy(model.network)
    for name, parameter in network.named_parameters():
        if centred and name.split(".")[-2] in ("wte", "wpe", "c_proj"):
            parameter -= parameter.mean(-1, keepdim=True)
    ids = [model.tokenizer.bos_token_id] * bos + model.tokenizer.encode(PROMPT)
    residuals = network(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0, bos:].numpy()
    features = (residuals - WEIGHTS["b_dec"]) @ WEIGHTS["W_enc"] + WEIGHTS["b_enc"]
    return [[(i, pytest.approx(row[i], rel=1e-4)) for i in np.argsort(-row)[:3]] for row in features]


@pytest.mark.parametrize(
    ("config", "centred", "bos"),
    [
        (stated(True, False), True, False),
        (stated(False, True), False, True),
        (stated(False, False), False, False),
        ({"metadata": stated(True, True)}, True, True),
        ({"model_name": "gpt2-small", "hook_point": HOOK}, True, True),
        ({"model_name": "gemma-2b", "hook_point": HOOK}, False, True),
        (stated(True, False, "meta-llama/Llama-3.2-1B"), False, False),
    ],
)
def test_a_prompt_is_centred_and_started_as_in_training(gpt2, tmp_path, config, centred, bos):
    tokens, features = zip(
        *gpt2.top_features(PROMPT, write_dictionary(tmp_path, config, weights=WEIGHTS), 3), strict=True
    )
    assert "".join(tokens) == PROMPT
    assert list(features) == as_trained(gpt2, centred, bos)


@pytest.mark.parametrize("bos", [True, False])
def test_a_bos_token_that_is_there_already_is_not_doubled_and_may_be_left_out(gpt2, tmp_path, bos):
    folder = write_dictionary(tmp_path, stated(True, bos), weights=WEIGHTS)
    first, *rest = (features for _, features in gpt2.top_features(f"<|im_start|>{PROMPT}", folder, 3))
    assert (bool(first), rest) == (bos, as_trained(gpt2, True, bos))


def test_a_capture_is_listed_only_if_it_began_as_the_training_texts_did(gpt2, tmp_path):
    dictionary = ss.SparseAutoencoder.load(write_dictionary(tmp_path, stated(True, True), weights=WEIGHTS))
    with pytest.raises(ss.SteerscopeError, match="prepend_bos=True"):
        dictionary.top_features(ss.Capture.from_bytes(gpt2.capture(PROMPT, 0, "all").to_bytes()))
    capture = gpt2.capture(PROMPT, 0, "all", prepend_bos=True)
    assert dictionary.top_features(capture, 3)[1:] == as_trained(gpt2, True, True)
