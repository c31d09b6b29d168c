"""Measures the chosen setting and its controls on the test set. Nothing here changes the choice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steerscope.evaluation import rules
from steerscope.evaluation.effort import Effort
from steerscope.evaluation.intervals import estimate, share
from steerscope.evaluation.judges import Judge
from steerscope.evaluation.results import Controls, Estimate, Point, Side, Verdict
from steerscope.evaluation.search import Climb, Range
from steerscope.evaluation.subject import general
from steerscope.evaluation.trials import UNSTEERED, Setting, Trials
from steerscope.evaluation.verdicts import Contest, decide

SAMPLES = 3
ANSWER_TOKENS = 48
NO_JUDGE = (
    "There is nothing to judge the effect by, so only coherence was measured. "
    "Give it twenty pairs that show the behaviour."
)


@dataclass(frozen=True)
class Examination:
    trials: Trials
    judge: Judge | None
    prompts: Sequence[str]
    effort: Effort

    def curve(self, chosen: Range) -> list[Point]:
        strengths = sorted({0.0, *self._strengths(chosen.low), *self._strengths(chosen.high)})
        settings = [Setting.of(chosen.candidate, strength) for strength in strengths]
        fluencies = self.trials.fluency(settings, self.prompts)
        samples = self.trials.replies(settings, self.prompts[:SAMPLES])
        scores = self.judge.scores(settings, "test") if self.judge else [np.empty(0)] * len(settings)
        return [
            Point(
                strength=strength,
                score=self._estimate(judged),
                looping=share(fluency.looping),
                perplexity=fluency.perplexity,
                coherent=fluency.is_coherent(fluencies[strengths.index(0)]),
                samples=[reply.text for reply in replies],
            )
            for strength, fluency, replies, judged in zip(strengths, fluencies, samples, scores, strict=True)
        ]

    def side(self, climb: Climb, curve: Sequence[Point], system_prompt: str) -> Side:
        verdict: Verdict
        controls = None
        if not climb.usable:
            verdict, reason = "fails", f"Replies are incoherent even at {climb.broke_at:g}."
        elif self.judge is None:
            verdict, reason = "inconclusive", NO_JUDGE
        else:
            contest = self._contest(self.judge, climb, system_prompt)
            verdict, reason = decide(contest)
            controls = Controls(
                random=[found for scores in contest.random if (found := self._estimate(scores))],
                system_prompt=system_prompt,
                prompted=self._estimate(contest.prompted),
            )
            if verdict == "works" and not next(p.coherent for p in curve if p.strength == climb.usable):
                verdict = "inconclusive"
                reason += f" But at {climb.usable:g} the test replies were not coherent, so stay below that."
        return Side(
            verdict=verdict,
            reason=reason,
            usable=climb.usable,
            coherent=None if climb.broke_at is None else climb.coherent,
            limit=climb.limit,
            controls=controls,
            task=self.task(Setting.of(climb.candidate, climb.usable)),
        )

    def task(self, setting: Setting) -> Estimate:
        task = general().task
        [replies] = self.trials.replies([setting], list(task), ANSWER_TOKENS)
        return share(
            [rules.has_answer(r.text, answers) for r, answers in zip(replies, task.values(), strict=True)]
        )

    def _strengths(self, climb: Climb) -> list[float]:
        """Some coherent ones, the end of the usable range, the first that broke, and the track's end."""
        inside = [strength for strength in climb.gains if strength != climb.usable]
        stretches = np.array_split(inside, self.effort.inner_points)
        middles = [float(stretch[len(stretch) // 2]) for stretch in stretches if len(stretch)]
        return [*middles, climb.usable, climb.broke_at or climb.limit, climb.limit]

    def _contest(self, judge: Judge, climb: Climb, system_prompt: str) -> Contest:
        candidate, strength = climb.candidate, climb.usable
        settings = [Setting(candidate, strength), UNSTEERED, Setting(candidate, -strength)]
        settings += [
            Setting(candidate.random(seed), strength) for seed in range(self.effort.random_directions)
        ]
        steered, unsteered, opposite, *random, prompted = judge.scores(
            [*settings, Setting(system=system_prompt)], "test"
        )
        return Contest(judge.measure, climb.sign, steered, unsteered, opposite, random, prompted)

    def _estimate(self, scores: np.ndarray) -> Estimate | None:
        return estimate(scores, self.judge.measure.is_share) if self.judge else None
