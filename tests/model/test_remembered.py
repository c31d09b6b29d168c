"""A remembered fingerprint or tuned lens is used only while its content and its code are unchanged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import steerscope as ss
from steerscope.model import open_checkpoint
from tests.support.calibrations import PIRATE


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def fits(monkeypatch):
    """Stands in for fitting, and lists the lenses that it made."""
    made = []

    def fit(*_):
        made.append(ss.TunedLens(*(np.ones((4, 128)),) * 4))
        return made[-1]

    monkeypatch.setattr("steerscope.methods.lenses.tuned_fitting.gather_corpus", lambda *_: None)
    monkeypatch.setattr("steerscope.methods.lenses.tuned_fitting.fit_tuned_lens", fit)
    return made


def zero_the_end(folder):
    [file] = folder.iterdir()
    file.write_bytes(file.read_bytes()[:-8] + bytes(8))


def test_a_damaged_fingerprint_is_taken_again(tiny_llama, cache):
    expected = open_checkpoint(tiny_llama).fingerprint
    zero_the_end(cache / "fingerprints")
    assert open_checkpoint(tiny_llama).fingerprint == expected


def test_a_fingerprint_is_taken_again_when_its_code_changes(tiny_llama, tmp_path):
    before = open_checkpoint(tiny_llama).fingerprint
    code = shutil.copytree(Path(ss.__file__).parent, tmp_path / "steerscope") / "model/fingerprint.py"
    code.write_text(code.read_text().replace("hashed = hashlib.sha256", "hashed = hashlib.sha3_256"))
    program = f"from steerscope.model import open_checkpoint as o; print(o({str(tiny_llama)!r}).fingerprint)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).strip() != before
    )


def test_a_lens_with_zeroed_bytes_is_fitted_again(tiny_model, fits, cache):
    ss.tuned_lens_for(tiny_model)
    zero_the_end(cache / "tuned-lenses")
    assert all(array.all() for array in ss.tuned_lens_for(tiny_model).halves().values())
    ss.tuned_lens_for(tiny_model)
    assert len(fits) == 2


def test_a_lens_is_fitted_again_when_its_code_changes(tiny_model, fits, monkeypatch):
    ss.tuned_lens_for(tiny_model)
    monkeypatch.setattr("steerscope.methods.lenses.cache.code_digest", lambda *_: "other")
    ss.tuned_lens_for(tiny_model)
    assert len(fits) == 2


def test_a_lens_is_fitted_again_after_an_edit_that_keeps_each_rows_sum(tiny_llama, fits):
    model = ss.load(tiny_llama, device="cpu")
    weight = model.blocks[1].mlp.down_proj.weight
    for sign in (1, -1):
        weight[7] = 0
        weight[7, 0], weight[7, 1] = sign, -sign
        ss.tuned_lens_for(model)
    assert len(fits) == 2


def test_a_direction_fitted_after_training_belongs_to_the_trained_weights(tiny_llama, tiny_model):
    network = ss.load(tiny_llama).network
    model = ss.load(network, tiny_model.tokenizer)
    before = model.direction(PIRATE.pairs[:2])
    network.model.layers[1].mlp.down_proj.requires_grad_(True)
    network(torch.tensor([[5, 6, 7]]), labels=torch.tensor([[5, 6, 7]])).loss.backward()
    torch.optim.AdamW(network.parameters(), fused=True).step()
    after = model.direction(PIRATE.pairs[:2])
    assert before.model.fingerprint != after.model.fingerprint == ss.load(network).identity.fingerprint
