"""What to do to a model's activations: immutable, serialisable and named by its content."""

import hashlib
import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, FailFast, ValidationError

from steerscope.core.edits import Edit, Gate
from steerscope.core.files import first_problem
from steerscope.core.identity import ModelIdentity, common_model
from steerscope.errors import SteerscopeError

_SHOWN_EDITS = 8


class Intervention(BaseModel):
    """Edits. Those at one site are applied in order. With none, it is the unsteered model.

    Directions, probes and captures make them, and `+` joins them.

    Args:
        model: The checkpoint that the edits were made for. Any other is then refused.
        edits: The `Edit`s.

    Example:
        >>> both = cheer.steer(0.3, positions=[4, 5]) + refusal.project_out()
        >>> Intervention.from_json(both.to_json()) == both
        True
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    model: ModelIdentity | None = None
    edits: Annotated[tuple[Edit, ...], FailFast()] = ()

    @classmethod
    def of(cls, model: ModelIdentity | None, edits: Iterable[dict[str, Any]]) -> Self:
        """For a `model`, from the fields of its `edits`, with any mistake raised as a SteerscopeError."""
        edits = list(edits)
        if any(not isinstance(edit.get("when"), Gate | None) for edit in edits):
            raise SteerscopeError("`when` takes a threshold on a reading, such as probe.above(0.5).")
        try:
            return cls(model=model, edits=tuple(Edit(**edit) for edit in edits))
        except ValidationError as error:
            raise SteerscopeError(f"Cannot steer: {first_problem(error)}.") from None

    @property
    def needs(self) -> set[str]:
        """What a back end must support to run this."""
        return {feature for edit in self.edits for feature in edit.needs}

    @property
    def digest(self) -> str:
        """SHA-256 of the checkpoint's fingerprint and every edit. It does not depend on the model's name."""
        content = [self.model and self.model.fingerprint, [edit.describe() for edit in self.edits]]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def check(self, identity: ModelIdentity) -> None:
        """Refuses an `identity` that the intervention was not made for, or does not fit."""
        for edit in self.edits:
            identity.check_fits("intervention", self.model, {edit.layer: edit.vector.size})
            if edit.when and edit.when.fingerprint not in (None, identity.fingerprint):
                raise SteerscopeError(f"The reader in `when` was made for another model, not for {identity}.")

    def check_positions(self, prompt_length: int, longest: int) -> None:
        """Refuses positions outside a text of up to `longest` tokens, whose prompt has `prompt_length`."""
        for edit in self.edits:
            positions = edit.positions or ()
            if outside := [at for at in positions if not -prompt_length <= at < longest]:
                reply = (
                    f", and the last position that is run is {longest - 1}"
                    if outside[0] > 0 and longest > prompt_length
                    else ""
                )
                raise SteerscopeError(
                    f"Cannot edit position {outside[0]}: the prompt has {prompt_length} tokens{reply}."
                )
            if len(edit.listed_strengths(prompt_length)) < len(positions):
                raise SteerscopeError(
                    f"Two of the positions {list(positions)} are one token, in a prompt of {prompt_length}."
                )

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
        edits = list(map(str, self.edits[:_SHOWN_EDITS]))
        edits += [f"and {len(self.edits) - len(edits)} more"] * (len(self.edits) > len(edits))
        return f"Intervention({self.digest[:12]}: {'; '.join(edits) or 'none'})"

    __str__ = __repr__

    def to_json(self) -> str:
        """The text that `from_json` and the server read."""
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Reads the `text` that `to_json` wrote."""
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise SteerscopeError(f"Not a valid intervention: {first_problem(error)}.") from None
