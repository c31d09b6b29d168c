"""One forward pass over the new tokens of many sequences, giving only the logits and residuals asked for."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import Cache

from steerscope.backends.packed.attention import PACKED_ATTENTION, Pool, Span, attending, lay_out
from steerscope.backends.packed.cuda_graphs import Graphs
from steerscope.backends.packed.edits import Edits, Schedule, Steering
from steerscope.backends.packed.prefixes import Node, PrefixTree
from steerscope.backends.taps import Taps, Twin
from steerscope.backends.uploads import upload
from steerscope.core import Intervention
from steerscope.core.vectors import Floats


class Context:
    """A sequence of tokens, and what a runner remembers of those that it has been fed."""

    def __init__(
        self,
        ids: Iterable[int],
        prompt_length: int,
        intervention: Intervention | None,
        owner: Hashable = None,
    ) -> None:
        self.ids = list(map(int, ids))
        self.schedule = Schedule(intervention, prompt_length)
        self.owner = owner
        """The prefix cache is not shared between owners, or its timing would reveal their text."""
        self.forget()

    @property
    def unfed(self) -> int:
        return len(self.ids) - self.fed

    def forget(self) -> None:
        self.fed = 0
        self.path: list[Node] = []
        self.slots = array("q")
        self.caches: dict[str, Cache] = {}


@dataclass
class Reading:
    """Asks for residuals from position `first` on. The pass sets `values`, [positions, levels, hidden]."""

    first: int
    levels: Sequence[int]
    before_steering: bool = False
    values: Floats = field(init=False)


@dataclass(slots=True)
class Feed:
    context: Context
    wants_logits: bool
    """Of the last position fed. A pass where no feed does may stop early, leaving the KV cache partial."""
    readings: Sequence[Reading] = ()
    chunk: int | None = None
    """The most tokens to compute. The rest of the context waits for a later feed."""


class Runner(ABC):
    """Feeds are queued, then run together."""

    queued_tokens = 0

    def __init__(self, network: Any, attention: str | None = None) -> None:
        self._twin = Twin(network, attention)
        self._device: torch.device = network.device
        self._feeds: list[Feed] = []

    @property
    @abstractmethod
    def cached_tokens(self) -> int: ...

    @abstractmethod
    def queue(self, feed: Feed) -> None: ...

    @abstractmethod
    def run(self) -> Tensor | None:
        """Returns [feeds that want them, vocabulary] logits."""

    @abstractmethod
    def release(self, context: Context) -> None: ...

    def _forward(self, recorder: "Recorder", ids: Sequence[int], **inputs: Any) -> Any:
        with suppress(_EnoughLayers):
            return self._twin(recorder, input_ids=torch.tensor([ids], device=self._device), **inputs)
        return None


class PackedRunner(Runner):
    """Computes each distinct token once, whichever sequences share it."""

    def __init__(self, network: Any, idle_tokens: int, graph_slots: int = 0) -> None:
        """With `graph_slots`, small passes run as CUDA graphs, over a pool that begins at that size."""
        super().__init__(network, PACKED_ATTENTION)
        self._tree = PrefixTree(idle_tokens)
        self._pool = Pool()
        self._pool.reserve(graph_slots)
        self.graphs = Graphs(network, self._twin, self._pool) if graph_slots else None
        self._begin()

    def _begin(self) -> None:
        self._feeds = []
        self._places: dict[Node, int] = {}  # in the packed row, of the nodes that this pass computes
        self._tokens: list[tuple[int, int, Edits]] = []
        self._spans: list[Span] = []
        self.queued_tokens = 0

    @property
    def cached_tokens(self) -> int:
        return self._tree.slots_in_use

    def queue(self, feed: Feed) -> None:
        context, start = feed.context, len(self._tokens)
        tree, places, schedule = self._tree, self._places, context.schedule
        first_wanted = len(context.ids) - 1
        for reading in feed.readings:
            first_wanted = min(first_wanted, reading.first)
        node = context.path[-1] if context.path else None
        computed = 0
        for position in range(context.fed, len(context.ids)):
            token, edits = context.ids[position], schedule.at(position)
            key = (token, edits.key, context.owner)
            known = tree.find(node, key)
            # An earlier pass left only keys and values, so a token whose output is wanted runs again.
            if known and (position < first_wanted or known in places):
                node = tree.share(known)
            else:
                node = tree.create(node, key)
                places[node] = len(self._tokens)
                self._tokens.append((token, position, edits))
            context.path.append(node)
            context.slots.append(node.slot)
            computed += node in places  # for this feed or another, so that equal prompts keep in step
            if computed == feed.chunk:
                break
        context.fed = len(context.path)
        if count := len(self._tokens) - start:
            self._spans.append(Span(start, count, np.array(context.slots)))
        self._feeds.append(feed)
        self.queued_tokens = len(self._tokens)

    def run(self) -> Tensor | None:
        ids, positions, edits = zip(*self._tokens, strict=True)
        heads = [self._places[feed.context.path[-1]] for feed in self._feeds if feed.wants_logits]
        readings = [
            (reading, [self._places[node] for node in feed.context.path[reading.first :]])
            for feed in self._feeds
            for reading in feed.readings
        ]
        spans = self._spans
        self._begin()
        self._pool.reserve(self._tree.slots)
        if self.graphs and not readings and (logits := self.graphs.logits(ids, edits, spans)) is not None:
            return logits.index_select(0, upload(np.array(heads), self._device)).float()
        recorder = Recorder(Steering.of(edits, self._device), heads, readings, self._device)
        with attending(self._pool, lay_out(spans, self._device)):
            position_ids = torch.tensor([positions], device=self._device)
            output = self._forward(recorder, ids, position_ids=position_ids, use_cache=False)
        return recorder.deliver(output)

    def release(self, context: Context) -> None:
        self._tree.release(context.path)
        context.forget()


class SerialRunner(Runner):
    """One sequence at a time on transformers' own cache, for architectures that cannot be packed."""

    cached_tokens = 0

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self._starts: dict[Context, int] = {}

    def queue(self, feed: Feed) -> None:
        count = min(feed.context.unfed, feed.chunk or feed.context.unfed)
        self._feeds.append(feed)
        self._starts[feed.context] = feed.context.fed
        feed.context.fed += count
        self.queued_tokens += count
        self.cached_tokens += count

    def run(self) -> Tensor | None:
        feeds, self._feeds, self.queued_tokens = self._feeds, [], 0
        logits = [found for feed in feeds if (found := self._run_one(feed)) is not None]
        return torch.cat(logits) if logits else None

    def _run_one(self, feed: Feed) -> Tensor | None:
        context = feed.context
        cached = self._starts.pop(context)
        start, end = cached if context.caches else 0, context.fed
        steering = Steering.of(
            [context.schedule.at(position) for position in range(start, end)], self._device
        )
        readings = [(reading, range(reading.first - start, end - start)) for reading in feed.readings]
        recorder = Recorder(steering, [end - start - 1] if feed.wants_logits else [], readings, self._device)
        output = self._forward(recorder, context.ids[start:end], use_cache=True, **context.caches)
        # A cache goes back in under the name that it came out with, which differs between architectures.
        context.caches = {name: value for name, value in (output or {}).items() if isinstance(value, Cache)}
        return recorder.deliver(output)

    def release(self, context: Context) -> None:
        self.cached_tokens -= context.fed
        context.forget()


