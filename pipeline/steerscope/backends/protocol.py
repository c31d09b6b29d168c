"""What a back end is: it generates rows and runs forward passes, each with edits and readers.

A back end says what it supports. Anything else is refused by name before any work, and never ignored.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from steerscope.core import Forward, Output, Row, Step
from steerscope.errors import SteerscopeError

if TYPE_CHECKING:
    from torch import Tensor

FEATURES = {
    "add": "adding a vector",
    "project_out": "projecting out",
    "clamp": "clamping",
    "swap": "swapping",
    "patch": "patching",
    "residual": "the residual",
    "embedding": "the embedding",
    "attention": "attention outputs",
    "mlp": "MLP outputs",
    "positions": "edits at chosen positions",
    "profile": "a strength that varies by position",
    "when": "edits with `when`",
    "when_earlier": "a `when` that reads an earlier site",
    "readers": "readings at each token",
}


class Detokeniser(Protocol):
    """Turns one reply's tokens into text, and notices its stop strings."""

    stopped: bool

    def push(self, token: int) -> str: ...

    def flush(self) -> str: ...


@dataclass(frozen=True)
class TextRules:
    """All that a back end needs to know about text."""

    token_count: int
    """Ids from here on are padding, and are never chosen."""
    end_ids: frozenset[int]
    context_length: int
    detokeniser: Callable[[Sequence[str]], Detokeniser]
    """Makes one for a reply with these stop strings."""


class Batch(Protocol):
    """Rows that are generated together, and may join and leave between steps. It is for one thread."""

    def __len__(self) -> int: ...

    @property
    def cached_tokens(self) -> int:
        """How many tokens the running rows hold in the KV cache."""

    def add(self, row: Row, owner: Hashable = None) -> int:
        """Returns the index that the row's steps will carry.

        Owners, such as a server's keys, get fair shares of the model and have separate prefix caches.
        """

    def prefilled(self, index: int) -> int:
        """How many tokens of an unfinished row's prompt have been read."""

    def cancel(self, index: int) -> None:
        """Drops a row, unless it has finished."""

    def step(self) -> list[Step]:
        """Runs one forward pass, and returns the tokens that it chose. If it raises, all rows are dropped."""


class Backend(Protocol):
    """Runs a network. `LanguageModel` checks every request before a back end sees it."""

    name: str

    @property
    def max_rows(self) -> int:
        """How many rows are generated at once. Further ones wait."""

    @property
    def hooked(self) -> bool:
        """Whether the user has torch hooks on the network. `batch` and `forward` run them, not `logits`."""

    def supports(self, feature: str) -> bool:
        """`feature` is a key of `FEATURES`."""

    def batch(self, text: TextRules, check: Callable[[Row], None]) -> Batch:
        """An empty batch, which calls `check` on each row that is added."""

    def forward(self, requests: Sequence[Forward], token_count: int) -> Iterator[tuple[int, Output]]:
        """Yields each request's index and output, in any order, so that memory stays flat."""

    def logits(self, residuals: "Tensor") -> "Tensor":
        """The network's final norm and head, with any scaling or capping: [n, hidden] to [n, vocabulary]."""


def require(needs: Iterable[str], supports: Callable[[str], bool], who: str) -> None:
    """Refuses, by name, any of `needs` that `who` does not support."""
    if missing := [FEATURES.get(feature, feature) for feature in sorted(needs) if not supports(feature)]:
        raise SteerscopeError(f"{who} does not support {' or '.join(missing)}.")
