"""A showcase is only ever a reply that shows what it is said to."""

from types import SimpleNamespace

import pytest

from steerscope.site.config import SiteConfig
from steerscope.site.controls import list_controls
from steerscope.site.manifest import Slider, SliderSide
from steerscope.site.showcases import choose_showcases, list_unshown


class ScriptedRecorder:
    """Its `script` gives each prompt's unsteered and steered reply."""

    reply_tokens = context_length = 40

    def __init__(self, script):
        self.script, self.shipped = script, SimpleNamespace(key=script)

    def fits(self, prompt):
        return prompt in self.script

    def replies(self, wanted):
        texts = [self.script[prompt][bool(steering.edits)] for prompt, steering in wanted]
        return [SimpleNamespace(text=text, ids=text.split(), finish="stop") for text in texts]


@pytest.fixture
def choose(tiny_model, tiny_calibration):
    """For a site with one slider, whose high side's judge looks for "Arr"."""
    direction = tiny_calibration.direction
    judge = SimpleNamespace(labels=lambda _, replies: [int("Arr" in reply) for reply in replies])
    shipped = SimpleNamespace(lens_digests={"jacobian": ""})
    shipped.word = lambda _: SimpleNamespace(swap=lambda _: direction.steer(1))

    def choose(script, verdict="works", word=None, swaps=(), **table):
        low = SliderSide(label="", verdict="fails", limit=0 if word else -1, coherent=None)
        high = SliderSide(label="", verdict=verdict, limit=1, coherent=None)
        entry = Slider.model_construct(name="voice", word=word, usable=(0, 0.5), low=low, high=high)
        subject = SimpleNamespace(given_judge=judge)
        slider = SimpleNamespace(
            entry=entry, direction=direction, calibration=tiny_calibration, subject=subject
        )
        keys = {"examples": ["first", "second"], "slider": [{"name": "voice", **table}], "swap": list(swaps)}
        config = SiteConfig.model_validate({"model": "a/b", **keys})
        controls = list_controls(config, [slider], SimpleNamespace(examples=[]), shipped)
        found = choose_showcases(controls, ScriptedRecorder(script))
        return [(s.kind, s.strength, s.prompt) for s in found], list_unshown(controls, found)

    return choose


GOOD = ("Hello.", "Arr, hello.")


@pytest.mark.parametrize(
    "first",
    [
        ("Hello.", "Hello there."),
        ("Arr.", "Arr, hello."),
        ("Hello.", "Arr " * 20),
        ("Hello.", "I'm sorry, but I can't help with that. Arr."),
    ],
    ids=["no effect", "there already", "a loop", "a refusal"],
)
def test_a_reply_that_does_not_plainly_show_the_side_is_passed_over(choose, first):
    assert choose({"first": first, "second": GOOD}) == ([("slider", 0.5, "second")], [])
    assert choose({"first": first}) == ([], ["the voice slider at +0.5"])


def test_the_authors_prompt_comes_first_and_the_evidences_last(choose, tiny_calibration):
    sample = tiny_calibration.high.sample_prompts[0]
    assert choose({"own": GOOD, "first": GOOD}, high_example="own")[0] == [("slider", 0.5, "own")]
    assert choose({sample: GOOD})[0] == [("slider", 0.5, sample)]


def test_a_side_that_was_not_shown_to_work_gets_no_lucky_example(choose):
    assert choose({"first": GOOD}, verdict="inconclusive") == ([], [])


def test_a_word_must_be_said_and_a_swap_must_change_the_answer(choose):
    script = {"first": ("Hi.", "Do some research."), "second": ("Hi.", "Seas."), "Where?": ("Rome.", "Lima.")}
    swaps = [
        {"prompt": "Where?", "word": "Italy", "to": to, "answer": answer}
        for to, answer in (("Peru", "Lima"), ("Japan", "Tokyo"))
    ]
    assert choose(script, word="sea", swaps=swaps) == (
        [("slider", 0.5, "second"), ("swap", 1, "Where?")],
        ["the swap of Italy for Japan"],
    )
