"""What probes, directions and autoencoder features read at each token of a text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from steerscope.core import Forward, Intervention, Reader
from steerscope.core.rows import overflowed
from steerscope.core.vectors import Floats
from steerscope.display import Plotted, as_dict, quoted
from steerscope.errors import SteerscopeError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from steerscope.model.model import LanguageModel

_TOKENS_AT_ONCE = 256  # a top-k feature needs the whole dictionary's activations


class TokenReadings(NamedTuple):
    position: int
    id: int
    text: str
    readings: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Readings(Plotted):
    """What `Model.read` found.

    `readings["risk"]` is one reader's array. `readings[3]`, or iterating, gives tokens, each with its
    `position`, `id`, `text` and `readings`.

    Attributes:
        ids: The text's tokens.
        tokens: Their texts.
        values: For each reader's name, its value at each token.
    """

    ids: list[int]
    tokens: list[str]
    values: Mapping[str, Floats]

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[TokenReadings]:
        return (self[position] for position in range(len(self)))

    @overload
    def __getitem__(self, key: str) -> Floats: ...
    @overload
    def __getitem__(self, key: int) -> TokenReadings: ...
    @overload
    def __getitem__(self, key: slice) -> list[TokenReadings]: ...
    def __getitem__(self, key: str | int | slice) -> Any:
        if isinstance(key, slice):
            return list(self)[key]
        if not isinstance(key, str):
            readings = {name: float(values[key]) for name, values in self.values.items()}
            return TokenReadings(key % len(self), self.ids[key], self.tokens[key], readings)
        if key not in self.values:
            raise SteerscopeError(f"There is no reading {key!r}, only {', '.join(map(repr, self.values))}.")
        return self.values[key]

    def to_dict(self) -> dict[str, Any]:
        """The attributes, ready for JSON."""
        return as_dict(self)

    def to_pandas(self) -> "DataFrame":
        """A row for each token, and a column for each reader."""
        from steerscope.display.tables import readings_table

        return readings_table(self)

    def plot(self) -> "Figure":
        """The text, highlighted by each reader: the last 500 tokens, and the first 6 readers."""
        from steerscope.display.readings_plot import plot_readings

        return plot_readings(self)

    def __repr__(self) -> str:
        return "\n".join(
            f"{token.position:>4}  {quoted(token.text):<18}"
            + "".join(f"  {name} {value:8.3f}" for name, value in token.readings.items())
            for token in self
        )


def read(
    model: "LanguageModel",
    ids: Sequence[int],
    readers: Mapping[str, Reader],
    intervention: Intervention | None = None,
) -> Readings:
    """`Model.read` of a prompt's ids, in one forward pass."""
    if not readers:
        raise SteerscopeError('There is nothing to read. Give readers by name, as in {"risk": probe}.')
    identity = model.identity
    for reader in readers.values():
        reader.check(identity)
    sites = list(dict.fromkeys(reader.site for reader in readers.values()))
    [(_, output)] = model.forward([Forward(ids, intervention, sites)])
    if not np.isfinite(output.activations).all():
        raise overflowed("The reading")
    parts = np.split(output.activations, range(_TOKENS_AT_ONCE, len(ids), _TOKENS_AT_ONCE))
    values = {
        name: np.concatenate([reader(part[:, sites.index(reader.site)]) for part in parts])
        for name, reader in readers.items()
    }
    return Readings(list(ids), list(map(model.label, ids)), values)
