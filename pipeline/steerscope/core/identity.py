"""Which checkpoint a direction, a capture or a probe belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass

from steerscope.errors import SteerscopeError


@dataclass(frozen=True)
class ModelIdentity:
    """The fingerprint decides whether two are the same checkpoint; name and revision are for people."""

    name: str
    revision: str | None
    fingerprint: str
    layers: int
    hidden_size: int

    def __str__(self) -> str:
        return f"{self.name} (fingerprint {self.fingerprint[:12]})"

    def check_layers(self, layers: Iterable[int]) -> None:
        for layer in layers:
            if not 0 <= layer < self.layers:
                raise SteerscopeError(
                    f"There is no layer {layer}: {self.name} has layers 0 to {self.layers - 1}."
                )

    def check_fits(self, what: str, made_for: "ModelIdentity | None", widths: dict[int, int]) -> None:
        """Refuses vectors, given as each layer's width, that cannot be used on this checkpoint."""
        for width in widths.values():
            if width != self.hidden_size:
                raise SteerscopeError(
                    f"The {what} has the wrong width: {width} numbers, but the residual stream of "
                    f"{self.name} has {self.hidden_size}."
                )
        if made_for and made_for.fingerprint != self.fingerprint:
            raise SteerscopeError(
                f"The {what} was made for another model, {made_for}, not for {self}. Make it again, or "
                "transfer the direction: --transfer, `transfer = true` or model.transfer(direction)."
            )
        self.check_layers(widths)


def common_model(what: str, models: Iterable[ModelIdentity | None]) -> ModelIdentity | None:
    """The one checkpoint that things to be combined belong to, if any of them names one."""
    known = list({model.fingerprint: model for model in models if model}.values())
    if len(known) > 1:
        raise SteerscopeError(f"Cannot combine {what} of different models: {known[0]} and {known[1]}.")
    return known[0] if known else None
