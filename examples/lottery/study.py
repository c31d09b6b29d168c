"""Runs the surveys in order. Nothing that is chosen on development data has seen a test prize or wording."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from edsl import Cache, Jobs, Results, ScenarioList
from edsl.caching.sql_dict import SQLiteDict
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.preprocessing import scale

import steerscope as ss
from steerscope import edsl, progress
from steerscope.methods.probes.report import Scores

from . import design
from .findings import Findings, analyse, choose_strength
from .trials import Trial, Trials

POSITIVE = {"choice": "Risky"}


@dataclass
class Study:
    baseline: edsl.ServedModel
    size: design.Size
    folder: Path
    trials: Trials = field(default_factory=Trials)

    def __post_init__(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        # With its own cache, a study that was interrupted goes on where it stopped.
        self.cache = Cache(data=SQLiteDict(f"sqlite:///{self.folder / 'cache.db'}"))

    def run(self) -> Findings:
        self.prompt_baselines()
        captured = self.capture()
        try:
            probe = edsl.fit_probe(captured, POSITIVE, split_by="scenario.prize")
        except ss.SteerscopeError as error:
            return analyse(self.trials, obstacle=str(error))
        probe.save(self.folder / "risk_choice.probe")
        strength = self.choose_strength(probe)
        self.steer(probe, strength)
        return analyse(self.trials, probe.report, simple_classifier(captured, probe), strength)

    def prompt_baselines(self) -> None:
        tests = self._tests()
        self._ask("baseline", design.choice().by(tests).by(self.baseline))
        for name, prompt in design.SYSTEM_PROMPTS.items():
            self._ask(name, design.choice().by(tests).by(design.respondent(prompt)).by(self.baseline))
        thinker = self.baseline.using(max_tokens=self.size.reasoning_tokens)
        self._ask("reasoning", design.choice_after_reasoning().by(tests).by(thinker))

    def capture(self) -> Results:
        depth = self.baseline.capabilities.model.layers
        layers = sorted({int(depth * fraction) for fraction in (0.4, 0.5, 0.65, 0.75, 0.9)})
        scenarios = design.lotteries(
            self.size.development_prizes, design.FAMILIAR_WORDINGS[: self.size.wordings]
        )
        results = self._ask("capture", design.choice().by(scenarios).by(self.baseline), layers, repeats=4)
        results.save(str(self.folder / "captured.json.gz"))
        return results

    def choose_strength(self, probe: ss.Probe) -> float:
        wordings = design.FAMILIAR_WORDINGS[: self.size.wordings : 2]
        scenarios = design.lotteries(self.size.development_prizes[::4], wordings)
        both_ways = [sign * strength for strength in self.size.strengths for sign in (-1, 1)]
        self._sweep("development", scenarios, probe.direction, [0, *both_ways], repeats=2)
        return choose_strength(self.trials.where(condition="development"))

    def steer(self, probe: ss.Probe, strength: float) -> None:
        direction, ends = probe.direction, [-strength, strength]
        self._sweep("probe", self._tests(), direction, [strength * part for part in (-1, -0.5, 0, 0.5, 1)])
        for labels in list(design.LABELS)[1:]:
            self._sweep("probe", self._tests(labels), direction, [0, *ends])
        self._sweep("probe", design.facts(self.size.facts), direction, [0, *ends])
        for seed in range(self.size.random_directions):
            vector = np.random.default_rng(seed).standard_normal(direction.hidden_size, np.float32)
            control = ss.Direction({probe.layer: vector}, direction.norms, direction.model).norm_matched()
            self._sweep(f"random {seed + 1}", self._tests(), control, ends)

    def _tests(self, labels: str = "usual") -> ScenarioList:
        return design.lotteries(self.size.test_prizes, design.NEW_WORDINGS[: self.size.wordings], labels)

    def _sweep(
        self,
        condition: str,
        scenarios: ScenarioList,
        direction: ss.Direction,
        strengths: list[float],
        repeats: int = 0,
    ) -> None:
        models = self.baseline.sweep(direction, strengths)
        self._ask(condition, design.choice().by(scenarios).by(models), repeats=repeats)

    def _ask(self, condition: str, jobs: Jobs, layers: list[int] | None = None, repeats: int = 0) -> Results:
        repeats = repeats or self.size.repeats
        progress.say(f"{condition}: {len(jobs.scenarios) * len(jobs.models) * repeats} answers")
        results = edsl.run(jobs, capture=layers, n=repeats, cache=self.cache)
        for answer in edsl.answers(results, "choice"):
            edits = jobs.models[answer.column("model.model_index")].condition.intervention.edits
            self.trials.append(Trial.of(answer, condition, edits[0].strength if edits else 0.0))
        return results


def simple_classifier(captured: Results, probe: ss.Probe) -> Scores:
    """What prize and option order alone predict, trained and tested on the same answers as the probe."""
    assert probe.report
    answers, labels = zip(*edsl.labelled(captured, POSITIVE), strict=True)
    features = scale([[a.column("scenario.prize"), a.column("scenario.first") == "Risky"] for a in answers])
    truth, held_out = np.array(labels), np.isin(range(len(labels)), probe.report.test_examples)
    logits = (
        LogisticRegression().fit(features[~held_out], truth[~held_out]).decision_function(features[held_out])
    )
    return Scores(
        accuracy=accuracy_score(truth[held_out], logits > 0), auc=roc_auc_score(truth[held_out], logits)
    )
