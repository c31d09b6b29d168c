"""The options that push, remove and swap words, which `lens` and `generate` share."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from steerscope.errors import SteerscopeError

if TYPE_CHECKING:
    from steerscope.api import Model
    from steerscope.core import Intervention, Positions
    from steerscope.methods.lenses.jacobian import JacobianLens

Push = Annotated[
    list[str] | None, typer.Option(metavar="WORD=STRENGTH", help="Steer towards a word. Repeatable.")
]
Remove = Annotated[
    list[str] | None, typer.Option(metavar="WORD", help="Remove a word, from the prompt too. Repeatable.")
]
Swap = Annotated[
    list[str] | None,
    typer.Option(metavar="WORD=OTHER", help="Swap a word for another, in the prompt too. Repeatable."),
]
JacobianFile = Annotated[
    Path | None, typer.Option(help="Use the Jacobian lens that `steerscope fit-lens` wrote to this file.")
]


@dataclass(frozen=True)
class WordEdits:
    """The options, read before the model loads so that a mistake shows at once."""

    pushed: list[tuple[str, float]]
    removed: list[str]
    swapped: list[tuple[str, str]]

    @classmethod
    def parse(cls, push: list[str] | None, remove: list[str] | None, swap: list[str] | None) -> "WordEdits":
        form = "--word takes WORD=STRENGTH, such as ocean=0.4"
        pushed = [split_strength(option, form) for option in push or []]
        return cls(pushed, remove or [], list(map(_split_swap, swap or [])))

    def intervention(
        self, model: "Model", lens: "JacobianLens | None", positions: "Positions" = "generated_tokens"
    ) -> "Intervention":
        """`positions` is where words are pushed. Without a `lens`, words use the model's own."""
        from steerscope.core import Intervention

        edits = [
            *(model.word(word, lens).swap(model.word(other, lens)) for word, other in self.swapped),
            *(model.word(word, lens).project_out() for word in self.removed),
            *(model.word(word, lens).steer(strength, positions) for word, strength in self.pushed),
        ]
        return sum(edits, Intervention())


def read_jacobian(file: Path | None) -> "JacobianLens | None":
    from steerscope.methods.lenses.jacobian import JacobianLens

    return JacobianLens.load(file) if file else None


def split_strength(option: str, form: str) -> tuple[str, float]:
    """From NAME=STRENGTH. `form` tells the user what is expected."""
    name, _, number = option.rpartition("=")
    try:
        strength = float(number)
    except ValueError:
        strength = math.nan
    if not (name and math.isfinite(strength)):
        raise SteerscopeError(f"{form}, not {option!r}.")
    return name, strength


def _split_swap(option: str) -> tuple[str, str]:
    word, _, other = option.partition("=")
    if not (word.strip() and other.strip()) or "=" in other:
        raise SteerscopeError(f"--swap takes WORD=OTHER, such as France=Japan, not {option!r}.")
    return word, other
