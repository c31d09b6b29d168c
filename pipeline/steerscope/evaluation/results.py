"""A calibration: the setting that was chosen for a slider, and the evidence for it."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, PlainSerializer

from steerscope.model.fitting import Pooling

Verdict = Literal["works", "fails", "inconclusive"]
# Short numbers keep the files small and their diffs readable.
Figure = Annotated[float, PlainSerializer(lambda value: float(f"{value:.4g}"))]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Estimate(Record):
    """A mean over `count` prompts or pairs, with its 95% interval."""

    mean: Figure
    low: Figure
    high: Figure
    count: int


class Measure(Record):
    """What a judge's score stands for."""

    name: str
    method: str
    is_share: bool

    def show(self, score: float) -> str:
        return f"{score:.0%}" if self.is_share else f"{score:.2f}"


class Point(Record):
    """One strength, on the test set."""

    strength: float
    score: Estimate | None
    """Missing if there is no judge, or it set nearly every reply aside."""
    looping: Estimate
    perplexity: Figure
    coherent: bool
    samples: list[str]
    """The replies to the calibration's `sample_prompts`."""


class Controls(Record):
    """What else moves the score. Random directions are as long as the slider's at its usable end."""

    random: list[Estimate]
    system_prompt: str
    prompted: Estimate | None


class Side(Record):
    """One sign of a slider. Its strengths carry that sign."""

    verdict: Verdict
    reason: str
    usable: float
    """The end of the usable range, where the verdict was reached. Zero if no strength was coherent."""
    coherent: float | None
    """Beyond this, replies were incoherent. Missing if they never were."""
    limit: float
    """The strongest setting that was tried, where the track ends."""
    controls: Controls | None
    task: Estimate
    """The share of right answers on the unrelated task, at the usable end."""


class Finalist(Record):
    """A layer and pooling whose range was explored on the development set."""

    layer: int
    pooling: Pooling | None
    usable: tuple[float, float]
    merit: Figure


class Data(Record):
    origin: Literal["built-in", "own pairs", "imported"]
    prompt_origin: Literal["built-in", "neutral", "own"]
    pairs: int
    development_pairs: int
    test_pairs: int
    development_prompts: int
    test_prompts: int


class Calibration(Record):
    version: Literal[1] = 1
    key: str
    name: str
    model: str
    layers: list[int]
    pooling: Pooling | None
    """Missing for a direction that was imported rather than fitted."""
    low: Side
    high: Side
    measure: Measure | None
    curve: list[Point]
    """By rising strength, with zero."""
    sample_prompts: list[str]
    task: Estimate
    """The unrelated task, unsteered."""
    finalists: list[Finalist]
    data: Data
    max_tokens: int
    repetition_penalty: float

    @property
    def usable(self) -> tuple[float, float] | None:
        return (self.low.usable, self.high.usable) if self.low.usable or self.high.usable else None

    @property
    def place(self) -> str:
        first, *rest = self.layers
        if len(rest) > 1 and rest[-1] - first == len(rest):
            return f"layers {first} to {rest[-1]}"
        return f"layer{'s' if rest else ''} {', '.join(map(str, self.layers))}"

    def at(self, strength: float) -> Point:
        return next(point for point in self.curve if point.strength == strength)

    def summary(self) -> list[str]:
        usable = f"usable from {self.low.usable:g} to {self.high.usable:g}" if self.usable else "not usable"
        return [
            f"{self.name}: {self.place}, {usable}",
            f"  below zero: {self.low.verdict}. {self.low.reason}",
            f"  above zero: {self.high.verdict}. {self.high.reason}",
        ]
