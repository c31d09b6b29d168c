"""The tiny checkpoints, loaded. Tests must leave them unchanged."""

import pytest

import steerscope as ss
from steerscope.backends.packed.runner import PackedRunner


@pytest.fixture(scope="session")
def tiny_model(tiny_llama):
    return ss.load(tiny_llama, device="cpu")


@pytest.fixture(scope="session")
def padded_model(tiny_qwen2):
    return ss.load(tiny_qwen2, device="cpu")


@pytest.fixture
def passes(model, monkeypatch):
    """The number of tokens in each packed forward pass of the test module's own `model`."""
    assert model.backend.packs
    sizes, run = [], PackedRunner.run
    monkeypatch.setattr(PackedRunner, "run", lambda runner: sizes.append(runner.queued_tokens) or run(runner))
    return sizes
