import numpy as np
import pytest

from steerscope.model import load
from steerscope.quantise import QUICK, fit_tuned_lens, lens_agreement, quantise, tuned_lens_for
from steerscope.quantise.lens import MAX_BYTES, lens_rank
from steerscope.steering.tuned_lens import TunedLens


@pytest.fixture(scope="module")
def tuned(original, corpus):
    return fit_tuned_lens(original, corpus)


@pytest.fixture(scope="module")
def residuals(original, corpus):
    return np.concatenate(original.residuals([sample.ids for sample in corpus.held_out.samples[::4]]))


def test_it_names_the_final_token_more_often_than_the_raw_lens(original, corpus, tuned):
    agreement = lens_agreement(original, corpus, tuned, tokens=2000)
    assert 1000 <= agreement.tokens <= 2000
    assert all(better > raw for better, raw in zip(agreement.tuned[:-1], agreement.raw, strict=False))
    assert agreement.tuned[-1] == agreement.raw[-1] == 1


def test_the_last_level_is_the_real_output(original, tuned, residuals):
    raw, translated = (original.readout(residuals, lens)[1][:, -1] for lens in (None, tuned))
    np.testing.assert_allclose(translated, raw, atol=1e-5)


def test_temperatures_are_near_the_best_for_held_out_text(original, tuned, residuals):
    truth = original.logits(residuals[:, -1]).softmax(-1)
    logits = original.logits(tuned.translate(residuals)[:, 0])
    low, fitted, high = (
        -(truth * (logits / (factor * float(tuned.temperature[0]))).log_softmax(-1)).sum()
        for factor in (0.6, 1, 1.6)
    )
    assert fitted < min(low, high)


def test_it_survives_its_file(original, tuned, tmp_path):
    tuned.save(tmp_path / "lens.safetensors")
    loaded = TunedLens.load(tmp_path / "lens.safetensors")
    assert loaded.model == original.identity
    np.testing.assert_equal(loaded.halves(), tuned.halves())


def test_it_is_fitted_once_for_each_set_of_weights(tiny_llama, tmp_path, monkeypatch):
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path))
    model = load(tiny_llama, device="cpu")
    first = tuned_lens_for(model)
    with monkeypatch.context() as patch:
        patch.delattr("steerscope.quantise.lens.fit_tuned_lens")
        np.testing.assert_equal(tuned_lens_for(model).halves(), first.halves())
    quantise(model, QUICK).apply(model)
    assert not np.array_equal(tuned_lens_for(model).bias, first.bias)


@pytest.mark.parametrize(("levels", "hidden"), [(33, 960), (25, 896), (29, 2048), (4, 128)])
def test_the_download_stays_small_at_any_shape(levels, hidden):
    down = np.zeros((levels, hidden, lens_rank(levels, hidden)), np.float16)
    assert down.size
    assert TunedLens(down, down.swapaxes(1, 2), down[..., 0], np.ones(levels)).nbytes <= MAX_BYTES
