"""A word's direction, which can also be removed or swapped for another word's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steerscope.core.direction import Direction
from steerscope.core.edits import Gate, Positions, Scope, position_fields, strength_fields
from steerscope.core.identity import common_model
from steerscope.core.intervention import Intervention
from steerscope.core.sites import Point
from steerscope.core.vectors import Floats, length, with_length
from steerscope.errors import SteerscopeError


@dataclass(frozen=True, eq=False, repr=False)
class Word(Direction):
    """What `model.word` gives: a `Direction` that steers replies towards a word's topic.

    Its file holds only the direction. To remove or swap a word, ask `model.word` for it again. The other
    arguments are those of `Direction`.

    Attributes:
        text: The word.
        axes: Its direction at length one, at each layer where it is removed or swapped.
        centres: The mean residual at those layers.

    Example:
        >>> model.generate("Describe a Monday.", model.word("ocean").steer(0.7))
        >>> model.generate("What is the capital of France?", model.word("France").swap(model.word("Japan")))
    """

    text: str = ""
    axes: Mapping[int, Floats] = field(default_factory=dict)
    centres: Mapping[int, Floats] = field(default_factory=dict)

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
        return self._cap(self.axes, 1.0, strength, scope or positions, when=when, point=point)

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

        A residual that leans towards this word is reflected, so that it leans as far towards the other. The
        other arguments are those of `steer`.
        """
        if not isinstance(other, Word):
            raise SteerscopeError(f"A word is swapped for another from model.word, not for {other!r:.80}.")
        common_model("words", [self.model, other.model])
        between = {layer: axis - other.axes[layer] for layer, axis in self.axes.items()}
        if min(map(length, between.values())) < 1e-4:
            raise SteerscopeError(
                f"{self.text!r} and {other.text!r} have one direction, so nothing is swapped."
            )
        return self._cap(between, 2.0, strength, positions, when=when, point=point)

    def _cap(
        self,
        axes: Mapping[int, Floats],
        factor: float,
        strength: float | Iterable[float],
        positions: Positions,
        **fields: Any,
    ) -> Intervention:
        """Takes off `factor` times the excess over the mean residual, along each axis."""
        fields |= position_fields(positions) | strength_fields(strength)
        if "profile" not in fields and "positions" not in fields and fields["scope"] != "generated_tokens":
            # The first token is an attention sink, whose residual is huge and says nothing of words.
            fields["profile"] = [0.0, 1.0]
        fields["strength"] = fields.get("strength", 1.0) * factor
        units = {layer: with_length(axis, 1.0) for layer, axis in axes.items()}
        edits = (
            {"kind": "clamp", "layer": k, "vector": unit, "high": float(np.dot(unit, self.centres[k]))}
            | fields
            for k, unit in units.items()
        )
        return Intervention.of(self.model, edits)

    def __repr__(self) -> str:
        return f"Word({self.text!r}, layers={self.layers}, model={self.model})"
