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
    """One continuation of a prompt, for `Model.stream` and `Model.complete`.

    Args:
        ids: The prompt's tokens, from `Model.encode`.
        intervention: The edits to make.
        max_tokens: The longest reply.
        temperature: 0 is greedy.
        top_p: Samples among the likeliest tokens that together have this probability.
        seed: Rows with one seed share their random draws.
        repetition_penalty: transformers' penalty, over generated tokens only.
        stop: Strings before which the reply is cut.
        frequency_penalty: Taken from a token's logit for each time that it has been generated.
        presence_penalty: Taken from the logit of any token that has been generated.
        logit_bias: Added to the logits of these token ids.
        logprobs: Asks for each token's log-probability, and for this many of the likeliest tokens.
        residuals: Asks for every level's residual at each step.
        capture: Asks for the activations of the prompt, or of the prompt and the reply, with the last step.
        loop_guard: Bans a token that would take an exact loop further. On, unless there is a
            repetition penalty.
        readers: Probes, directions, features or `Reader`s by name. Each step then has their `readings`.
        capture_after: Asks for the capture's layers after the edits there too, whatever its stage.

    Example:
        >>> row = ss.Row(model.encode("Describe a Monday."), cheer.steer(0.3), readers={"cheer": cheer})
        >>> [reply] = model.complete([row])
    """

    ids: Sequence[int]
    intervention: Intervention | None = None
    max_tokens: int = MAX_TOKENS
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int | None = None
    repetition_penalty: float | None = None
    stop: Sequence[str] = ()
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    logprobs: int | None = None
    residuals: bool = False
    capture: CaptureSpec | None = None
    loop_guard: bool | None = None
    readers: Mapping[str, Any] = field(default_factory=dict)
    capture_after: bool = False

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
            "logprobs": (
                self.logprobs is None or (isinstance(self.logprobs, Integral) and self.logprobs >= 0),
                "0 or more",
            ),
        }
        for name, (kept, expected) in rules.items():
            if not kept:
                raise SteerscopeError(f"{name} must be {expected}, not {getattr(self, name)!r}.")
        if not all(map(math.isfinite, offsets)):
            raise SteerscopeError("Penalties and logit biases must be finite numbers.")
        if self.capture and self.capture.source == "replay":
            raise SteerscopeError(
                "A row generates its reply, so it cannot capture a given one. Use model.capture(replies=...)."
            )

    @property
    def guards_loops(self) -> bool:
        """Whether the loop guard is on."""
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
    """One token of one row. Log-probabilities are the model's own, before any penalty or temperature.

    Attributes:
        index: The row's number, in the order of adding.
        token: Its id; -1 if the row ends as "not_finite".
        text: The newly completed text, possibly empty.
        finish: On the last step, "stop", "length" or "not_finite".
        logprob: The token's log-probability, if the row asked for `logprobs`.
        top_logprobs: The likeliest ids, each with its log-probability.
        residuals: [L + 1, hidden] after the edits, at the position that chose this token.
        captured: On the last step, [tokens, spec.layers, hidden]. The tokens leave out an end token.
        captured_after: The same after the edits at those layers, if the row has `capture_after`.
        readings: Each of the row's readers, at the position that chose this token.
    """

    index: int
    token: int
    text: str
    finish: Finish | None = None
    logprob: float | None = None
    top_logprobs: Sequence[tuple[int, float]] = ()
    residuals: Floats | None = None
    captured: Floats | None = None
    captured_after: Floats | None = None
    readings: Mapping[str, float] = field(default_factory=dict)

    def check_finite(self) -> None:
        """Raises an error if the model's output overflowed at this step."""
        if self.finish == "not_finite":
            raise overflowed(f"Reply {self.index + 1}")


@dataclass(frozen=True)
class Reply:
    """All the `steps` of one row, as `Model.complete` returns them."""

    steps: Sequence[Step]

    @property
    def text(self) -> str:
        """The whole reply."""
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
        """Why it ended: "stop", "length" or "not_finite"."""
        return self.steps[-1].finish


def overflowed(what: str) -> SteerscopeError:
    return SteerscopeError(
        f"{what} overflowed: the model's output is not finite. Use a lower strength, or load it as float32."
    )
