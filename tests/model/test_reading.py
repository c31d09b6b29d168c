import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import steerscope as ss
from steerscope.methods.means import NEUTRAL_PROMPT
from tests.support.yardstick import hooked_forward, random_direction

LONG = "Explain, in as many words as you need, how a class statement binds names in its own namespace."
PAIRS = [ss.Pair("Well?" if n % 2 else None, f"Yes, {n} is lovely (A)", f"No to {n} (B)") for n in range(8)]


@pytest.fixture
def model(tiny_model):
    return tiny_model


def head(model, residuals):
    return model.network.lm_head(model.network.model.norm(torch.tensor(residuals)))


def test_each_level_is_normalised_once_and_the_last_is_the_real_output(model):
    steer = random_direction(model, layer=2).steer(2)
    logits, residuals = hooked_forward(model, model.encode("Hi"), intervention=steer)
    lens, expected = model.lens("Hi", steer), head(model, residuals[-1]).softmax(-1).topk(10)
    assert lens.ids.tolist() == expected.indices.tolist()
    np.testing.assert_allclose(lens.probs, expected.values, atol=1e-5)
    np.testing.assert_allclose(lens.probs[-1], logits[-1].softmax(-1).topk(10).values, atol=1e-5)


def test_the_lens_reads_an_earlier_position_unsteered(model):
    residuals = hooked_forward(model, model.encode(LONG))[1]
    lens = model.lens(LONG, random_direction(model).steer(5), position=6)
    assert lens.ids[:, 0].tolist() == head(model, residuals[6]).argmax(-1).tolist()
    with pytest.raises(ss.SteerscopeError, match="no position 999"):
        model.lens(LONG, position=999)


def test_a_tuned_lens_translates_and_tempers_each_level(model, padded_model):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(0, 0.2, shape) for shape in ((4, 128, 8), (4, 8, 128), (4, 128))]
    tuned = ss.TunedLens(*arrays, np.array([3, 2, 1.5, 1]), model.identity)
    translated = tuned.translate(hooked_forward(model, model.encode("Hi"))[1][-1])
    expected = (head(model, translated) / torch.tensor(tuned.temperature[:, None])).softmax(-1).topk(10)
    np.testing.assert_allclose(model.lens("Hi", tuned=tuned).probs, expected.values, atol=1e-5)
    with pytest.raises(ss.SteerscopeError, match="Fit it again"):
        padded_model.lens("Hi", tuned=tuned)


@pytest.mark.parametrize(
    ("tops", "decision", "settled"), [([7, 7, 7, 7], -1, -1), ([1, 7, 2, 7], 0, 2), ([1, 2, 7, 7], 1, 1)]
)
def test_decision_and_settled_layers(model, tops, decision, settled):
    lens = replace(model.lens("Hi", top=1), ids=np.array(tops)[:, None])
    assert (lens.decision_layer, lens.settled_layer) == (decision, settled)


def test_tokens_stay_text_in_a_notebook_and_a_terminal(model):
    lens = replace(model.lens("Hi", top=1), tokens=[["<script>\x1b[2J"]] * 4)
    assert "<script>" not in lens._repr_html_() and "&lt;script&gt;" in lens._repr_html_()
    assert "\x1b" not in repr(lens) and repr(lens).startswith("embedding")


def test_hi_has_one_activation_alone_and_beside_a_long_prompt(model):
    alone, together = model.capture("Hi", [0, 2]), model.capture([LONG, "Hi"], [0, 2])
    expected = hooked_forward(model, model.encode("Hi"))[1][-1]
    for layer in (0, 2):
        np.testing.assert_allclose(alone[layer][0], expected[layer + 1], atol=1e-5)
        np.testing.assert_allclose(together[layer][1], alone[layer][0], atol=1e-5)
    assert together.prompts == [LONG, "Hi"]


def test_a_capture_comes_before_or_after_steering(model):
    direction = random_direction(model, layer=1)
    before, after = (
        model.capture("Hi", 1, stage=stage, intervention=direction.steer(2))
        for stage in ("before_steering", "after_steering")
    )
    np.testing.assert_allclose(before[1], model.capture("Hi", 1)[1], atol=1e-5)
    np.testing.assert_allclose(after[1] - before[1], [2 * direction.vectors[1]], atol=1e-5)


