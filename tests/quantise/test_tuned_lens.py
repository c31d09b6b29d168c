import numpy as np
import pytest
from transformers import Gemma2Config, Gemma2ForCausalLM, OPTConfig, OPTForCausalLM

from steerscope.api import load
from steerscope.errors import SteerscopeError
from steerscope.methods.lenses.head_rows import head_rows
from steerscope.methods.lenses.tuned import TunedLens
from steerscope.methods.lenses.tuned_fitting import (
    MAX_BYTES,
    fit_tuned_lens,
    lens_rank,
    tuned_lens_for,
)
from steerscope.quantise import QUICK, gather_corpus, quantise
from tests.support.tiny import make_tiny


@pytest.fixture(scope="module")
def tuned(original, corpus):
    return fit_tuned_lens(original, corpus)


@pytest.fixture(scope="module")
def residuals(original, corpus):
    return np.concatenate(original.residuals([sample.ids for sample in corpus.held_out.samples[::4]]))


def test_it_names_the_final_token_more_often_than_the_raw_lens(original, tuned, residuals):
    tops = (original.readout(residuals, lens, top=1).ids[..., 0] for lens in (None, tuned))
    raw, better = ((top == top[:, -1:]).mean(0) for top in tops)
    assert (better[:-1] > raw[:-1]).all()


def test_the_last_level_is_the_real_output(original, tuned, residuals):
    raw, translated = (original.readout(residuals, lens).probs[:, -1] for lens in (None, tuned))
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
        patch.delattr("steerscope.methods.lenses.tuned_fitting.fit_tuned_lens")
        np.testing.assert_equal(tuned_lens_for(model).halves(), first.halves())
    quantise(model, QUICK).apply(model)
    assert not np.array_equal(tuned_lens_for(model).bias, first.bias)


@pytest.fixture
def fits(tuned, tmp_path, monkeypatch):
    """Stands in for fitting, and lists the models that it was asked for."""
    asked = []
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "steerscope.methods.lenses.tuned_fitting.gather_corpus", lambda model, _: asked.append(model)
    )
    monkeypatch.setattr("steerscope.methods.lenses.tuned_fitting.fit_tuned_lens", lambda *_: tuned)
    return asked


def test_a_change_to_the_config_or_to_one_weight_gets_a_new_lens(fits, tmp_path):
    for theta in (1e4, 1e4, 500.0):
        model = load(make_tiny(tmp_path / "model", rope_theta=theta), device="cpu")
        tuned_lens_for(model)
    assert len(fits) == 2
    model.blocks[1].mlp.down_proj.weight[7, 7] += 1
    tuned_lens_for(model)
    assert len(fits) == 3


def test_a_damaged_lens_in_the_cache_is_replaced(original, fits, tmp_path):
    tuned_lens_for(original)
    [file] = (tmp_path / "cache/tuned-lenses").iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    tuned_lens_for(original)
    assert file.read_bytes() == whole


def test_a_cache_that_cannot_be_written_loses_no_lens(original, tuned, fits, tmp_path):
    (tmp_path / "cache").touch()
    assert tuned_lens_for(original) is tuned


def test_it_is_fitted_to_another_architecture(tiny_gpt2, corpus):
    lens = fit_tuned_lens(tiny_gpt2, corpus)
    assert lens.up[:-1].any()
    assert np.isfinite(tiny_gpt2.lens("Hi", tuned=lens).probs).all()


def test_it_is_fitted_where_the_head_is_narrower_than_the_residual(original, corpus):
    sizes = {"hidden_size": 32, "word_embed_proj_dim": 16, "ffn_dim": 32, "num_attention_heads": 4}
    network = OPTForCausalLM(OPTConfig(vocab_size=1400, num_hidden_layers=2, **sizes)).eval()
    model = load(network, original.tokenizer)
    assert np.isfinite(model.lens("Hi", tuned=fit_tuned_lens(model, corpus)).probs).all()


def test_errors_are_weighed_by_the_gain_that_the_final_norm_really_has(original, tiny_gpt2):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 8, "num_hidden_layers": 2}
    gemma = load(Gemma2ForCausalLM(Gemma2Config(vocab_size=1400, **sizes)).eval(), original.tokenizer)
    for model, gains in [
        (gemma, 1 + gemma.network.model.norm.weight),
        (original, original.network.model.norm.weight),
        (tiny_gpt2, tiny_gpt2.network.transformer.ln_f.weight),
    ]:
        expected = model.network.get_output_embeddings().weight[[5, 9]] * gains
        np.testing.assert_allclose(head_rows(model, [5, 9]), expected.detach(), rtol=1e-4)


def test_a_model_too_large_for_the_budget_still_gets_a_lens(original, corpus, monkeypatch):
    monkeypatch.setattr("steerscope.methods.lenses.tuned_fitting.MAX_BYTES", 2000)
    assert fit_tuned_lens(original, corpus).down.shape == (4, 128, 8)


def test_fitting_on_no_text_is_refused(original):
    with pytest.raises(SteerscopeError, match="more `replies` or `passages`"):
        fit_tuned_lens(original, gather_corpus(original, QUICK))


@pytest.mark.parametrize(("levels", "hidden"), [(33, 960), (25, 896), (29, 2048), (4, 128)])
def test_the_download_stays_small_at_any_shape(levels, hidden):
    down = np.zeros((levels, hidden, lens_rank(levels, hidden)), np.float16)
    assert down.size
    assert TunedLens(down, down.swapaxes(1, 2), down[..., 0], np.ones(levels)).nbytes <= MAX_BYTES
