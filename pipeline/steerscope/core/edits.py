"""One change to the activations `h` at one site. Every kind but `patch` is written in one primitive, `Term`.

Back ends know only the primitive and `patch`, so a new kind of edit is a new case of `Edit.terms`.
"""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt, model_validator

from steerscope.core.sites import Point, Site
from steerscope.core.vectors import Floats, Vector, length, with_length
from steerscope.errors import SteerscopeError

Kind = Literal["add", "project_out", "clamp", "swap", "patch"]
Scope = Literal["generated_tokens", "prompt", "all"]
"""From the last prompt token on; the whole prompt; every token."""
Positions = Scope | int | Iterable[int]
"""A scope, or token indices. Negative ones count from the end of the prompt, so -1 is its last token."""
Normalisation = Literal["residual_norm", "plain"]

# Far above any residual's length, and far enough below float32's limit that squares stay finite.
MAX_PUSH = 1e12
MAX_POSITIONS = 1 << 13


class Term(NamedTuple):
    """The primitive: `h += strength * clip(h · read + offset, low, high) * write`.

    With no `read` it is `h += strength * write`, and no product is computed.
    """

    write: Floats
    read: Floats | None = None
    offset: float = 0.0
    low: float = -math.inf
    high: float = math.inf


class Gate(BaseModel):
    """Lets an edit act only on tokens where `h · vector > threshold` at a site. `Reader.above` makes one.

    At an earlier site, `h` is as all edits there left it. At the edit's own, it is as the edit finds it. The
    site is a `layer` and a `point`. A `fingerprint` names the only checkpoint that the gate may be used on.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    layer: NonNegativeInt
    point: Point = "residual"
    vector: Vector
    threshold: FiniteFloat
    fingerprint: str | None = None
    """Of the checkpoint that the reader was made for."""

    @property
    def site(self) -> Site:
        """Where it reads."""
        return Site(self.layer, self.point)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gate) and self.model_dump_json() == other.model_dump_json()

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


def _optional(default: Any = None, **limits: Any) -> Any:
    """A field that is left out of JSON and digests while unused, so that simpler edits keep theirs."""
    return Field(
        default, exclude_if=lambda value: type(value) is type(default) and value == default, **limits
    )


class Edit(BaseModel):
    """One change to `h` at `layer` and `point`. With `u` for `vector` at length one, and strength 1,
    by `kind`:

    - `add` gives `h + vector`.
    - `project_out` gives `h - (h · u) u`.
    - `clamp` moves `h` along `u` until `low <= h · u <= high`.
    - `swap` exchanges the components of `h` along `vector` and `other`, both at length one.
    - `patch` gives `vector`.

    `strength` multiplies the change. The edit acts at `positions`, or without them throughout `scope`.
    `profile` multiplies the strength at each of those positions in turn, and its last value holds from there
    on. `normalisation` and `feature` only record where the vector came from. With a `Gate` as `when`, it
    acts only on the tokens that pass.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind = "add"
    layer: NonNegativeInt
    scope: Scope = "generated_tokens"
    strength: FiniteFloat = 1.0
    vector: Vector
    normalisation: Normalisation = "plain"
    feature: NonNegativeInt | None = None
    point: Point = _optional("residual")
    positions: Annotated[tuple[int, ...], Field(min_length=1, max_length=MAX_POSITIONS)] | None = _optional()
    profile: Annotated[tuple[FiniteFloat, ...], Field(min_length=1, max_length=MAX_POSITIONS)] | None = (
        _optional()
    )
    low: FiniteFloat | None = _optional()
    high: FiniteFloat | None = _optional()
    other: Vector | None = _optional()
    when: Gate | None = _optional()

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.site.check()
        if self.kind not in ("add", "patch") and not self.vector.any():
            verb = {"project_out": "projected out", "clamp": "clamped", "swap": "swapped"}[self.kind]
            raise ValueError(f"a vector of zeros cannot be {verb}")
        strongest = abs(self.strength) * max(map(abs, self.profile or [1]))
        if strongest * length(self.vector) > MAX_PUSH:
            raise ValueError(f"strength {strongest:g} times the vector's length is over {MAX_PUSH:g}")
        if self.positions and self.profile and len(self.positions) != len(self.profile):
            raise ValueError(f"there are {len(self.positions)} positions but {len(self.profile)} strengths")
        if self.positions and len(set(self.positions)) < len(self.positions):
            raise ValueError("a position is given twice")
        self._check_operands()
        return self

    def _check_operands(self) -> None:
        bounds = [bound for bound in (self.low, self.high) if bound is not None]
        if (self.kind == "clamp") != bool(bounds):
            raise ValueError("a clamp needs low, high or both, and no other edit takes them")
        if bounds != sorted(bounds) or any(abs(bound) > MAX_PUSH for bound in bounds):
            raise ValueError(f"low must not be above high, and neither may be beyond {MAX_PUSH:g}")
        if len(set(bounds)) == 2 and max(self.strength * factor for factor in self.profile or [1]) > 1:
            raise ValueError(
                "a clamp between two bounds takes no strength above 1, which could pass the other"
            )
        if (self.kind == "swap") != (self.other is not None):
            raise ValueError("a swap needs the other vector, and no other edit takes one")
        for vector in (self.other, self.when.vector if self.when else None):
            if vector is not None and vector.size != self.vector.size:
                raise ValueError(f"the vectors have different widths, {self.vector.size} and {vector.size}")
        if self.other is not None and length(with_length(self.vector, 1) - with_length(self.other, 1)) < 1e-4:
            raise ValueError("the two vectors point the same way, so there is nothing to swap")
        if self.when:
            self.when.site.check()
            if self.when.site.order > self.site.order:
                raise ValueError(
                    f"`when` reads {self.when.site}, which comes after the edit at {self.site}. "
                    "Read the same site or an earlier one"
                )

    @property
    def site(self) -> Site:
        """Where it acts."""
        return Site(self.layer, self.point)

    @property
    def terms(self) -> list[Term]:
        """The edit as primitives, to be applied in order. A patch has none: it replaces `h`."""
        if self.kind in ("add", "patch"):
            return [Term(self.vector)] if self.kind == "add" else []
        unit = with_length(self.vector, 1.0)
        if self.kind == "project_out":
            return [Term(-unit, unit)]
        if self.other is not None:  # a swap is a reflection in the plane midway between the two
            normal = with_length(unit - with_length(self.other, 1.0), 1.0)
            return [Term(-2 * normal, normal)]
        if self.low is not None and self.low == self.high:
            return [Term(-unit, unit, -self.low)]
        excess = [] if self.high is None else [Term(-unit, unit, -self.high, low=0.0)]
        return excess + ([] if self.low is None else [Term(-unit, unit, -self.low, high=0.0)])

    @property
    def needs(self) -> set[str]:
        """What a back end must support to run this, in the words of `backends.protocol.FEATURES`."""
        needs: set[str] = {self.kind, self.point}
        needs |= {name for name in ("positions", "profile", "when") if getattr(self, name)}
        if self.when and self.when.site != self.site:
            needs |= {"when_earlier", self.when.point}
        return needs

    def listed_strengths(self, prompt_length: int) -> dict[int, float]:
        """The strength wherever `positions` or `profile` singles one out, given the `prompt_length`."""
        if self.positions:
            positions = [at + prompt_length if at < 0 else at for at in self.positions]
        else:
            positions = list(self._scope_range(prompt_length)[: len(self.profile or ())])
        profile = self.profile or [1.0] * len(positions)
        return {at: self.strength * factor for at, factor in zip(positions, profile, strict=False)}

    def unlisted_strength(self, position: int, prompt_length: int) -> float:
        """The strength at any other `position`, given the `prompt_length`."""
        if self.positions or position not in self._scope_range(prompt_length):
            return 0.0
        return self.strength * self.profile[-1] if self.profile else self.strength

    def strengths(self, positions: Iterable[int], prompt_length: int) -> list[float]:
        """The strength at each of these positions, in a text whose prompt has `prompt_length` tokens."""
        listed = self.listed_strengths(prompt_length)
        return [listed.get(at, self.unlisted_strength(at, prompt_length)) for at in positions]

    def _scope_range(self, prompt_length: int) -> range:
        start = prompt_length - 1 if self.scope == "generated_tokens" else 0
        return range(start, prompt_length if self.scope == "prompt" else 1 << 62)

    def describe(self) -> dict[str, Any]:
        """Everything but the vectors, which their hashes stand for."""
        return _described(self.model_dump())

    def __str__(self) -> str:
        strength = "by position" if self.profile else f"{self.strength:g}"
        where = f"positions {list(self.positions)}" if self.positions else self.scope
        gate = f", gated at {self.when.site}" if self.when else ""
        return f"{self.kind} {strength} at {self.site} on {where}{gate}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Edit) and self.describe() == other.describe()

    def __hash__(self) -> int:
        return hash(json.dumps(self.describe()))