def test_a_generations_capture_is_of_the_tokens_that_were_chosen(model):
    ids, steer = model.encode("Hi"), random_direction(model, layer=0).steer(1)
    settings = {"max_tokens": 5, "temperature": 1.0, "seed": 3}
    [reply] = model.complete([ss.Row(ids, steer, **settings)])
    capture = model.capture("Hi", 2, "all", source="generation", intervention=steer, **settings)
    np.testing.assert_allclose(
        capture[2], hooked_forward(model, ids + reply.ids, len(ids), steer)[1][:, 3], atol=1e-4
    )
    assert (capture.examples[0].reply, capture.examples[0].intervention) == (reply.text, steer.digest)


def test_a_replay_says_so_and_pools_the_reply(model):
    ids, reply = model.encode("Hi"), model.vocabulary.tokenize("Good morning")
    capture = model.capture("Hi", 1, "reply_mean", replies="Good morning")
    np.testing.assert_allclose(
        capture[1][0], hooked_forward(model, ids + reply)[1][len(ids) :, 2].mean(0), atol=1e-5
    )
    assert capture.spec.source == "replay"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": [3]}, "no layer 3"),
        ({"position": "reply_mean"}, "needs source"),
        ({"source": "replay"}, "needs them"),
        ({"replies": ["a", "b"]}, "2 replies"),
        ({"seed": 1}, "seed would be ignored"),
    ],
)
def test_a_bad_capture_is_explained(model, options, message):
    with pytest.raises(ss.SteerscopeError, match=message):
        model.capture(["Hi"], **options)


@pytest.mark.parametrize(("pooling", "pool"), [("mean", lambda h: h.mean(0)), ("last", lambda h: h[-2])])
def test_a_direction_is_the_mean_difference_at_the_median_norm(model, pooling, pool):
    difference, lengths = 0, []
    for pair in PAIRS:
        prompt = model.encode(pair.prompt or NEUTRAL_PROMPT)
        for sign, reply in ((1, pair.positive), (-1, pair.negative)):
            residuals = hooked_forward(model, prompt + model.vocabulary.tokenize(reply))[1][:, 3]
            difference += sign * pool(residuals[len(prompt) :])
            lengths += np.linalg.norm(residuals[1:], axis=-1).tolist()
    expected = difference / np.linalg.norm(difference) * np.median(lengths)
    for direction in (model.direction(PAIRS, pooling=pooling), model.directions(PAIRS, pooling).at(2)):
        np.testing.assert_allclose(direction.vectors[2], expected, atol=1e-4)
        assert direction.norms == {2: pytest.approx(np.median(lengths))}


def test_a_subset_of_pairs_is_fitted_without_the_model(model):
    subset = model.pair_activations(PAIRS, [1]).direction(subset=range(1, 8))
    np.testing.assert_allclose(subset.vectors[1], model.direction(PAIRS[1:], 1).vectors[1], atol=1e-4)


def test_pairs_that_cancel_out_are_refused(model):
    with pytest.raises(ss.SteerscopeError, match="cancel out"):
        model.direction(PAIRS + [ss.Pair(p.prompt, p.negative, p.positive) for p in PAIRS])


def test_each_token_lists_its_top_features(model, tmp_path):
    weights = np.eye(128, dtype=np.float32)
    zeros = np.zeros(128, np.float32)
    save_file(
        {"W_enc": weights, "W_dec": weights, "b_enc": zeros, "b_dec": zeros},
        tmp_path / "sae_weights.safetensors",
    )
    (tmp_path / "cfg.json").write_text(json.dumps({"hook_name": "blocks.1.hook_resid_post"}))
    ids = model.encode("Hi")
    found = model.top_features("Hi", tmp_path, count=2)
    assert [token for token, _ in found] == [model.label(token) for token in ids]
    assert [features[0][0] for _, features in found] == hooked_forward(model, ids)[1][:, 2].argmax(
        -1
    ).tolist()
