"""What goes into the decode loop, and what comes out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal

from steerscope.core.capture import CaptureSpec
from steerscope.core.intervention import Intervention
from steerscope.core.readers import as_readers
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError

MAX_TOKENS = 64

Finish = Literal["stop", "length", "not_finite"]


@dataclass(frozen=True, eq=False)
class Row:
    """One continuation of a prompt. Temperature 0 is greedy; rows with one seed share their random draws."""

    ids: Sequence[int]
    intervention: Intervention | None = None
    max_tokens: int = MAX_TOKENS
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    repetition_penalty: float | None = None
    """transformers' penalty, over generated tokens only."""
    stop: Sequence[str] = ()
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    logprobs: int | None = None
    """Asks for each token's log-probability, and for this many of the likeliest tokens."""
    residuals: bool = False
    """Asks for every level's residual at each step."""
    capture: CaptureSpec | None = None
    """Asks for the residuals of the prompt, or of the prompt and the reply, with the last step."""
    loop_guard: bool | None = None
    """Bans a token that would take an exact loop further. On, unless a repetition penalty is given."""
    readers: Mapping[str, Any] = field(default_factory=dict)
    """Probes, directions, features or `Reader`s by name. Each step then has their `readings`."""
    capture_after: bool = False
    """Asks for the capture's layers after the edits there too, whatever its stage."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "readers", as_readers(self.readers))
        object.__setattr__(
            self, "stop", (self.stop,) if isinstance(self.stop, str) else tuple(self.stop or ())
        )
        penalty = 1 if self.repetition_penalty is None else self.repetition_penalty
        for name in ("temperature", "top_p", "frequency_penalty", "presence_penalty"):
            if not isinstance(getattr(self, name), Real):
                raise SteerscopeError(f"{name} must be a number, not {getattr(self, name)!r}.")
        if not isinstance(self.logit_bias, Mapping):
            raise SteerscopeError(f"logit_bias must map token ids to numbers, not be {self.logit_bias!r}.")
        offsets = (self.frequency_penalty, self.presence_penalty, *self.logit_bias.values())
        rules = {
            "max_tokens": (isinstance(self.max_tokens, Integral) and self.max_tokens > 0, "1 or more"),
            "temperature": (0 <= self.temperature < math.inf, "0 or more"),
            "top_p": (0 <= self.top_p <= 1, "from 0 to 1"),
            "seed": (self.seed is None or isinstance(self.seed, Integral), "a whole number"),
            "repetition_penalty": (
                isinstance(penalty, Real) and 0 < penalty < math.inf,
                "a number above 0 (1 is no penalty)",
            ),
            "loop_guard": (self.loop_guard in (None, True, False), "True or False"),
            "stop": (all(isinstance(stop, str) and stop for stop in self.stop), "strings that are not empty"),
            "logprobs": (self.logprobs is None or self.logprobs >= 0, "0 or more"),
        }
        for name, (kept, expected) in rules.items():
            if not kept:
                raise SteerscopeError(f"{name} must be {expected}, not {getattr(self, name)!r}.")
        if not all(map(math.isfinite, offsets)):
            raise SteerscopeError("Penalties and logit biases must be finite numbers.")
        if self.capture and self.capture.source == "replay":
            raise SteerscopeError("A generation is not a replay. Use model.capture(prompts, replies=...).")

    @property
    def guards_loops(self) -> bool:
        return self.repetition_penalty is None if self.loop_guard is None else self.loop_guard


def check_settings(settings: Mapping[str, Any]) -> None:
    known = [
        setting.name
        for setting in fields(Row)
        if setting.name not in ("ids", "intervention", "capture", "capture_after")
    ]
    if unknown := sorted(settings.keys() - known):
        raise SteerscopeError(f"There is no setting {unknown[0]}. The settings are {', '.join(known)}.")


@dataclass(slots=True)
class Step:
    """One token of one row. Log-probabilities are the model's own, before any penalty or temperature."""

    index: int
    """The row's number, in the order of adding."""
    token: int
    """-1 if the row ends as "not_finite"."""
    text: str
    """The newly completed text, possibly empty."""
    finish: Finish | None = None
    logprob: float | None = None
    top_logprobs: Sequence[tuple[int, float]] = ()
    residuals: Floats | None = None
    """[L + 1, hidden] after steering, at the position that chose this token."""
    captured: Floats | None = None
    """[tokens, spec.layers, hidden]; the tokens leave out an end token."""
    captured_after: Floats | None = None
    """The same after the edits at those layers, if the row has `capture_after`."""
    readings: Mapping[str, float] = field(default_factory=dict)
    """Each of the row's readers, at the position that chose this token."""

    def check_finite(self) -> None:
        if self.finish == "not_finite":
            raise overflowed(f"Reply {self.index + 1}")


@dataclass(frozen=True)
class Reply:
    steps: Sequence[Step]

    @property
    def text(self) -> str:
        return "".join(step.text for step in self.steps)

    @property
    def ids(self) -> list[int]:
        """With the end token, if there was one."""
        return [step.token for step in self.steps]

    @property
    def readings(self) -> dict[str, list[float]]:
        """For each of the row's readers, its value at each step."""
        return {name: [step.readings[name] for step in self.steps] for name in self.steps[0].readings}

    @property
    def finish(self) -> Finish | None:
        return self.steps[-1].finish


def overflowed(what: str) -> SteerscopeError:
    return SteerscopeError(
        f"{what} overflowed: the model's output is not finite. Use a lower strength, or load it as float32."
    )
