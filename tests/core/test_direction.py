from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steerscope.core import Direction, Intervention
from steerscope.errors import SteerscopeError
from tests.core.examples import MODEL, OTHER_MODEL, direction

# Small whole numbers, so that float32 arithmetic is exact.
vectors = st.lists(st.integers(-50, 50), min_size=4, max_size=4)
directions = st.dictionaries(st.integers(0, 5), vectors, min_size=1).map(lambda v: Direction(v, model=MODEL))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(directions, directions, st.integers(-8, 8))
def test_directions_follow_vector_algebra(a, b, factor):
    assert a + b == b + a == sum([a, b])
    assert factor * (a + b) == a * factor + np.float32(factor) * b
    assert (a + b - b).at(*a.layers) == a == -(-1 * a) == (a * 4) / 4
    assert Direction.from_bytes((a - b).to_bytes()) == a - b


def test_strength_is_in_the_units_asked_for():
    doubled = direction().at(2) * 2
    lengths = {
        units: (np.linalg.norm(edit.vector), edit.normalisation)
        for units in (None, "residual_norm", "plain")
        for edit in doubled.steer(1, normalisation=units).edits
    }
    assert lengths == {None: (10, "plain"), "residual_norm": (5, "residual_norm"), "plain": (1, "plain")}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Direction(np.ones(4)), "maps layers to vectors"),
        (lambda: Direction({}), "at least one layer"),
        (lambda: Direction({1: [1, np.nan]}), "layer 1 holds NaN"),
        (lambda: Direction({1: [1, 2, 3]}, model=MODEL), "wrong width: 3 .* has 4"),
        (lambda: Direction({6: [1, 2, 3, 4]}, model=MODEL), "no layer 6.*0 to 5"),
        (lambda: direction().check(OTHER_MODEL), "another model, example/model.*--transfer"),
        (lambda: direction().steer(1).check(OTHER_MODEL), "another model"),
        (lambda: direction() + direction().transferred(OTHER_MODEL), "different models"),
        (lambda: direction().at(3), r"no layer 3, only \[2, 5\]"),
        (lambda: direction().steer(float("nan")), "strength.*finite"),
        (lambda: direction().steer(1, scope="reply"), "scope.*generated_tokens"),
        (lambda: direction().steer(1, normalisation="residual_norm"), "norm at layer 5 is not known"),
        (lambda: (direction() * 0).project_out(), "zeros"),
    ],
)
def test_each_mistake_says_which_it_is(mistake, message):
    with pytest.raises(SteerscopeError, match=message):
        mistake()


@settings(derandomize=True, max_examples=30, deadline=None)
@given(vectors, vectors, directions, st.integers(-8, 8), st.sampled_from([-2, 3]))
def test_a_low_side_follows_the_sign_of_the_whole_strength(high, low, other, factor, strength):
    def added(direction, strength):
        return {
            edit.layer: (edit.strength * edit.vector).tolist() for edit in direction.steer(strength).edits
        }

    both = Direction({1: high}, model=MODEL, low_vectors={1: low})
    assert added(both, strength) == {1: [strength * x for x in (low if strength < 0 else high)]}
    assert added(factor * both, strength) == added(both, factor * strength)
    assert added(both + other, strength) == added(both.side(strength) + other, strength)
    assert Direction.from_bytes(both.to_bytes()) == both


def test_an_intervention_is_hashed_by_what_it_does():
    steered = direction().steer(0.3)
    different = [
        steered,
        direction().steer(0.31),
        direction().steer(0.3, scope="all"),
        direction().at(2).steer(0.3),
        (direction() * 2).steer(0.3),
        direction().project_out(0.3, scope="generated_tokens"),
        direction().transferred(OTHER_MODEL).steer(0.3),
        steered + steered,
        Intervention(),
    ]
    assert len({intervention.digest for intervention in different}) == len(different)
    assert direction().transferred(replace(MODEL, name="renamed")).steer(0.3) == steered
    assert Intervention.from_json(steered.to_json()).digest == steered.digest


def test_an_intervention_cannot_be_changed():
    source = np.ones(4, np.float32)
    edit = Direction({1: source}).steer(1).edits[0]
    source[0] = 9
    assert edit.vector[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        edit.vector[0] = 9
    with pytest.raises(ValueError, match="frozen"):
        edit.strength = 2