class _EnoughLayers(Exception):
    """Ends a pass that wants no logits, once its deepest layer has been read."""


class Recorder(Taps):
    """Steers a pass, keeps the residuals that are wanted, and shows the head only the tokens that need it."""

    def __init__(
        self,
        steering: Steering,
        heads: Sequence[int],
        readings: Sequence[tuple[Reading, Sequence[int]]],
        device: torch.device,
    ) -> None:
        self._steering = steering
        self._readings = readings
        self._wanted = {
            (level, reading.before_steering) for reading, _ in readings for level in reading.levels
        }
        self._last_level = None if heads else max(level for level, _ in self._wanted)
        self._kept: dict[tuple[int, bool], Tensor] = {}
        self._read = np.unique(np.array([place for _, places in readings for place in places], np.int64))
        self._read_places = torch.from_numpy(self._read).to(device)
        distinct, copies = np.unique(np.array(heads, np.int64), return_inverse=True)
        self._heads, self._copies = torch.from_numpy(distinct).to(device), torch.from_numpy(copies).to(device)

    def embedded(self, residual: Tensor) -> None:
        self._keep(0, False, residual)

    def after_block(self, layer: int, residual: Tensor) -> Tensor:
        self._keep(layer + 1, True, residual)
        residual = self._steering.apply(layer, residual)
        self._keep(layer + 1, False, residual)
        if layer + 1 == self._last_level:
            raise _EnoughLayers
        return residual

    def before_head(self, normalised: Tensor) -> Tensor:
        return normalised.index_select(1, self._heads.to(normalised.device))

    def deliver(self, output: Any) -> Tensor | None:
        """Fills in the readings and returns the logits."""
        if self._kept:
            kept = torch.stack(list(self._kept.values()), dim=1)
            # Many short readings leave the device together. Long ones are cut there, to be copied only once.
            if len(self._read) <= len(self._readings):
                kept = kept.cpu()
            column = {tap: index for index, tap in enumerate(self._kept)}
            for reading, places in self._readings:
                columns = [column[level, reading.before_steering] for level in reading.levels]
                rows = torch.from_numpy(np.searchsorted(self._read, places)).to(kept.device)
                reading.values = kept.index_select(0, rows)[:, columns].float().cpu().numpy()
        if not len(self._heads):
            return None
        return output.logits[0].to(self._copies.device).index_select(0, self._copies).float()

    def _keep(self, level: int, before_steering: bool, residual: Tensor) -> None:
        if (level, before_steering) in self._wanted:
            kept = residual[0].to(self._read_places.device).index_select(0, self._read_places)
            self._kept[level, before_steering] = kept
