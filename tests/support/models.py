"""The tiny checkpoints, loaded. Tests must leave them unchanged."""

import pytest

import steerscope as ss


@pytest.fixture(scope="session")
def tiny_model(tiny_llama):
    return ss.load(tiny_llama, device="cpu")


@pytest.fixture(scope="session")
def padded_model(tiny_qwen2):
    return ss.load(tiny_qwen2, device="cpu")


@pytest.fixture
def passes(model):
    """The number of tokens in each forward pass of the test module's own `model`."""
    assert model.engine.packs
    sizes = []
    with model.blocks[0].register_forward_hook(lambda _block, args, _output: sizes.append(args[0].shape[1])):
        yield sizes
