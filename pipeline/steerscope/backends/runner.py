"""What the decode loop asks of a back end that runs in this process: queue some sequences, then run them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from torch import Tensor

from steerscope.core import Forward, Intervention, Site
from steerscope.core.vectors import Floats

Tap = tuple[Site, bool]
"""A site, and whether it is read before the edits there."""


@dataclass(frozen=True)
class BatchLimits:
    rows: int
    """Decoded together. Further rows wait their turn."""
    pass_tokens: int
    """A pass takes no further prompt once it has this many tokens."""
    cached_tokens: int
    """The KV cache's size, for all rows together. One row alone may exceed it."""
    graphs: bool = False
    chunk_tokens: int = 256
    """Of one owner's prompt, prefilled in one pass."""
    overhead_tokens: int = 16
    """A pass's fixed cost, as the number of tokens that take as long."""


class Context:
    """A sequence of tokens under an intervention. The first `fed` of them are in a runner's KV cache."""

    def __init__(
        self,
        ids: Iterable[int],
        prompt_length: int,
        intervention: Intervention | None,
        owner: Hashable = None,
    ) -> None:
        self.ids = list(map(int, ids))
        self.prompt_length = prompt_length
        # Strength zero is no edit at all, so it changes no bit.
        self.edits = [edit for edit in intervention.edits if edit.strength] if intervention else []
        self.owner = owner
        """The prefix cache is not shared between owners, or its timing would reveal their text."""
        self.fed = 0

    @classmethod
    def of(cls, request: Forward) -> "Context":
        return cls(request.ids, request.prompt_length or len(request.ids), request.intervention)

    @property
    def unfed(self) -> int:
        return len(self.ids) - self.fed


@dataclass
class Reading:
    """Asks for activations. The pass sets `values`, [positions, taps, hidden], as far as it reaches."""

    positions: Sequence[int]
    taps: Sequence[Tap]
    values: Floats = field(init=False)

    @classmethod
    def of(cls, request: Forward, *further: Tap) -> "Reading":
        return cls(
            request.read_positions, [*((site, request.before_edits) for site in request.sites), *further]
        )


@dataclass(slots=True)
class Feed:
    context: Context
    readings: Sequence[Reading] = ()
    chunk: int | None = None
    """The most tokens to compute. The rest of the context waits for a later feed."""


class DeepEnough(Exception):
    """Ends a pass that wants no logits, once its deepest site has been read."""


class Runner(ABC):
    """Feeds are queued, then run together. With a `last_site`, passes end there and give no logits."""

    queued_tokens = 0

    @property
    @abstractmethod
    def cached_tokens(self) -> int: ...

    @abstractmethod
    def queue(self, feed: Feed) -> None: ...

    @abstractmethod
    def run(self) -> Tensor | None:
        """Fills in the readings. Returns [feeds, vocabulary] logits, at the last position fed."""

    @abstractmethod
    def release(self, context: Context) -> None:
        """Frees a context's KV cache. It may be queued again, and then starts from its first token."""


class RunnerSource(Protocol):
    """A back end, as the scheduler sees it."""

    network: Any
    layers: int
    limits: BatchLimits

    @property
    def prefills_in_chunks(self) -> bool: ...

    def runner(self, hooked: bool) -> Runner: ...
