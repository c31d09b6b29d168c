"""A word's direction, which can also be removed or swapped for another word's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from steerscope.core.direction import Direction
from steerscope.core.edits import Gate, Positions, Scope
from steerscope.core.identity import common_model
from steerscope.core.intervention import Intervention
from steerscope.core.sites import Point
from steerscope.core.vectors import Floats, length
from steerscope.errors import SteerscopeError

SWAP_LEAN = 0.03
"""How far a swap's mirror lies from the mean residual towards the other word, as a share of its length."""


class Axis(NamedTuple):
    """A word at one layer."""

    unit: Floats
    centre: Floats
    """The mean residual."""
    norm: float
    """The median length of the residual."""


@dataclass(frozen=True, eq=False, repr=False)
class Word(Direction):
    """What `model.word` gives: a `Direction` that steers replies towards a word's topic.

    Its file holds only the direction. To remove or swap a word, ask `model.word` for it again. The other
    fields are `Direction`'s: `vectors`, `norms`, `model`, `provenance`, `low_vectors` and `raw_vectors`.

    Attributes:
        text: The word.
        axes: Its direction at each layer where it is removed or swapped.

    Example:
        >>> model.generate("Describe a Monday.", model.word("ocean").steer(0.4))
        >>> model.generate("What is the capital of France?", model.word("France").swap(model.word("Japan")))
    """

    text: str = ""
    axes: Mapping[int, Axis] = field(default_factory=dict)

    def at(self, *layers: int) -> Self:
        """The same word at these `layers` only, for removal and swaps too."""
        return replace(super().at(*layers), axes={k: axis for k, axis in self.axes.items() if k in layers})

    def project_out(
        self,
        strength: float | Iterable[float] = 1.0,
        positions: Positions = "all",
        *,
        when: Gate | None = None,
        point: Point = "residual",
        scope: Scope | None = None,
    ) -> Intervention:
        """Removes the word: wherever a residual holds more of it than the mean one, the excess goes.

        The arguments are those of `steer`.
        """
        self._check(point)
        units = Direction({layer: axis.unit for layer, axis in self.axes.items()}, model=self.model)
        return self._one_sided(units.project_out(strength, positions, when=when, scope=scope), 1.0, 0.0)

    def swap(
        self,
        other: Direction,
        strength: float | Iterable[float] = 1.0,
        positions: Positions = "all",
        *,
        when: Gate | None = None,
        point: Point = "residual",
    ) -> Intervention:
        """Puts the `other` word in this one's place, and not the other way round.

        A residual that leans towards this word is reflected, so that it leans towards the other. The other
        arguments are those of `steer`.
        """
        if not isinstance(other, Word):
            raise SteerscopeError(f"A word is swapped for another from model.word, not for {other!r:.80}.")
        self._check(point)
        other._check(point)
        model = common_model("words", [self.model, other.model])
        if self.axes.keys() != other.axes.keys():
            raise SteerscopeError(f"Cannot swap layers {list(self.axes)} with {list(other.axes)}.")
        between = {layer: axis.unit - other.axes[layer].unit for layer, axis in self.axes.items()}
        if min(map(length, between.values())) < 1e-4:
            raise SteerscopeError(
                f"{self.text!r} and {other.text!r} have one direction, so nothing is swapped."
            )
        projections = Direction(between, model=model).project_out(strength, positions, when=when)
        return self._one_sided(projections, 2.0, SWAP_LEAN)

    def _check(self, point: Point) -> None:
        if not self.axes:
            raise SteerscopeError(
                "This word can only steer: it is from a file, or has no layer where words are removed. "
                "Ask model.word for it again."
            )
        if point != "residual":
            raise SteerscopeError(f"A word is removed or swapped in the residual, not at {point!r:.80}.")

    def _one_sided(self, projections: Intervention, factor: float, lean: float) -> Intervention:
        """Makes each projection take off only the excess over the mean residual, times `factor`."""
        edits = []
        for edit in projections.edits:
            axis = self.axes[edit.layer]
            high = float(edit.vector @ axis.centre) - lean * axis.norm
            fields = dict(edit) | {"kind": "clamp", "high": high, "strength": edit.strength * factor}
            if not (edit.positions or edit.profile or edit.scope == "generated_tokens"):
                fields["profile"] = (0.0, 1.0)  # The first token is an attention sink, and holds no word.
            edits.append(fields)
        return Intervention.of(projections.model, edits)

    def __repr__(self) -> str:
        return f"Word({self.text!r}, layers={self.layers}, model={self.model})"
