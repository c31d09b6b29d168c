"""What is to be calibrated: a slider's pairs or direction, its judge, and the prompts to try it on."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict

from steerscope.core import Direction
from steerscope.errors import SteerscopeError
from steerscope.evaluation.judges import RULE_JUDGES, FunctionJudge, Judge
from steerscope.methods.means import Method, default_layer
from steerscope.methods.pairs import Pair, builtin_names, read_pairs

DATA = Path(__file__).parent / "data"
Part = Literal["development", "test"]


class Suited(BaseModel):
    """Prompts for the sides that ordinary requests give no chance to show."""

    sides: tuple[Literal["low", "high"], ...]
    development: tuple[str, ...]
    test: tuple[str, ...]


class Behaviour(BaseModel):
    """What a built-in slider has beside its pairs."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    low: str
    high: str
    low_system: str
    high_system: str
    suited: Suited | None = None


@dataclass(frozen=True)
class Subject:
    """With a `direction`, nothing is fitted, and any `pairs` or `behaviour` only judge it."""

    name: str
    pairs: Sequence[Pair] = ()
    direction: Direction | None = None
    layer: int | None = None
    prompts: Sequence[str] = ()
    behaviour: Behaviour | None = None
    low: str = "less"
    high: str = "more"
    method: Method | None = None
    """By default both are tried, and the better on the development prompts is kept."""
    judge: Judge | Callable[[str, str], object] | None = None
    """By default a built-in's rule, or a classifier that is fitted to the pairs."""

    def __post_init__(self) -> None:
        if not self.pairs and self.direction is None:
            raise SteerscopeError(f"The slider {self.name} needs pairs or a direction.")
        if self.method not in (None, *get_args(Method)):
            raise SteerscopeError(f'The method is "means" or "trained", not {self.method!r}.')
        if not (self.judge is None or callable(self.judge) or hasattr(self.judge, "labels")):
            raise SteerscopeError(f"A judge is a function of a prompt and a reply, not {self.judge!r:.80}.")

    @classmethod
    def builtin(cls, name: str, layer: int | None = None, prompts: Sequence[str] = ()) -> Self:
        name = name.lower()
        if name not in builtin_names():
            raise SteerscopeError(f"There is no built-in {name!r}, only {', '.join(builtin_names())}.")
        behaviour = Behaviour(name=name, **_read_data(name))
        return cls(name, read_pairs(name), None, layer, prompts, behaviour, behaviour.low, behaviour.high)

    @property
    def given_judge(self) -> Judge | None:
        """The one that needs no fitting, if there is one."""
        if self.judge is None:
            return RULE_JUDGES.get(self.behaviour.name) if self.behaviour else None
        return FunctionJudge(self.judge) if callable(self.judge) else self.judge

    def steered_layer(self, layers: int) -> int:
        """Where a slider from pairs steers, in a model of so many layers."""
        return default_layer(layers) if self.layer is None else self.layer


def ordinary_requests(part: Part) -> list[str]:
    return _read_data("ordinary")[part]


def easy_questions(part: Part) -> dict[str, list[str]]:
    """Each with its accepted answers."""
    return _read_data("questions")[part]


@cache
def _read_data(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text(encoding="utf-8"))
