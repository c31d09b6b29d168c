from dataclasses import replace

import numpy as np
import pytest

import steerscope as ss
from steerscope.core import Direction
from steerscope.errors import SteerscopeError
from steerscope.evaluation import Subject, scoring
from steerscope.evaluation.calibrate import calibrate
from steerscope.evaluation.candidates import candidates
from steerscope.evaluation.scoring import Experiment, PreferenceScorer
from steerscope.evaluation.search import choose, sweep_all
from steerscope.evaluation.splits import Split, split_pairs
from steerscope.evaluation.subject import easy_questions, ordinary_requests
from steerscope.evaluation.trials import Setting, Trials
from steerscope.methods.pairs import Pair
from tests.support.calibrations import PIRATE, SLIGHT, by_length

MEAGRE = replace(SLIGHT, development=2, test=2, strengths=(0.1, 3.0))


def planted(model):
    """Pairs of single tokens, and the direction that favours the positive ones in the output layer."""
    words = [
        i for i in range(300, model.token_count) if model.label(i)[1:].isalpha() and model.label(i)[0] == " "
    ]
    more, less = words[:2], words[2:4]
    pairs = [Pair(f"Question {n}", model.label(more[n % 2]), model.label(less[n % 2])) for n in range(20)]
    head = (model.network.lm_head.weight * model.network.model.norm.weight).numpy()
    return pairs, Direction({len(model.blocks) - 1: head[more].mean(0) - head[less].mean(0)})


def test_a_planted_preference_works_and_its_reverse_fails(tiny_model):
    pairs, direction = planted(tiny_model)
    effort = replace(SLIGHT, strengths=(0.05, 3.0))
    right, wrong = (
        calibrate(tiny_model, Subject("x", pairs, d), effort=effort) for d in (direction, -direction)
    )
    assert (right.low.verdict, right.high.verdict) == ("works", "works")
    assert (wrong.low.verdict, wrong.high.verdict, wrong.usable) == ("fails", "fails", None)


def test_a_score_from_pairs_is_cross_validated_in_any_order_or_says_that_it_is_not(tiny_model):
    pairs, _ = planted(tiny_model)
    fitted = tiny_model.direction(pairs, layer=2)
    known, unknown = (
        calibrate(tiny_model, Subject("x", pairs[::-1], direction), effort=MEAGRE)
        for direction in (fitted, Direction(fitted.vectors))
    )
    assert known.measure.cross_validated and "It is cross-validated" in known.measure.method
    assert unknown.measure.cross_validated is False and "Not cross-validated" in unknown.summary()[3]


def test_pairs_that_differ_only_after_the_tokens_that_are_read_name_the_cause(tiny_model):
    late = [Pair(f"Why {n}?", "la " * 100 + "yes", "la " * 100 + "no") for n in range(20)]
    with pytest.raises(SteerscopeError, match="differ only after token 96"):
        calibrate(tiny_model, Subject("late", late), effort=MEAGRE)


def test_a_chosen_strength_lies_inside_an_incoherence_zone(tiny_calibration):
    assert any(side.tested for side in tiny_calibration.sides.values())
    for sign, side in tiny_calibration.sides.items():
        assert 0 <= sign * side.usable <= sign * side.tested <= sign * side.coherent < sign * side.limit
        assert side.at(side.usable).coherent and not side.curve[-1].coherent


def test_samples_are_the_replies_of_the_stored_vectors_to_the_first_test_prompts(
    tiny_model, tiny_calibration
):
    stored = type(tiny_calibration).model_validate_json(tiny_calibration.model_dump_json())
    for side in stored.sides.values():
        assert side.sample_prompts == ordinary_requests("test")[:4]
        point = side.curve[-1]
        steering = stored.direction.steer(point.strength)
        assert point.samples == tiny_model.generate(side.sample_prompts, steering, max_tokens=96)


