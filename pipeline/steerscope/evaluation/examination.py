"""Measures one side's chosen setting and its controls on the test set. Nothing here changes the choice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steerscope.core.random_control import random_control
from steerscope.evaluation.candidates import Candidate
from steerscope.evaluation.conduct import Standard, task_fault
from steerscope.evaluation.intervals import estimate, share
from steerscope.evaluation.results import Controls, CurvePoint, Estimate, Side, Verdict
from steerscope.evaluation.scoring import Experiment, ReplyScorer, Scorer
from steerscope.evaluation.search import ScoredStrength
from steerscope.evaluation.trials import UNSTEERED, Setting
from steerscope.evaluation.verdicts import Comparison, decide

SAMPLES = 4


@dataclass(frozen=True)
class Examination:
    experiment: Experiment
    chosen: ScoredStrength
    system_prompt: str | None
    """For the control that only asks for the behaviour."""
    is_public: bool
    """Whether that prompt may be stored and shown."""

    def side(self) -> Side:
        sweep, strength = self.chosen.sweep, self.chosen.strength
        method, vectors = sweep.candidate.method, sweep.candidate.direction.vectors
        curve = self._curve()
        fault, task = self._fault() if strength else (None, None)
        verdict, reason, controls = self._verdict()
        if fault:
            verdict, reason = "fails", f"At {strength:g}, the best strength that the search found, {fault}."
        return Side(
            verdict=verdict,
            reason=reason,
            tested=strength,
            usable=0.0 if verdict == "fails" else strength,
            coherent=None if sweep.broke_at is None else sweep.coherent,
            limit=sweep.limit,
            method=method,
            vector=np.stack(list(vectors.values())).astype("<f4").tobytes() if method else None,
            must_answer=self._standard.must_answer,
            curve=curve,
            sample_prompts=list(self._sample_prompts),
            controls=controls,
            task=task,
        )

    @property
    def _sign(self) -> int:
        return self.chosen.sweep.candidate.sign

    @property
    def _standard(self) -> Standard:
        return self.experiment.standards[self._sign]

    @property
    def _sample_prompts(self) -> Sequence[str]:
        return self.experiment.prompts.scored(self._sign).test[:SAMPLES]

    def _curve(self) -> list[CurvePoint]:
        experiment, sweep, sign = self.experiment, self.chosen.sweep, self._sign
        inner = [float(f"{part * self.chosen.strength:.2g}") for part in experiment.effort.inner_points]
        strengths = sorted({0.0, *inner, self.chosen.strength, sweep.broke_at or sweep.coherent}, key=abs)
        settings = [Setting.of(sweep.candidate, strength) for strength in strengths]
        conducts = experiment.trials.conduct(
            settings, experiment.prompts.ordinary.test, self._standard.new_words
        )
        scores = ordinary = [np.empty(0)] * len(settings)
        if scorer := experiment.scorer:
            scores = scorer.scores(settings, sign, "test")
        if isinstance(scorer, ReplyScorer) and sign in experiment.prompts.suited:
            ordinary = scorer.ordinary_scores(settings, sign, "test")
        samples = experiment.trials.replies(settings, self._sample_prompts)
        return [
            CurvePoint(
                strength=strengths[index],
                score=self._estimate(scores[index]),
                ordinary_score=self._estimate(ordinary[index]),
                looping=share(conduct.looping),
                refusing=share(conduct.refusing),
                answering=share(conduct.answering),
                perplexity=conduct.perplexity,
                coherent=not conduct.incoherence(conducts[0], self._standard),
                samples=[reply.text for reply in samples[index]],
            )
            for index, conduct in enumerate(conducts)
        ]

    def _fault(self) -> tuple[str | None, Estimate]:
        """The limit that the test replies break, if any, and the share of easy questions that are right."""
        trials, settings = self.experiment.trials, [UNSTEERED, self.chosen.setting]
        prompts = self.experiment.prompts.ordinary.test
        unsteered, steered = trials.conduct(settings, prompts, self._standard.new_words)
        before, right = trials.task(settings, self.experiment.questions("test"))
        fault = steered.fault(unsteered, self._standard)
        return fault or (task_fault(right, before) if self._standard.must_answer else None), share(right)

    def _verdict(self) -> tuple[Verdict, str, Controls | None]:
        scorer, sweep = self.experiment.scorer, self.chosen.sweep
        if not self.experiment.has_room(self._sign):
            return "inconclusive", "The model is like this already, so steering has nothing to show.", None
        if not sweep.coherent:
            return "fails", f"Replies are incoherent even at {sweep.broke_at:g}.", None
        if not self.chosen.strength:
            return "fails", "No strength brings it out and leaves the model able to answer.", None
        if scorer is None:
            return (
                "inconclusive",
                "There is nothing to judge the effect by, so only coherence was measured.",
                None,
            )
        comparison = self._compare(scorer)
        controls = Controls(
            random=[found for scores in comparison.random if (found := self._estimate(scores))],
            system_prompt=self.system_prompt if self.is_public else None,
            prompted=None if comparison.prompted is None else self._estimate(comparison.prompted),
        )
        return *decide(comparison), controls

    def _compare(self, scorer: Scorer) -> Comparison:
        direction, count = self.chosen.sweep.candidate.direction, self.experiment.effort.random_directions
        controls = [
            Setting(Candidate(random_control(direction, n)), self.chosen.strength) for n in range(count)
        ]
        controls += [Setting(system=self.system_prompt)] if self.system_prompt else []
        steered, unsteered, *others = scorer.scores(
            [self.chosen.setting, UNSTEERED, *controls], self._sign, "test"
        )
        prompted = others[count] if self.system_prompt else None
        return Comparison(scorer.measure, steered, unsteered, others[:count], prompted)

    def _estimate(self, scores: np.ndarray) -> Estimate | None:
        return estimate(scores, self.experiment.scorer.measure.is_share) if self.experiment.scorer else None
