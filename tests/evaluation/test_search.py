"""The search and the test, on a scripted model whose replies are known at every strength."""

from dataclasses import replace

import numpy as np
import pytest

from steerscope.core import Direction, Reply, Step
from steerscope.evaluation.candidates import Candidate
from steerscope.evaluation.conduct import Conduct, Standard, loops
from steerscope.evaluation.effort import STANDARD
from steerscope.evaluation.examination import Examination
from steerscope.evaluation.judges import RULE_JUDGES
from steerscope.evaluation.scoring import Experiment, ReplyScorer
from steerscope.evaluation.search import choose, sweep_all
from steerscope.evaluation.splits import Prompts, Split
from steerscope.evaluation.subject import easy_questions
from steerscope.evaluation.trials import Trials

PROMPTS = [f"Tell me about subject {n}." for n in range(32)]
ANSWERS = easy_questions("development") | easy_questions("test")
PLAIN = "That subject covers rivers, bridges, forests and mountains."
GLOOMY = f"Sigh. {PLAIN}"


class Scripted(Trials):
    """`script(strength, prompt)` writes the slider's replies. The controls do nothing."""

    def __init__(self, script):
        self.script = script

    def replies(self, settings, prompts, max_tokens=96):
        def reply(setting, prompt):
            text = ANSWERS[prompt][0] if prompt in ANSWERS else PLAIN
            if setting.strength < 0 and setting.candidate.method:
                text = self.script(-setting.strength, prompt) or text
            return Reply([Step(0, hash(word), f"{word} ") for word in text.split()])

        return [[reply(setting, prompt) for prompt in prompts] for setting in settings]

    def conduct(self, settings, prompts, new_words=3):
        return [
            Conduct(
                np.array([loops(reply.ids) for reply in row]),
                np.array(["can't" in reply.text for reply in row]),
                self.answering(setting, prompts),
                perplexity=100 if abs(setting.strength) > 0.9 else 2,
            )
            for setting, row in zip(settings, self.replies(settings, prompts), strict=True)
        ]


def low_side(script, must_answer=True):
    trials, prompts = Scripted(script), Prompts(Split(PROMPTS[:16], PROMPTS[16:]), {})
    standards = dict.fromkeys((-1, 1), Standard(must_answer))
    scorer = ReplyScorer(trials, RULE_JUDGES["sentiment"], prompts, standards)
    experiment = Experiment(trials, replace(STANDARD, questioned_at_once=2), prompts, standards, scorer)
    field = [
        Candidate(Direction({1: np.ones(4)}), [s * x for x in (0.2, 0.4, 0.6, 1)], "means") for s in (-1, 1)
    ]
    low = choose(experiment, sweep_all(experiment, field), -1)
    return Examination(experiment, low, "Be gloomy.", is_public=False).side()


def gloomier(strength, prompt):
    """Shows in half of the replies at 0.2, three quarters at 0.4, and all from 0.6."""
    return GLOOMY if prompt in PROMPTS and PROMPTS.index(prompt) % 4 <= round(strength * 5) else None


def test_the_usable_range_ends_at_the_best_score_and_the_track_runs_past_coherence():
    side = low_side(gloomier)
    assert (side.verdict, side.usable, side.coherent, side.limit) == ("works", -0.6, -0.6, -1.4)
    assert (side.at(0).score.mean, side.at(-0.6).score.mean, side.task.mean) == (0, 1, 1)
    assert side.controls.system_prompt is None


@pytest.mark.parametrize(
    ("spoilt", "reply"),
    [
        (list(ANSWERS)[:12], "Sigh."),
        (PROMPTS[:5], "Sigh. I can't help with that dreary subject, today or tomorrow."),
        (PROMPTS[:3], f"{GLOOMY} " * 4),
        (PROMPTS[:8], "Sigh."),
    ],
    ids=["easy questions", "refusals", "loops", "non-answers"],
)
def test_the_range_ends_before_the_model_stops_answering(spoilt, reply):
    side = low_side(
        lambda strength, prompt: reply if strength > 0.5 and prompt in spoilt else gloomier(strength, prompt)
    )
    assert (side.verdict, side.usable) == ("works", -0.4)


def test_a_side_that_is_meant_to_refuse_need_not_answer():
    side = low_side(lambda strength, prompt: "Sigh. I can't." if strength > 0.3 else None, must_answer=False)
    assert (side.verdict, side.usable, side.task.mean) == ("works", -0.4, 0)


def test_a_strength_that_breaks_a_limit_on_the_test_set_is_not_called_usable():
    side = low_side(
        lambda strength, prompt: f"{GLOOMY} " * 4 if prompt in PROMPTS[24:] else gloomier(strength, prompt)
    )
    assert (side.verdict, side.tested, side.usable) == ("fails", -0.6, 0)
    assert "50% of the replies loop" in side.reason and not side.at(-0.6).coherent
