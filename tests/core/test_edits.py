from dataclasses import replace

import numpy as np
import pytest

from steerscope.core import Capture, CaptureSpec, Direction, Edit, Intervention, Reader, Site
from steerscope.errors import SteerscopeError
from tests.core.examples import MODEL, OTHER_MODEL

A, B = Direction({2: [3, 0, 4, 0]}, model=MODEL), Direction({2: [0, 1, 1, 0]})
PROBE = Reader(Site(1), [1, 0, 0, 0], 0.5, "sigmoid")
RESIDUALS = np.arange(40, dtype=np.float32).reshape(5, 2, 4)


def capture(position="all", **spec):
    return Capture.from_residuals(
        RESIDUALS, 5, CaptureSpec(layers=(1, 2), position=position, **spec), MODEL, "Hi"
    )


def test_each_difference_between_edits_survives_json_and_changes_the_digest():
    made = [
        *(A.steer(1, positions) for positions in ("all", "prompt", 0, [0, 1], [-1])),
        *(A.steer(profile) for profile in ([1, 2], [2, 1])),
        *(A.steer(1, point=point) for point in ("residual", "attention", "mlp")),
        *(A.steer(1, when=gate) for gate in (PROBE.above(0.5), PROBE.above(0.6), PROBE.below(0.5))),
        *(A.clamp(*bounds) for bounds in ((0, None), (None, 0), (0, 0))),
        A.swap(B),
        A.swap(-B),
        capture().patch(),
        capture(point="mlp").patch(),
    ]
    assert len({intervention.digest for intervention in made}) == len(made)
    assert [Intervention.from_json(intervention.to_json()) for intervention in made] == made


def test_scope_is_another_name_for_positions():
    assert A.steer(1, scope="prompt") == A.steer(1, positions="prompt") == A.steer(1, "prompt")
    assert A.steer(np.float32(2), np.arange(2)) == A.steer(2, [0, 1])


def test_a_strength_for_each_position_starts_with_the_scope_and_its_last_one_holds():
    assert A.steer([3, 2]).edits[0].strengths(range(6), 3) == [0, 0, 3, 2, 2, 2]
    assert A.steer([3, 2], "prompt").edits[0].strengths(range(6), 3) == [3, 2, 2, 0, 0, 0]
    assert A.steer([3, 2], [4, -3]).edits[0].strengths(range(6), 3) == [2, 0, 0, 0, 3, 0]


def test_a_varying_strength_takes_the_low_vector_where_it_is_negative():
    high, low = replace(A, low_vectors=B.vectors).steer([1, -2]).edits
    assert (high.profile, low.profile) == ((1, 0), (0, -2))
    assert (high.vector.tolist(), low.vector.tolist()) == ([3, 0, 4, 0], [0, 1, 1, 0])


@pytest.mark.parametrize("reader", [PROBE, replace(PROBE, function="relu"), A.reader])
def test_a_gate_passes_the_tokens_whose_reading_passes(reader):
    rows = np.random.default_rng(0).standard_normal((200, 4))
    for gate, passes in ((reader.above(0.7), reader(rows) > 0.7), (reader.below(0.7), reader(rows) < 0.7)):
        assert (rows @ gate.vector > gate.threshold).tolist() == passes.tolist()


def test_a_patch_holds_the_chosen_rows_and_goes_where_it_is_told():
    def placed(intervention):
        return [(edit.layer, edit.positions, edit.vector[0]) for edit in intervention.edits]

    assert placed(capture().patch([3])) == [(1, (3,), 24), (2, (3,), 28)]
    assert placed(capture().patch(-1, layers=2)) == [(2, (-1,), 36)]
    assert placed(capture().patch([0, 1], 1, to=[4, 2])) == [(1, (4,), 0), (1, (2,), 8)]
    assert placed(capture((-3, -2)).patch(-2, 1)) == [(1, (-2,), 24)]
    assert placed(capture((0, -2)).patch(layers=1)) == [(1, (0,), 0), (1, (-2,), 24)]
    assert placed(capture("last_prompt_token").patch(layers=1)) == [(1, (-1,), 32)]
    assert placed(capture("prompt_mean").patch(layers=[1], to=[1, 2])) == [(1, (1, 2), 20)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: A.steer(1, "last"), "token indices or one of generated_tokens"),
        (lambda: A.steer(1, [3], scope="all"), "Give only one"),
        (lambda: A.steer(1, []), "token indices"),
        (lambda: A.steer(1, [1.5]), "token indices"),
        (lambda: A.steer(1, [2, 2]), "given twice"),
        (lambda: A.steer([1, 2], [3]), "1 positions but 2 strengths"),
        (lambda: A.steer([1, float("nan")]), "finite"),
        (lambda: A.steer([1, 1e13]), "is over"),
        (lambda: A.steer(1, point="heads"), "point"),
        (lambda: A.steer(1, point="embedding"), "has no layer 2"),
        (lambda: A.steer(1, when=PROBE), r"probe\.above"),
        (lambda: A.steer(1, point="mlp", when=A.reader.above(0)), "comes after the edit"),
        (lambda: B.steer(1, when=replace(PROBE, model=OTHER_MODEL).above(0.5)).check(MODEL), "another model"),
        (lambda: A.clamp(), "needs low, high or both"),
        (lambda: A.clamp(2, 1), "low must not be above high"),
        (lambda: A.swap(2 * A), "nothing to swap"),
        (lambda: A.swap(Direction({1: np.ones(4)})), "Cannot swap layers"),
        (lambda: A.swap(Direction({2: np.ones(5)})), "different widths"),
        (lambda: PROBE.above(50), "probability"),
        (lambda: capture((1, 2)).patch([3]), "3 was not captured"),
        (lambda: capture((1, 2)).patch(-1), "-1 was not captured"),
        (lambda: capture().patch(layers=[]), "is empty"),
        (lambda: Direction({1: [1.0]}).steer({4: 0.2, 5: 0.4}), "as a list"),
        (lambda: Reader(Site(1), [1.0], bias=np.nan), "bias holds NaN"),
        (lambda: Reader(Site(1), [1.0], bias=[1.0, 2.0]), "one number"),
        (lambda: Reader(Site(-1), [1.0]), "from 0"),
        (lambda: capture().patch(layers=[0]), "0 was not captured"),
        (lambda: capture("prompt_mean").patch(), "mean has no position"),
        (lambda: Capture.concatenate([capture(), capture()]).patch(), "example=0 to 1"),
    ],
)
def test_a_bad_edit_is_named(make, message):
    with pytest.raises(SteerscopeError, match=message):
        make()


def test_a_strong_clamp_overshoots_its_one_value_and_is_refused_between_two():
    [term] = Edit(kind="clamp", layer=0, vector=[2.0], low=1, high=1, strength=2).terms
    assert 5 + 2 * np.clip(5 * term.read + term.offset, term.low, term.high) * term.write == -3
    with pytest.raises(ValueError, match="no strength above 1"):
        Edit(kind="clamp", layer=0, vector=[2.0], low=0, high=1, profile=(1, 2))
