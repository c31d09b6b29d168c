"""A direction: the vector that each of its layers gains at strength 1."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from steerscope.core.edits import Gate, Normalisation, Positions, Scope, position_fields, strength_fields
from steerscope.core.files import Stored, pack, unpack
from steerscope.core.identity import ModelIdentity, common_model
from steerscope.core.intervention import Intervention
from steerscope.core.readers import Reader
from steerscope.core.sites import Point, Site
from steerscope.core.vectors import Floats, as_vector, length, with_length
from steerscope.errors import SteerscopeError


class DirectionHeader(BaseModel):
    model: ModelIdentity | None
    layers: list[int]
    norms: dict[int, float] = {}
    provenance: dict[str, Any] = {}
    low_layers: list[int] = Field([], exclude_if=lambda layers: not layers)
    raw_layers: list[int] = Field([], exclude_if=lambda layers: not layers)


@dataclass(frozen=True, eq=False, repr=False)
class Direction(Stored):
    """The vector that each of its layers gains at strength 1. Directions add, subtract and scale.

    Args:
        vectors: A vector for each layer.
        norms: The median length of the residual, at each layer where that was measured.
        model: The checkpoint that it was made for. Any other is then refused.
        provenance: How it was made.
        low_vectors: What a strength below zero multiplies, at layers where that is not `vectors`.
        raw_vectors: The difference of means at each layer, before it was scaled to the residual's length.

    Example:
        >>> breezy = model.direction("sentiment") - 0.5 * model.direction("formality")
        >>> model.generate("How was your day?", breezy.steer(0.3))
        >>> ss.Direction({14: vector}).save("mine.direction")
    """

    vectors: Mapping[int, Floats]
    norms: Mapping[int, float] = field(default_factory=dict)
    model: ModelIdentity | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    low_vectors: Mapping[int, Floats] = field(default_factory=dict)
    raw_vectors: Mapping[int, Floats] = field(default_factory=dict)

    # Makes `np.float32(2) * direction` call __rmul__.
    __array_ufunc__ = None

    def __post_init__(self) -> None:
        if not isinstance(self.vectors, Mapping):
            raise SteerscopeError("A direction maps layers to vectors, as in Direction({14: vector}).")
        vectors = {
            int(layer): as_vector(self.vectors[layer], f"The vector for layer {layer}")
            for layer in sorted(self.vectors)
        }
        if not vectors:
            raise SteerscopeError("A direction needs a vector for at least one layer.")
        if min(vectors) < 0:
            raise SteerscopeError(f"There is no layer {min(vectors)}: layers are counted from 0.")
        low_vectors, raw_vectors = (
            {k: as_vector(given[k], f"The {name} vector for layer {k}") for k in vectors if k in given}
            for name, given in (("low side's", self.low_vectors), ("raw", self.raw_vectors))
        )
        widths = {vector.size for kind in (vectors, low_vectors, raw_vectors) for vector in kind.values()}
        if len(widths) > 1:
            raise SteerscopeError(f"A direction's vectors must have one width, not {sorted(widths)}.")
        norms = {layer: float(self.norms[layer]) for layer in vectors if layer in self.norms}
        if not all(0 < norm < math.inf for norm in norms.values()):
            raise SteerscopeError(f"Residual norms must be positive and finite, not {norms}.")
        object.__setattr__(self, "vectors", vectors)
        object.__setattr__(self, "low_vectors", low_vectors)
        object.__setattr__(self, "raw_vectors", raw_vectors)
        object.__setattr__(self, "norms", norms)
        if self.model:
            self.check(self.model)

    @property
    def layers(self) -> list[int]:
        """The layers that have a vector, in order."""
        return list(self.vectors)

    @property
    def hidden_size(self) -> int:
        """The width of its vectors."""
        return self.vectors[self.layers[0]].size

    @property
    def raw_lengths(self) -> dict[int, float]:
        """The length of the difference of means, at each layer where that is known."""
        return {layer: length(vector) for layer, vector in self.raw_vectors.items()}

    @property
    def raw(self) -> Self:
        """The difference of means at its own length, so that strength is a multiplier as in CAA.

        Example:
            >>> model.generate(prompt, sycophancy.raw.steer(2))
        """
        if missing := sorted(set(self.vectors) - set(self.raw_vectors)):
            raise SteerscopeError(
                f"The raw length at layer {missing[0]} is not known. Only a difference of means has one, "
                'and older files lack it. Fit the direction with method="means".'
            )
        return replace(self, vectors=self.raw_vectors, low_vectors={})

    def check(self, identity: ModelIdentity) -> None:
        """Refuses an `identity` that the direction was not made for, or does not fit."""
        identity.check_fits("direction", self.model, dict.fromkeys(self.vectors, self.hidden_size))

    def at(self, *layers: int) -> Self:
        """The same direction at these `layers` only."""
        if missing := sorted(set(layers) - set(self.vectors)):
            raise SteerscopeError(f"The direction has no layer {missing[0]}, only {self.layers}.")
        return replace(self, vectors={layer: self.vectors[layer] for layer in layers})

    def side(self, sign: float) -> Self:
        """The vectors that strengths of this `sign` multiply, as a direction that is the same both ways."""
        if not self.low_vectors:
            return self
        vectors = {**self.vectors, **self.low_vectors} if sign < 0 else self.vectors
        return replace(self, vectors=vectors, low_vectors={})

    def map(self, change: Callable[[int, Floats], Floats]) -> Self:
        """With `change(layer, vector)` in place of each vector of both sides, and no raw vectors."""
        return replace(
            self,
            raw_vectors={},
            vectors={layer: change(layer, vector) for layer, vector in self.vectors.items()},
            low_vectors={layer: change(layer, vector) for layer, vector in self.low_vectors.items()},
        )

    def norm_matched(self, norms: Mapping[int, float] | None = None) -> Self:
        """Each vector as long as its layer's residual, so that strength is a fraction of that.

        Args:
            norms: The residual's length at each layer, such as `capture.norms`. By default, its own.
        """
        norms = self.norms if norms is None else norms
        if missing := sorted(set(self.vectors) - set(norms)):
            raise SteerscopeError(
                f"The residual norm at layer {missing[0]} is not known. "
                "Pass it to norm_matched(), for instance as capture.norms."
            )
        matched = self.map(lambda layer, vector: with_length(vector, norms[layer]))
        return replace(matched, norms=norms, raw_vectors=self.raw_vectors)

    def transferred(self, identity: ModelIdentity) -> Self:
        """The same vectors, declared fit for the `identity` of another checkpoint of the same width."""
        if self.model and self.model.fingerprint != identity.fingerprint:
            provenance = self.provenance | {"transferred_from": str(self.model)}
            return replace(self, model=identity, provenance=provenance)
        return replace(self, model=identity)

    def steer(
        self,
        strength: float | Iterable[float],
        positions: Positions = "generated_tokens",
        normalisation: Normalisation | None = None,
        *,
        when: Gate | None = None,
        point: Point = "residual",
        scope: Scope | None = None,
    ) -> Intervention:
        """Adds `strength` times each layer's vector.

        Args:
            strength: A number, or one for each position in turn. The last of them holds from there on.
            positions: "generated_tokens" (from the last prompt token on), "prompt", "all", or token indices.
                Negative indices count from the end of the prompt.
            normalisation: Sets the vectors' own lengths aside. Strength is then a fraction of the residual's
                length ("residual_norm") or the length added ("plain").
            when: Acts only on tokens that pass a threshold, such as `probe.above(0.5)`. The probe must read
                the same site or an earlier one.
            point: "residual", "attention" or "mlp"; or "embedding", for a direction at layer 0.
            scope: Another name for `positions`.

        Example:
            >>> model.generate("Describe a Monday.", cheer.steer(0.3))
            >>> cheer.steer([0.6, 0.3, 0.0])  # fades over the reply's first tokens
        """
        strengths = strength_fields(strength)
        where = position_fields(_either(positions, scope, "generated_tokens")) | {
            "when": when,
            "point": point,
        }
        if normalisation not in (None, "residual_norm", "plain"):
            raise SteerscopeError(f'Normalisation is "residual_norm" or "plain", not {normalisation!r}.')

        def add(side: Self, **fields: Any) -> Intervention:
            if normalisation:
                side = side.norm_matched() if normalisation == "residual_norm" else side._unit()
            return side._intervention(kind="add", **fields, **where)

        high = add(self.side(1), **strengths)
        if not self.low_vectors:
            return high
        if not (profile := high.edits[0].profile):
            return high if high.edits[0].strength >= 0 else add(self.side(-1), **strengths)
        above, below = ([bound(factor, 0.0) for factor in profile] for bound in (max, min))
        return add(self.side(1), profile=above) + add(self.side(-1), profile=below)

    def project_out(
        self,
        strength: float | Iterable[float] = 1.0,
        positions: Positions = "all",
        *,
        when: Gate | None = None,
        point: Point = "residual",
        scope: Scope | None = None,
    ) -> Intervention:
        """Ablates the direction: removes the component along it. A strength below 1 removes part of it.

        The arguments are those of `steer`.
        """
        fields = strength_fields(strength) | position_fields(_either(positions, scope, "all"))
        return self._axis("Project out")._intervention(kind="project_out", when=when, point=point, **fields)

    def clamp(
        self,
        low: float | None = None,
        high: float | None = None,
        positions: Positions = "all",
        *,
        when: Gate | None = None,
        point: Point = "residual",
    ) -> Intervention:
        """Keeps the component along the direction, at length one, from `low` to `high`.

        Give either bound or both; equal bounds set the component. The other arguments are those of `steer`.

        Example:
            >>> model.generate(prompt, refusal.clamp(high=0.0))
        """
        fields = position_fields(positions) | {"low": low, "high": high}
        return self._axis("Clamp")._intervention(kind="clamp", when=when, point=point, **fields)

    def swap(
        self,
        other: "Direction",
        strength: float | Iterable[float] = 1.0,
        positions: Positions = "all",
        *,
        when: Gate | None = None,
        point: Point = "residual",
    ) -> Intervention:
        """Exchanges the components along this direction and `other`, both at length one.

        It acts at each layer in turn, so a second layer exchanges back whatever the first one's swap carried
        there. `other` must have the same layers. The other arguments are those of `steer`.

        Example:
            >>> model.generate(prompt, france.swap(japan))
        """
        if not isinstance(other, Direction):
            raise SteerscopeError(f"A direction is swapped with another direction, not with {other!r:.80}.")
        if self.layers != other.layers:
            raise SteerscopeError(
                f"Cannot swap layers {self.layers} with {other.layers}. Pick the same with .at(layer)."
            )
        own = replace(self._axis("Swap"), model=common_model("directions", [self.model, other.model]))
        fields = strength_fields(strength) | position_fields(positions)
        return own._intervention(other._axis("Swap").vectors, kind="swap", when=when, point=point, **fields)

    @property
    def reader(self) -> Reader:
        """Reads the residual's component along the direction at length one, which is what `clamp` bounds."""
        if len(self.vectors) > 1:
            raise SteerscopeError(
                f"A reading is of one layer, not of {self.layers}. Pick one with .at(layer)."
            )
        [(layer, unit)] = self.side(1)._unit().vectors.items()
        return Reader(Site(layer), unit, model=self.model)

    def _axis(self, verb: str) -> Self:
        if self.low_vectors:
            raise SteerscopeError(
                f"This direction has a vector for each side. {verb} .side(1) or .side(-1), "
                'or fit it with method="means".'
            )
        return self._unit()

    def _unit(self) -> Self:
        return replace(self.map(lambda _, vector: with_length(vector, 1.0)), norms={})

    def _intervention(self, others: Mapping[int, Floats] | None = None, /, **fields: Any) -> Intervention:
        def edit(layer: int, vector: Floats) -> dict[str, Any]:
            matched = math.isclose(length(vector), self.norms.get(layer, -1.0), rel_tol=1e-4)
            return fields | {
                "layer": layer,
                "vector": vector,
                "other": others[layer] if others else None,
                "normalisation": "residual_norm" if matched else "plain",
                "feature": self.provenance.get("feature"),
            }

        return Intervention.of(self.model, [edit(*item) for item in self.vectors.items()])

    def __add__(self, other: "Direction") -> "Direction":
        if not isinstance(other, Direction):
            return NotImplemented
        if self.hidden_size != other.hidden_size:
            raise SteerscopeError(
                f"Cannot combine directions of different widths: {self.hidden_size} and {other.hidden_size}."
            )
        model = common_model("directions", [self.model, other.model])
        low, high = (_sum(self.side(sign).vectors, other.side(sign).vectors) for sign in (-1, 1))
        low_vectors = {layer: low[layer] for layer in (*self.low_vectors, *other.low_vectors)}
        provenance = {"method": "sum", "terms": self._terms() + other._terms()}
        unknown = {layer for term in (self, other) for layer in term.vectors if layer not in term.raw_vectors}
        raw = {
            k: vector for k, vector in _sum(self.raw_vectors, other.raw_vectors).items() if k not in unknown
        }
        return Direction(high, {**other.norms, **self.norms}, model, provenance, low_vectors, raw)

    def _terms(self) -> list[dict[str, Any]]:
        return self.provenance.get("terms") or [self.provenance]

    def __radd__(self, other: int) -> "Direction":
        return self if other == 0 else NotImplemented  # for sum()

    def __mul__(self, factor: float) -> "Direction":
        if not isinstance(factor, Real):
            return NotImplemented
        # A factor below zero swaps the sides, so that (c * d).steer(s) is always d.steer(c * s).
        high, low = self.side(factor).vectors, self.side(-factor).vectors
        sides = replace(self, vectors=high, low_vectors={layer: low[layer] for layer in self.low_vectors})
        terms = [term | {"scale": term.get("scale", 1.0) * float(factor)} for term in self._terms()]
        provenance = terms[0] if len(terms) == 1 else {"method": "sum", "terms": terms}
        scaled = sides.map(lambda _, vector: vector * np.float32(factor))
        raw = {layer: vector * np.float32(factor) for layer, vector in self.raw_vectors.items()}
        return replace(scaled, provenance=provenance, raw_vectors=raw)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Direction":
        return self * (1 / divisor)

    def __neg__(self) -> "Direction":
        return self * -1.0

    def __sub__(self, other: "Direction") -> "Direction":
        return self + -other

    def __eq__(self, other: object) -> bool:
        """The same vectors for the same checkpoint, however they were made."""
        return (
            isinstance(other, Direction)
            and (self.model and self.model.fingerprint) == (other.model and other.model.fingerprint)
            and self.layers == other.layers
            and all(
                np.array_equal(vector, other.side(sign).vectors[layer])
                for sign in (-1, 1)
                for layer, vector in self.side(sign).vectors.items()
            )
        )

    def __repr__(self) -> str:
        return f"Direction(layers={self.layers}, hidden_size={self.hidden_size}, model={self.model})"

    @property
    def header(self) -> DirectionHeader:
        """What its file holds beside the vectors."""
        return DirectionHeader(
            model=self.model,
            layers=self.layers,
            norms=dict(self.norms),
            provenance=self.provenance,
            low_layers=list(self.low_vectors),
            raw_layers=list(self.raw_vectors),
        )

    def to_bytes(self) -> bytes:
        tensors = {f"layer.{k}": vector for k, vector in self.vectors.items()}
        tensors |= {f"low.{k}": vector for k, vector in self.low_vectors.items()}
        tensors |= {f"raw.{k}": vector for k, vector in self.raw_vectors.items()}
        # A reader of version 1 would miss the low side, and steer with the wrong vector.
        return pack("direction", self.header, tensors, version=2 if self.low_vectors else 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, tensors = unpack("direction", DirectionHeader, data)
        vectors = {layer: tensors[f"layer.{layer}"] for layer in header.layers}
        low_vectors = {layer: tensors[f"low.{layer}"] for layer in header.low_layers}
        raw_vectors = {layer: tensors[f"raw.{layer}"] for layer in header.raw_layers}
        return cls(vectors, header.norms, header.model, header.provenance, low_vectors, raw_vectors)


def _either(positions: Positions, scope: Scope | None, default: Scope) -> Positions:
    if scope is not None and not (isinstance(positions, str) and positions == default):
        raise SteerscopeError("positions and scope are the same. Give only one.")
    return positions if scope is None else scope


def _sum(first: Mapping[int, Floats], second: Mapping[int, Floats]) -> dict[int, Floats]:
    return {**first, **second} | {k: vector + second[k] for k, vector in first.items() if k in second}