def _described(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return hashlib.sha256(value.astype("<f4").tobytes()).hexdigest()
    if isinstance(value, dict):
        return {name: _described(part) for name, part in value.items()}
    if isinstance(value, tuple):
        return list(map(_described, value))
    return value + 0.0 if isinstance(value, float) else value  # adding zero makes -0.0 and 0.0 the same


def position_fields(positions: Positions) -> dict[str, Any]:
    """`Edit`'s fields for a user's `positions=`."""
    if isinstance(positions, str) and positions in get_args(Scope):
        return {"scope": positions}
    return {
        "scope": "all",
        "positions": list_positions(positions, f" or one of {', '.join(get_args(Scope))}"),
    }


def list_positions(positions: Any, alternatives: str = "") -> list[int]:
    """From one token index, or several."""
    positions = positions.tolist() if hasattr(positions, "tolist") else positions
    listed = list(positions) if isinstance(positions, Iterable) else [positions]
    listed = sorted(listed) if isinstance(positions, Set) and all(map(_is_index, listed)) else listed
    if not listed or not all(map(_is_index, listed)):
        raise SteerscopeError(f"positions (or scope) is token indices{alternatives}, not {positions!r:.80}.")
    return list(map(int, listed))


def _is_index(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def strength_fields(strength: float | Iterable[float]) -> dict[str, Any]:
    """`Edit`'s fields for a user's `strength`: one number, or one for each position."""
    if isinstance(strength, Mapping | Set):
        raise SteerscopeError("Give strengths as a list, as in steer([0.2, 0.4], positions=[4, 5]).")
    if (
        isinstance(strength, Real | str)
        or not isinstance(strength, Iterable)
        or getattr(strength, "ndim", 1) == 0
    ):
        return {"strength": strength}
    return {"profile": list(strength)}
