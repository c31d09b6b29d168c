import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import steerscope as ss
from steerscope.methods.lenses import by_name, readout
from steerscope.methods.lenses.logit import LogitLens
from tests.support.yardstick import hooked_forward, random_direction

PROMPT = "How does a class statement bind names? " * 8


def test_every_position_has_its_guesses_and_tracked_ranks(padded_model):
    model, steer = padded_model, random_direction(padded_model).steer(1, "all")
    lens = model.lens(PROMPT, steer, position="all", track=[" class", 7], top=3)
    residuals = torch.tensor(hooked_forward(model, model.encode(PROMPT), intervention=steer)[1])
    logits = model.network.lm_head(model.network.model.norm(residuals)).detach()[..., : model.token_count]
    assert len(lens.position) > 64 and lens.tracked[0] == " class" and lens.tracked_ids[1] == 7
    np.testing.assert_allclose(lens.probs, logits.softmax(-1).topk(3).values, atol=1e-4)
    np.testing.assert_allclose(lens.tracked_probs, logits.softmax(-1)[..., lens.tracked_ids], rtol=1e-3)
    ranks = logits.argsort(-1, descending=True).argsort(-1)[..., lens.tracked_ids].numpy() + 1
    assert (lens.tracked_ranks == ranks).mean() > 0.99 and np.abs(lens.tracked_ranks - ranks).max() <= 1


def test_one_position_of_many_is_that_positions_lens(tiny_model):
    many, one = tiny_model.lens(PROMPT, position=[5, -1]), tiny_model.lens(PROMPT)
    assert many.at(-1).tokens == one.tokens and many.at(-1).position == one.position
    assert (many.decision_layer[1], many.settled_layer[1]) == (one.decision_layer, one.settled_layer)
    assert json.loads(json.dumps(many.to_dict()))["ids"][1] == one.to_dict()["ids"]
    assert tiny_model.lens(PROMPT, track=one.ids[-1, 0]).tracked_ranks[-1, 0] == 1
    with pytest.raises(ss.SteerscopeError, match="Position 6 was not read"):
        many.at(6)


def test_the_jacobian_lens_ranks_by_score_and_ends_on_the_real_output(tiny_model, tiny_jacobian):
    model, fit = tiny_model, tiny_jacobian
    lens = model.lens(PROMPT, position="all", track=[7, " class"], top=3, jacobian=fit)
    final, residuals = hooked_forward(model, model.encode(PROMPT))
    logits = model.network.lm_head(model.network.model.norm(torch.tensor(fit.translate(residuals))))
    scores = logits.detach() * torch.tensor(fit.gain) + torch.tensor(fit.offset)
    np.testing.assert_allclose(lens.scores, scores.topk(3).values, atol=1e-3)
    np.testing.assert_allclose(lens.tracked_scores, scores[..., lens.tracked_ids], atol=1e-3)
    np.testing.assert_allclose(lens.probs[:, -1], final.softmax(-1).topk(3).values, atol=1e-4)
    assert (lens.name, lens.probabilities, lens.rough) == ("jacobian", False, True)
    assert lens.at(4).tracked_scores.tolist() == lens.tracked_scores[4].tolist()


@pytest.mark.parametrize(
    ("tops", "claim"), [([7, 1, 2, 7], "%) (Jacobian"), ([7, 1, 7, 7], "on top from layer 1 (")]
)
def test_an_early_lead_in_score_is_no_decision(tiny_model, tiny_jacobian, tops, claim):
    lens = replace(tiny_model.lens("Hi", top=1, jacobian=tiny_jacobian), ids=np.array(tops)[:, None])
    assert claim in lens.summary and "embedding" not in lens.summary


def test_a_readout_of_residuals_is_the_lens_of_their_text(tiny_model, tiny_jacobian):
    [residuals] = tiny_model.residuals([tiny_model.encode("Hi")])
    found = tiny_model.readout(residuals, tiny_jacobian, 3, track=[" class", 7])
    lens = tiny_model.lens("Hi", position="all", track=[" class", 7], top=3, jacobian=tiny_jacobian)
    for name, values in found._asdict().items():
        np.testing.assert_allclose(values, getattr(lens, name), atol=1e-4)


def test_a_users_hook_on_the_head_reaches_only_the_last_level(tiny_model, tiny_jacobian):
    plain = tiny_model.lens("Hi", jacobian=tiny_jacobian)
    with tiny_model.network.lm_head.register_forward_hook(lambda _, __, logits: 2 * logits):
        hooked = tiny_model.lens("Hi", jacobian=tiny_jacobian)
    np.testing.assert_allclose(hooked.scores, plain.scores * [[1], [1], [1], [2]], atol=1e-3)


def test_the_models_own_jacobian_lens_is_found_once_and_only_for_a_good_word(
    tiny_llama, tiny_jacobian, monkeypatch
):
    model, searches = ss.load(tiny_llama), []
    monkeypatch.setattr(by_name, "jacobian_lens_for", lambda model: searches.append(model) or tiny_jacobian)
    with pytest.raises(ss.SteerscopeError, match="empty"):
        model.word(" ")
    assert model.word("class", tiny_jacobian).text == "class" and not searches
    assert model.word("class") == model.word("class", tiny_jacobian) != model.word("name")
    assert model.lens("Hi", lens="jacobian").name == "jacobian" and searches == [model]


def test_another_models_jacobian_lens_is_refused(padded_model, tiny_jacobian):
    for use in (padded_model.lens, padded_model.word):
        with pytest.raises(ss.SteerscopeError, match="Fit it again"):
            use("class", jacobian=tiny_jacobian)


def test_residuals_of_the_wrong_shape_are_refused(tiny_model):
    with pytest.raises(ss.SteerscopeError, match=r"\[\.\.\., 4, 128\], not \[3, 7\]"):
        tiny_model.readout(np.zeros((3, 7)))


def test_a_new_lens_takes_a_translator_and_a_line(tiny_model, monkeypatch):
    class Reversed(LogitLens):
        name = "reversed"

        def translate(self, residuals):
            return residuals[..., ::-1, :].copy()

    monkeypatch.setitem(by_name.LENSES, "reversed", lambda _: Reversed())
    lens = tiny_model.lens("Hi", lens="reversed")
    assert lens.tokens == tiny_model.lens("Hi").tokens[::-1] and "reversed lens" in lens.summary


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"position": "last"}, 'or "all"'),
        ({"position": []}, r"not \[\]"),
        ({"position": [0, 1.5]}, "whole number"),
        ({"track": [" class statement"]}, "must be one token"),
        ({"track": range(300)}, "limit is 256"),
        ({"position": "all", "top": 1400}, "Lower top"),
        ({"lens": "other"}, "The lenses are logit, tuned, jacobian"),
        ({"jacobian": True}, "must be a JacobianLens"),
        ({"jacobian": "tiny.jacobian", "lens": "tuned"}, "lens and jacobian each choose"),
    ],
)
def test_a_bad_lens_is_explained(tiny_model, monkeypatch, options, message):
    monkeypatch.setattr(readout, "MAX_GUESSES", 10_000)
    with pytest.raises(ss.SteerscopeError, match=message):
        tiny_model.lens("Hi", **options)
