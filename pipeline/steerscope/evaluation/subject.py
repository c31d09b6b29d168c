"""What is to be calibrated: a slider's pairs or direction, and the prompts to try it on."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from steerscope.errors import SteerscopeError
from steerscope.model.fitting import default_layer
from steerscope.steering import Direction, Pair, builtin_names, read_pairs
from steerscope.steering.files import PathLike, reading

DATA = Path(__file__).parent / "data"
MIN_PROMPTS = 4
MAX_PROMPT_FILE_BYTES = 10_000_000


class Behaviour(BaseModel):
    """What a built-in slider has beside its pairs. Its name is also its judge's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    low: str
    high: str
    depth: float
    """How far through the model to steer when there is no calibration."""
    low_system: str
    high_system: str
    development: tuple[str, ...]
    test: tuple[str, ...]


class General(BaseModel):
    """Neutral prompts, and questions with their accepted answers."""

    prompts: tuple[str, ...]
    task: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Subject:
    """With a `direction`, nothing is fitted or searched, and any `pairs` or `behaviour` only judge it."""

    name: str
    pairs: Sequence[Pair] = ()
    direction: Direction | None = None
    layer: int | None = None
    prompts: Sequence[str] = ()
    behaviour: Behaviour | None = None
    low: str = "less"
    high: str = "more"

    def __post_init__(self) -> None:
        if not self.pairs and self.direction is None:
            raise SteerscopeError(f"The slider {self.name} needs pairs or a direction.")

    @classmethod
    def builtin(cls, name: str, layer: int | None = None, prompts: Sequence[str] = ()) -> Self:
        name = name.lower()
        if name not in builtin_names():
            raise SteerscopeError(f"There is no built-in {name!r}, only {', '.join(builtin_names())}.")
        behaviour = Behaviour(name=name, **_read_data(name))
        return cls(name, read_pairs(name), None, layer, prompts, behaviour, behaviour.low, behaviour.high)

    def default_layer(self, layers: int) -> int:
        """Where to steer without a search."""
        if self.layer is not None:
            return self.layer
        if self.behaviour is None:
            return default_layer(layers)
        return default_layer(layers, self.behaviour.depth)


@cache
def general() -> General:
    return General(**_read_data("general"))


def read_prompts(path: PathLike) -> list[str]:
    """One prompt a line. Empty lines and repeats are left out."""
    with reading(path) as file:
        if (size := file.stat().st_size) > MAX_PROMPT_FILE_BYTES:
            raise SteerscopeError(f"It has {size:,} bytes, and the limit is {MAX_PROMPT_FILE_BYTES:,}.")
        try:
            lines = file.read_text(encoding="utf-8-sig").split("\n")
        except UnicodeDecodeError:
            raise SteerscopeError("This is not UTF-8 text. Save it as plain text in UTF-8.") from None
        prompts = list(dict.fromkeys(filter(None, map(str.strip, lines))))
        if len(prompts) < MIN_PROMPTS:
            raise SteerscopeError(
                f"Too few prompts: {len(prompts)}, and at least {MIN_PROMPTS} are needed, one a line. "
                "Thirty work well."
            )
    return prompts


def _read_data(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text(encoding="utf-8"))