def test_the_search_never_touches_the_test_set(tiny_model, monkeypatch):
    monkeypatch.setattr(scoring, "easy_questions", {"development": easy_questions("development")}.__getitem__)
    subject = replace(PIRATE, judge=by_length)
    asked, encode = set(), tiny_model.encode
    monkeypatch.setattr(tiny_model, "encode", lambda prompt: asked.add(prompt) or encode(prompt))
    experiment = Experiment.of(Trials(tiny_model), subject, SLIGHT)
    sweeps = sweep_all(experiment, candidates(tiny_model, subject, SLIGHT, {1: SLIGHT.recipes}))
    chosen = [choose(experiment, sweeps, sign) for sign in (-1, 1)]
    assert any(choice.strength for choice in chosen) and not asked & set(ordinary_requests("test"))


@pytest.mark.parametrize(("method", "tried"), [(None, {"means", "trained"}), ("trained", {"trained"})])
def test_the_method_decides_which_vectors_are_tried(tiny_model, method, tried):
    field = candidates(tiny_model, replace(PIRATE, method=method, layer=0), SLIGHT, {1: SLIGHT.recipes})
    assert {candidate.method for candidate in field if candidate.sign > 0} == tried
    assert [candidate.method for candidate in field if candidate.sign < 0] == ["means"]
    assert {tuple(candidate.direction.layers) for candidate in field} == {(0,)}


def test_a_side_that_the_model_shows_already_is_not_trained_or_called_usable(tiny_model):
    found = calibrate(tiny_model, replace(PIRATE, judge=lambda prompt, reply: False), effort=MEAGRE)
    assert (found.low.verdict, found.low.method, found.low.usable) == ("inconclusive", "means", 0)
    assert (found.high.verdict, found.high.method) == ("fails", "trained")


def test_two_pairs_are_calibrated_for_coherence_alone(tiny_model):
    found = calibrate(tiny_model, Subject("two", PIRATE.pairs[:2]), effort=MEAGRE)
    assert (found.measure, found.high.verdict, found.usable) == (None, "inconclusive", (-0.1, 0.1))
    assert "twenty pairs" in found.summary()[-1]


def test_an_imported_direction_is_measured_in_its_own_units_on_each_side(tiny_model):
    fitted = tiny_model.directions(PIRATE.pairs).at(0, 1)
    small, large = (Direction(fitted.vectors) * scale for scale in (0.001, 10))
    uneven = replace(small, low_vectors=large.vectors)
    found = calibrate(tiny_model, Subject("x", direction=uneven), effort=MEAGRE)
    assert found.layers == [0, 1] and found.direction is None
    assert found.high.usable == pytest.approx(-10_000 * found.low.usable) and found.high.usable > 0


@pytest.mark.parametrize("scale", [1, -2])
def test_a_direction_is_not_judged_on_the_pairs_that_made_it(tiny_model, scale):
    direction = scale * tiny_model.direction(PIRATE.pairs, layer=1)
    candidate, _ = candidates(tiny_model, replace(PIRATE, direction=direction), SLIGHT, {})
    expected = scale * tiny_model.direction(PIRATE.pairs[1:], layer=1).vectors[1]
    np.testing.assert_allclose(candidate.without(frozenset({0})).vectors[1], expected, atol=1e-3)
    assert not np.allclose(direction.vectors[1], expected, atol=1e-3)


def test_on_a_real_model_held_out_preference_follows_true_labels_and_not_mixed_ones():
    model = ss.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
    mixed = [Pair(p.prompt, p.negative, p.positive) if n % 2 else p for n, p in enumerate(PIRATE.pairs)]

    def shifts(pairs):
        _, candidate = candidates(model, Subject("x", pairs, layer=17), SLIGHT, {})
        scorer = PreferenceScorer(Trials(model), Split([], split_pairs(pairs).test))
        return scorer.scores([Setting(candidate, 0.2)], 1, "test")[0]

    true = shifts(PIRATE.pairs)
    assert (true > 0).all() and shifts(mixed).mean() < true.mean() / 3


def test_a_probes_direction_is_calibrated_like_any_other(tiny_model):
    texts = [reply for pair in PIRATE.pairs for reply in (pair.positive, pair.negative)]
    probe = ss.Probe.fit(tiny_model.capture(texts, layers=[1]), [True, False] * len(PIRATE.pairs))
    found = calibrate(tiny_model, Subject("probe", direction=probe.direction), effort=MEAGRE)
    assert (found.layers, found.high.method, found.usable) == ([1], None, (-0.1, 0.1))
