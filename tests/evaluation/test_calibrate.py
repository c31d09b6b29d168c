from dataclasses import replace

import numpy as np
import pytest

import steerscope as ss
from steerscope.evaluation import Subject
from steerscope.evaluation.calibrate import calibrate
from steerscope.evaluation.candidates import candidates
from steerscope.evaluation.judges import PreferenceJudge
from steerscope.evaluation.search import explore, screen
from steerscope.evaluation.splits import Split, split_pairs, split_prompts
from steerscope.evaluation.trials import Setting, Trials
from steerscope.steering import Direction, Pair
from tests.support.calibrations import PIRATE, SLIGHT

MEAGRE = replace(SLIGHT, development=2, test=2, ladder=(0.1, 3.0))


def planted(model):
    """Pairs of single tokens, and the direction that favours the positive ones in the output layer."""
    words = [
        i for i in range(300, model.token_count) if model.label(i)[1:].isalpha() and model.label(i)[0] == " "
    ]
    more, less = words[:2], words[2:4]
    pairs = [Pair(f"Question {n}", model.label(more[n % 2]), model.label(less[n % 2])) for n in range(20)]
    head = (model.network.lm_head.weight * model.network.model.norm.weight).numpy()
    return pairs, Direction({len(model.blocks) - 1: head[more].mean(0) - head[less].mean(0)})


def test_a_planted_effect_works_and_its_reverse_fails(tiny_model):
    pairs, direction = planted(tiny_model)
    effort = replace(SLIGHT, ladder=(0.05, 3.0))
    right, wrong = (
        calibrate(tiny_model, Subject("x", pairs, d), effort=effort) for d in (direction, -direction)
    )
    assert (right.low.verdict, right.high.verdict) == ("works", "works")
    assert (wrong.low.verdict, wrong.high.verdict) == ("fails", "fails")


def test_each_side_has_a_usable_range_inside_an_incoherence_zone(tiny_calibration):
    found = tiny_calibration
    assert found.low.limit < found.low.coherent <= found.low.usable < 0
    assert 0 < found.high.usable <= found.high.coherent < found.high.limit
    assert found.at(0).coherent and not found.at(found.high.limit).coherent
    assert len(found.low.controls.random) == len(found.high.controls.random) == 5


def test_samples_are_the_models_replies_to_the_first_test_prompts(tiny_model, tiny_calibration):
    found = tiny_calibration
    shipped = tiny_model.directions(PIRATE.pairs, found.pooling).at(*found.layers)
    assert found.sample_prompts == list(split_prompts(PIRATE).test[:3])
    replies = tiny_model.generate(found.sample_prompts, shipped.steer(found.high.usable), max_tokens=96)
    assert found.at(found.high.usable).samples == replies


def test_the_search_never_touches_the_test_set(tiny_model):
    trials = Trials(tiny_model, 1.15)
    judge = PreferenceJudge(trials, Split(split_pairs(PIRATE.pairs).development[:2], None))
    finalists = screen(candidates(tiny_model, PIRATE, 2), judge, 2)
    best, second = explore(finalists, trials, judge, ["Hi"], [0.1])
    assert best.merit >= second.merit


def test_a_given_layer_skips_the_search_and_few_pairs_are_inconclusive(tiny_model):
    found = calibrate(tiny_model, Subject("few", PIRATE.pairs[:6], layer=0), effort=MEAGRE)
    assert (found.layers, found.finalists, found.high.verdict) == ([0], [], "inconclusive")
    assert "twenty" in found.high.reason


def test_two_pairs_are_calibrated_for_coherence_alone(tiny_model):
    found = calibrate(tiny_model, Subject("two", PIRATE.pairs[:2]), effort=MEAGRE)
    assert (found.measure, found.high.verdict, found.usable) == (None, "inconclusive", (-0.1, 0.1))


def test_an_imported_direction_is_measured_in_its_own_units(tiny_model):
    fitted = tiny_model.directions(PIRATE.pairs).at(0, 1)
    small, large = (
        calibrate(tiny_model, Subject("x", direction=Direction(fitted.vectors) * scale), effort=MEAGRE)
        for scale in (0.001, 10)
    )
    assert small.layers == [0, 1] and small.pooling is None
    assert small.high.usable == pytest.approx(10_000 * large.high.usable) and large.high.usable > 0


@pytest.mark.parametrize("scale", [1, -2])
def test_a_direction_is_not_judged_on_the_pairs_that_made_it(tiny_model, scale):
    direction = scale * tiny_model.direction(PIRATE.pairs, layer=1)
    [candidate] = candidates(tiny_model, replace(PIRATE, direction=direction), 1)
    expected = scale * tiny_model.direction(PIRATE.pairs[1:], layer=1).vectors[1]
    np.testing.assert_allclose(candidate.without(frozenset({0})).vectors[1], expected, atol=1e-3)
    assert not np.allclose(direction.vectors[1], expected, atol=1e-3)


def test_random_controls_are_as_long_as_the_direction_at_every_layer(tiny_model):
    direction = Direction({0: np.full(128, 3.0), 2: np.full(128, 0.5)})
    [candidate] = candidates(tiny_model, Subject("x", direction=direction), 1)
    first, second = (candidate.random(seed).direction for seed in range(2))
    assert first != second
    for layer, vector in direction.vectors.items():
        assert np.linalg.norm(first.vectors[layer]) == pytest.approx(np.linalg.norm(vector), rel=1e-5)


def test_on_a_real_model_held_out_preference_follows_true_labels_and_not_mixed_ones():
    model = ss.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
    mixed = [Pair(p.prompt, p.negative, p.positive) if n % 2 else p for n, p in enumerate(PIRATE.pairs)]

    def shifts(pairs):
        [candidate] = candidates(model, Subject("x", pairs, layer=17), 1)
        judge = PreferenceJudge(Trials(model, 1.15), split_pairs(pairs))
        return judge.scores([Setting(candidate, 0.2)], "test")[0]

    true = shifts(PIRATE.pairs)
    assert (true > 0).all() and shifts(mixed).mean() < true.mean() / 3


def test_a_probes_direction_is_calibrated_like_any_other(tiny_model):
    texts = [reply for pair in PIRATE.pairs for reply in (pair.positive, pair.negative)]
    probe = ss.Probe.fit(tiny_model.capture(texts, layers=[1]), [True, False] * len(PIRATE.pairs))
    found = calibrate(tiny_model, Subject("probe", PIRATE.pairs, probe.direction), effort=MEAGRE)
    assert (found.layers, found.pooling, found.usable) == ([1], None, (-0.1, 0.1))
    assert len(found.high.controls.random) == 5
