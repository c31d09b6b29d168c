"""The tiny checkpoints, loaded. Tests must leave them unchanged."""

import pytest

import steerscope as ss
from steerscope.backends.packed.runner import PackedRunner
from steerscope.methods.lenses.jacobian_fitting import fit_jacobian_lens


@pytest.fixture(scope="session")
def tiny_model(tiny_llama):
    return ss.load(tiny_llama, device="cpu")


@pytest.fixture(scope="session")
def padded_model(tiny_qwen2):
    return ss.load(tiny_qwen2, device="cpu")


@pytest.fixture(scope="session")
def tiny_jacobian(tiny_model):
    return fit_jacobian_lens(tiny_model)


@pytest.fixture(scope="session")
def jacobian_file(tiny_jacobian, tmp_path_factory):
    tiny_jacobian.save(path := tmp_path_factory.mktemp("lenses") / "tiny.jacobian")
    return path


@pytest.fixture
def passes(model, monkeypatch):
    """The number of tokens in each packed forward pass of the test module's own `model`."""
    assert model.backend.packs
    sizes, run = [], PackedRunner.run
    monkeypatch.setattr(PackedRunner, "run", lambda runner: sizes.append(runner.queued_tokens) or run(runner))
    return sizes
