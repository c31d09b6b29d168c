import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from steerscope.api import load
from steerscope.quantise import QuantisationSettings, gather_corpus


@pytest.fixture(scope="session")
def original(tiny_qwen2):
    return load(tiny_qwen2, device="cpu")


@pytest.fixture(scope="session")
def tiny_gpt2(original):
    config = GPT2Config(vocab_size=1400, n_embd=32, n_layer=2, n_head=4, bos_token_id=1, eos_token_id=2)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return load(GPT2LMHeadModel(config).eval(), original.tokenizer)


@pytest.fixture(scope="session")
def corpus(original):
    return gather_corpus(original, QuantisationSettings(replies=24, passages=24))
