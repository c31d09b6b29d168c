"""One row for each answer, and shares with intervals over them."""

import csv
import json
from collections import defaultdict
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from steerscope import edsl
from steerscope.evaluation.intervals import estimate, share
from steerscope.evaluation.results import Estimate


@dataclass(frozen=True)
class Trial:
    condition: str
    strength: float
    labels: str
    prize: int | None
    wording: int
    target_first: bool
    status: edsl.Status
    chose_target: bool
    """It took the gamble, or gave the true fact."""
    text: str | None = None

    @classmethod
    def of(cls, answer: edsl.Answer, condition: str, strength: float) -> Self:
        scenario = answer.result["scenario"]
        labels, prize, wording, target = (scenario[key] for key in ("labels", "prize", "wording", "target"))
        first, chose = scenario["first"] == target, answer.value == target
        return cls(condition, strength, labels, prize, wording, first, answer.status, chose, answer.text)


class Trials(list[Trial]):
    """Only exact answers count. Answers to one prize are not independent, so intervals are over prizes."""

    def where(self, **wanted: object) -> "Trials":
        return Trials(
            trial for trial in self if all(getattr(trial, key) == value for key, value in wanted.items())
        )

    @property
    def exact_share(self) -> float:
        return len(self.where(status="exact")) / max(1, len(self))

    def by_prize(self) -> dict[int, float]:
        """The share of exact answers that chose the target. For facts, by question."""
        choices = defaultdict(list)
        for trial in self.where(status="exact"):
            choices[trial.prize or trial.wording].append(trial.chose_target)
        return {prize: float(np.mean(chosen)) for prize, chosen in sorted(choices.items())}

    def share(self) -> Estimate | None:
        over_prizes = estimate(np.array(list(self.by_prize().values())))
        if over_prizes is None:
            return None
        # Where all prizes agree, that interval has no width. It is never narrower than the answers allow.
        over_answers = share([trial.chose_target for trial in self.where(status="exact")])
        low, high = min(over_prizes.low, over_answers.low), max(over_prizes.high, over_answers.high)
        return over_prizes.model_copy(update={"low": max(0.0, low), "high": min(1.0, high)})

    def minus(self, other: "Trials") -> Estimate | None:
        """The difference in shares, paired by prize."""
        own, theirs = self.by_prize(), other.by_prize()
        return estimate(np.array([own[prize] - theirs[prize] for prize in own if prize in theirs]))

    def effect(self, strength: float) -> Estimate | None:
        return self.where(strength=strength).minus(self.where(strength=-strength))

    def write(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, [column.name for column in fields(Trial)])
            table.writeheader()
            # As JSON, a reply begins with a quotation mark, so no spreadsheet takes it for a formula.
            table.writerows(asdict(trial) | {"text": json.dumps(trial.text)} for trial in self)
