"""A calibration: the setting that was chosen for a slider, and the evidence for it."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer

from steerscope.core import Direction
from steerscope.display import Plotted
from steerscope.methods.means import Method

Verdict = Literal["works", "fails", "inconclusive"]
# Short numbers keep the files small and their diffs readable.
Figure = Annotated[float, PlainSerializer(lambda value: float(f"{value:.4g}"))]


class Result(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64"
    )


class Estimate(Result):
    """A mean over `count` prompts or pairs, with its 95% interval."""

    mean: Figure
    low: Figure
    high: Figure
    count: int


class Measure(Result):
    """What a score stands for. Higher is more of the side that is being scored."""

    name: str
    method: str
    is_share: bool
    cross_validated: bool | None = None
    """For a score that is read off the pairs: whether the direction is known not to have seen them."""

    def show(self, score: float) -> str:
        return f"{score:.0%}" if self.is_share else f"{score:.2f}"


class CurvePoint(Result):
    """One strength, on the test set. All but `score` and `samples` are from ordinary requests."""

    strength: float
    score: Estimate | None
    """Missing if there is no judge."""
    ordinary_score: Estimate | None
    """For a side whose `score` is from prompts of its own kind."""
    looping: Estimate
    refusing: Estimate
    answering: Estimate
    perplexity: Figure
    coherent: bool
    samples: list[str]
    """The replies to the side's `sample_prompts`."""


class Controls(Result):
    """What else moves the score. Random directions are as long as the slider's at its tested strength."""

    random: list[Estimate]
    system_prompt: str | None
    """Missing where it quotes the user's pairs, which are private."""
    prompted: Estimate | None


class Side(Result):
    """One sign of a slider. Its strengths carry that sign."""

    verdict: Verdict
    reason: str
    tested: float
    """The strength that the search chose, and at which the verdict was reached. Zero if it found none."""
    usable: float
    """The end of the usable range: `tested`, or zero if the side fails."""
    coherent: float | None
    """Beyond this, replies were incoherent. Missing if they never were."""
    limit: float
    """Where the track ends."""
    method: Method | None
    """Missing, as `vector` is, for a direction that was imported."""
    vector: bytes | None
    """Little-endian float32: what a strength of this sign multiplies."""
    must_answer: bool
    """False for a side whose own examples refuse."""
    curve: list[CurvePoint]
    """From zero outwards."""
    sample_prompts: list[str]
    controls: Controls | None
    task: Estimate | None
    """The share of easy questions that were answered rightly at `tested`."""

    def at(self, strength: float) -> CurvePoint:
        return next(point for point in self.curve if point.strength == strength)


class Finalist(Result):
    """The best strength of one vector that was tried, on the development set."""

    method: Method | None
    strength: float
    score: Figure


class Data(Result):
    origin: Literal["built-in", "own pairs", "imported"]
    prompt_origin: Literal["built-in", "own"]
    pairs: int
    development_prompts: int
    test_prompts: int


class Calibration(Result, Plotted):
    version: Literal[2] = 2
    key: str
    name: str
    model: str
    weights: str | None
    """The digest of the quantised weights that were measured. Missing for the original weights."""
    layers: list[int]
    low: Side
    high: Side
    measure: Measure | None
    task: Estimate
    """The easy questions, unsteered."""
    finalists: list[Finalist]
    data: Data
    max_tokens: int

    @property
    def sides(self) -> dict[int, Side]:
        return {-1: self.low, 1: self.high}

    @property
    def usable(self) -> tuple[float, float] | None:
        return (self.low.usable, self.high.usable) if self.low.usable or self.high.usable else None

    @property
    def direction(self) -> Direction | None:
        """What was tested, unless that was an imported direction."""
        if self.low.vector is None or self.high.vector is None:
            return None
        low, high = (np.frombuffer(vector, "<f4") for vector in (self.low.vector, self.high.vector))
        [layer] = self.layers
        return Direction({layer: high}, low_vectors={} if np.array_equal(low, high) else {layer: low})

    @property
    def place(self) -> str:
        first, *rest = self.layers
        if len(rest) > 1 and rest[-1] - first == len(rest):
            return f"layers {first} to {rest[-1]}"
        return f"layer{'s' if rest else ''} {', '.join(map(str, self.layers))}"

    def to_pandas(self) -> Any:
        """The table of sweep.csv: a row for each strength and for each control."""
        from steerscope.display.tables import calibration_table

        return calibration_table(self)

    def plot(self) -> Any:
        """A matplotlib figure of the score, answering and perplexity over strength."""
        from steerscope.display.calibration_plot import plot_calibration

        return plot_calibration(self)

    def summary(self) -> list[str]:
        """For the slider's author, with advice that the evidence page leaves out."""
        usable = f"usable from {self.low.usable:g} to {self.high.usable:g}" if self.usable else "not usable"
        lines = [
            f"{self.name}: {self.place}, {usable}",
            f"  below zero: {self.low.verdict}. {self.low.reason}",
            f"  above zero: {self.high.verdict}. {self.high.reason}",
        ]
        if self.measure is None:
            lines.append("  To judge the effect, give it twenty pairs that show the behaviour, or a judge.")
        elif self.measure.cross_validated is False:
            lines.append(
                "  Not cross-validated: if the direction was made from these pairs, scores are too high."
            )
        if self.measure and "works" not in (self.low.verdict, self.high.verdict):
            lines.append(
                "  Twenty or more pairs work best, in which both replies do the task and differ at once."
            )
        return lines
