"""The Jacobian lens's fit, its file, its words, and how it is measured."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import steerscope as ss
from steerscope.methods.lenses import counterweight, jacobian_fitting, words
from steerscope.methods.lenses.logit import LogitLens
from steerscope.methods.lenses.mean_jacobian import SKIPPED_POSITIONS, mean_jacobians
from steerscope.methods.lenses.measuring import measure_lenses
from steerscope.methods.lenses.quality import LensQuality, middle_third
from steerscope.quantise.corpus import Sample, gather_corpus
from steerscope.quantise.settings import QuantisationSettings

TEXT = "The class is a function of the object, and the value of the name is the type of the class."


def test_the_mean_jacobian_predicts_what_a_small_push_does_to_the_last_residual(tiny_model):
    ids = tiny_model.encode(TEXT, raw=True)
    with torch.inference_mode():
        jacobians = mean_jacobians(tiny_model, [ids], rounds=1).numpy()
    push = np.random.default_rng(0).normal(size=tiny_model.identity.hidden_size).astype(np.float32)
    for layer in (0, 1):
        direction, positions = ss.Direction({layer: push}), range(SKIPPED_POSITIONS, len(ids))
        up, down = (
            tiny_model.residuals([ids], direction.steer(size, positions))[0][SKIPPED_POSITIONS:, -1]
            for size in (1e-3, -1e-3)
        )
        effect = (up - down).mean(0) / 2e-3
        assert np.linalg.norm(push @ jacobians[layer + 1] - effect) < 0.01 * np.linalg.norm(effect)


def test_scores_are_standardised_on_the_fitting_text(tiny_model, monkeypatch):
    monkeypatch.setattr(jacobian_fitting, "PRIOR", 0.0)
    corpus = gather_corpus(tiny_model, QuantisationSettings(replies=2, passages=2))
    lens = ss.fit_jacobian_lens(tiny_model, corpus=corpus)
    samples = corpus.fit.samples
    found = tiny_model.residuals([sample.ids for sample in samples])
    residuals = np.concatenate([h[sample.start :] for h, sample in zip(found, samples, strict=True)])
    logits = tiny_model.logits(lens.translate(residuals))
    scores = lens.score(logits)
    assert scores[:, :-1].mean(0).abs().max() < 0.05 and (scores[:, :-1].std(0) - 1).abs().max() < 0.05
    assert torch.equal(scores[:, -1], logits[:, -1]) and lens.rough


def test_a_file_gives_back_the_same_lens(tiny_jacobian, jacobian_file):
    loaded = ss.JacobianLens.load(jacobian_file)
    assert all(np.array_equal(value, getattr(loaded, name)) for name, value in vars(tiny_jacobian).items())


@pytest.mark.parametrize("change", [{"word_layers": [9]}, {"norms": [1.0]}, {"swap_layers": []}])
def test_arrays_that_do_not_fit_together_are_refused(tiny_jacobian, change):
    with pytest.raises(ss.SteerscopeError, match="damaged"):
        replace(tiny_jacobian, **change)


def test_a_rough_fit_in_the_cache_does_not_stand_in_for_a_good_one(tiny_model, tiny_jacobian, monkeypatch):
    def fit(_, effort):
        return replace(tiny_jacobian, rough=effort.rough)

    monkeypatch.setattr(jacobian_fitting, "fit_jacobian_lens", fit)
    for effort in (jacobian_fitting.ROUGH, jacobian_fitting.GOOD):
        monkeypatch.setattr(jacobian_fitting, "default_effort", lambda _, effort=effort: effort)
        assert ss.jacobian_lens_for(tiny_model).rough == effort.rough


def test_the_counterweight_makes_a_pushed_word_repeat_less(tiny_model, tiny_jacobian, monkeypatch):
    settings = {"REPLIES": 16, "REPLIES_IN_A_STEP": 4, "REPLY_TOKENS": 12, "RATE": 0.1, "AGAINST_REFUSAL": 0}
    for name, value in settings.items():
        monkeypatch.setattr(counterweight, name, value)
    monkeypatch.setattr(words, "FEWEST_NOUNS", 1)
    trained = counterweight.with_counterweight(tiny_model, tiny_jacobian, generations=3)
    nouns = list(words.common_nouns(tiny_model))[:8]

    def distinct_tokens(lens):
        steering = [tiny_model.word(noun, lens).steer(counterweight.STRENGTH) for noun in nouns]
        rows = [ss.Row(tiny_model.encode("Hi"), steer, 12) for steer in steering]
        return sum(len(set(reply.ids)) for reply in tiny_model.complete(rows))

    assert distinct_tokens(trained) > distinct_tokens(tiny_jacobian)
    assert not trained.counterweight[trained.word_layers[-1] + 1].any()


def test_a_removal_leaves_no_excess_and_spares_the_first_token(tiny_model, tiny_jacobian):
    word, ids = tiny_model.word("class", tiny_jacobian), tiny_model.encode(TEXT, raw=True)
    layer, axis = next(iter(word.axes.items()))
    before, after = (
        (tiny_model.residuals([ids], edit)[0][:, layer + 1] - axis.centre) @ axis.unit
        for edit in (None, word.project_out())
    )
    assert before[1:].max() > 0
    np.testing.assert_allclose(after, [before[0], *before[1:].clip(max=0)], atol=1e-4)


def test_a_word_at_some_layers_is_swapped_only_there(tiny_model, tiny_jacobian):
    word, other = (tiny_model.word(text, tiny_jacobian) for text in ("class", "object"))
    assert {edit.layer for edit in word.at(1).swap(other.at(1)).edits} == {1}
    with pytest.raises(ss.SteerscopeError, match="Cannot swap layers"):
        word.at(1).swap(other)


def test_a_word_from_a_file_is_not_silently_left_in(tiny_model, tiny_jacobian):
    loaded = ss.Word.from_bytes(tiny_model.word("class", tiny_jacobian).to_bytes())
    with pytest.raises(ss.SteerscopeError, match="can only steer"):
        loaded.project_out()


def test_agreement_is_with_the_last_level_and_a_stuck_lens_shows_as_such(tiny_model):
    class Stuck(LogitLens):
        def translate(self, residuals):
            return np.concatenate([np.ones_like(residuals[:, :-1]), residuals[:, -1:]], 1)

    ids = tiny_model.encode(TEXT * 3, raw=True)
    found = measure_lenses(tiny_model, {"raw": LogitLens(), "stuck": Stuck()}, [Sample(ids=ids, start=1)])
    tops = tiny_model.lens(TEXT * 3, raw=True, position="all").ids[1:, :, 0]
    assert found["raw"].agreement == pytest.approx((tops == tops[:, -1:]).mean(0), abs=0.05)
    assert found["stuck"].commonest[:-1] == [1, 1, 1] and found["stuck"].foresight[:-1] == [0, 0, 0]


@pytest.mark.parametrize(("probabilities", "expected"), [(True, [0.1, 1]), (False, [0.75, 1])])
def test_foresight_counts_only_for_a_lens_that_is_no_guess_at_the_next_token(probabilities, expected):
    shares = {"agreement": [0.02, 1], "foresight": [0.15, 0.5], "whole_words": [], "commonest": []}
    assert LensQuality(**shares, probabilities=probabilities, positions=1).reliability == pytest.approx(
        expected
    )


def test_the_middle_third_leaves_out_the_embedding():
    assert middle_third([9, 0, 0, 1, 3, 0, 0]) == 2
