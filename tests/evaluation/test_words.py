"""How words' replies are judged, and what comes with Steerscope for the default model."""

from types import SimpleNamespace

import pytest

from steerscope.core.files import file_digest
from steerscope.evaluation.words import cases, store
from steerscope.methods.lenses.jacobian import JacobianLens, packaged_path
from steerscope.quantise import QuantisationSettings
from tests.evaluation.test_shipped import DEFAULT_MODEL

FINGERPRINT = DEFAULT_MODEL.partition("/")[0]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("Two Cats sat.", True), ("A kitten!", True), ("A catalogue.", False), ("Scatter them.", False)],
)
def test_a_topic_is_a_whole_word_in_any_form(reply, expected):
    assert cases.is_on_topic(reply, "cat", ["kitten"]) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("the volcano Volcano erupts", True), ("Tea\n\nTea is a drink.", False), ("the theory", False)],
)
def test_a_stutter_is_a_word_straight_after_itself(reply, expected):
    assert cases.stutters(reply) == expected


@pytest.mark.parametrize(
    ("reply", "expected"), [("Tokyo.", True), ("Paris or Tokyo.", False), ("Rome.", False)]
)
def test_a_swap_must_also_lose_the_old_answer(reply, expected):
    assert cases.is_swapped(reply, ["Paris"], ["Tokyo"]) == expected


def test_no_word_prompt_or_fact_is_in_both_parts():
    def items(part):
        prompts, words = cases.topics(part)
        return {
            *prompts,
            *words,
            *((q, entity) for q, table in cases.facts(part).items() for entity in table),
        }

    assert not items("development") & items("test")


def test_the_packaged_lens_is_small_and_its_words_and_swaps_work():
    path = packaged_path(SimpleNamespace(fingerprint=FINGERPRINT))
    assert path.stat().st_size <= 12e6 and not JacobianLens.load(path).rough
    found = store.shipped_words(
        store.words_key(file_digest(path), FINGERPRINT, QuantisationSettings().model_dump())
    )
    assert found, "The words' calibration is stale. Run `python -m bench.words --ship`."
    assert len({reply.word for reply in found.replies}) >= 20 and found.result.mean >= 0.75
    assert found.swaps.count >= 40 and found.swaps.mean >= 0.5
