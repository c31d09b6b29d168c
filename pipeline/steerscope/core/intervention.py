"""What to do to the residual stream: immutable, serialisable and named by its content."""

import hashlib
import json
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    FailFast,
    FiniteFloat,
    NonNegativeInt,
    ValidationError,
    model_validator,
)

from steerscope.core.files import first_problem
from steerscope.core.identity import ModelIdentity, common_model
from steerscope.core.vectors import Vector, length
from steerscope.errors import SteerscopeError

Scope = Literal["generated_tokens", "prompt", "all"]
Normalisation = Literal["residual_norm", "plain"]

# Far above any residual's length, and far enough below float32's limit that squares stay finite.
MAX_PUSH = 1e12


class Edit(BaseModel):
    """One change to the output `h` of block `layer`.

    `add` gives `h + strength * vector`. `project_out` gives `h - strength * (h · u) u`, where `u` is `vector`
    at length one. `normalisation` and `feature` only record where the vector came from.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["add", "project_out"] = "add"
    layer: NonNegativeInt
    scope: Scope = "generated_tokens"
    strength: FiniteFloat = 1.0
    vector: Vector
    normalisation: Normalisation = "plain"
    feature: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.kind == "project_out" and not self.vector.any():
            raise ValueError("a vector of zeros cannot be projected out")
        if abs(self.strength) * length(self.vector) > MAX_PUSH:
            raise ValueError(f"strength {self.strength:g} times the vector's length is over {MAX_PUSH:g}")
        return self

    def describe(self) -> dict[str, Any]:
        """Everything but the numbers, which their hash stands for."""
        vector_hash = hashlib.sha256(self.vector.astype("<f4").tobytes()).hexdigest()
        # Adding zero makes -0.0 and 0.0 the same strength.
        return self.model_dump(exclude={"vector"}) | {"strength": self.strength + 0.0, "vector": vector_hash}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Edit) and self.describe() == other.describe()

    def __hash__(self) -> int:
        return hash(tuple(self.describe().values()))


class Intervention(BaseModel):
    """Edits, applied in order. With none, it is the unsteered model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    model: ModelIdentity | None = None
    edits: Annotated[tuple[Edit, ...], FailFast()] = ()

    @property
    def digest(self) -> str:
        """SHA-256 of the checkpoint's fingerprint and every edit. It does not depend on the model's name."""
        content = [self.model and self.model.fingerprint, [edit.describe() for edit in self.edits]]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def check(self, identity: ModelIdentity) -> None:
        """Refuses an intervention that was made for another checkpoint, or does not fit this one."""
        for edit in self.edits:
            identity.check_fits("intervention", self.model, {edit.layer: edit.vector.size})

    def __add__(self, other: "Intervention") -> "Intervention":
        if not isinstance(other, Intervention):
            return NotImplemented
        model = common_model("interventions", [self.model, other.model])
        return Intervention(model=model, edits=self.edits + other.edits)

    def __radd__(self, other: int) -> "Intervention":
        return self if other == 0 else NotImplemented  # for sum()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Intervention) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        edits = (f"{e.kind} {e.strength:g} at layer {e.layer} on {e.scope}" for e in self.edits)
        return f"Intervention({self.digest[:12]}: {'; '.join(edits) or 'none'})"

    __str__ = __repr__

    def to_json(self) -> str:
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise SteerscopeError(f"Not a valid intervention: {first_problem(error)}.") from None
