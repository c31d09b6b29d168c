"""The tiny checkpoints, loaded. Tests must leave them unchanged."""

import pytest

import steerscope as ss


@pytest.fixture(scope="session")
def tiny_model(tiny_llama):
    return ss.load(tiny_llama, device="cpu")


@pytest.fixture(scope="session")
def padded_model(tiny_qwen2):
    return ss.load(tiny_qwen2, device="cpu")
