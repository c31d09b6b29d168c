"""One forward pass over the new tokens of many sequences, giving the logits and activations asked for."""

from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from steerscope.backends.packed.attention import PACKED_ATTENTION, Pool, Span, attending, lay_out
from steerscope.backends.packed.cuda_graphs import CudaGraphs
from steerscope.backends.packed.edits import PassEdits, Schedule, TokenEdits
from steerscope.backends.packed.prefixes import Node, PrefixTree
from steerscope.backends.runner import Context, DeepEnough, Feed, Reading, Runner, Tap
from steerscope.backends.taps import TappedNetwork, Taps
from steerscope.backends.uploads import upload
from steerscope.core import Site


class _Cached:
    """A context's way through the prefix cache."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.path: list[Node] = []
        self.slots = array("q")


class PackedRunner(Runner):
    """Computes each distinct token once, whichever sequences share it."""

    def __init__(
        self, network: Any, idle_tokens: int, graph_slots: int = 0, last_site: Site | None = None
    ) -> None:
        """With `graph_slots`, small passes run as CUDA graphs, over a pool that begins at that size."""
        self._network = TappedNetwork(network, PACKED_ATTENTION)
        self._device: torch.device = network.device
        self._last_site = last_site
        self._tree = PrefixTree(idle_tokens)
        self._cached: dict[Context, _Cached] = {}
        self._schedules: WeakValueDictionary[tuple[int, ...], Schedule] = WeakValueDictionary()
        self._pool = Pool()
        self._pool.reserve(graph_slots)
        self.graphs = CudaGraphs(network, self._network, self._pool) if graph_slots else None
        self._begin()

    def _begin(self) -> None:
        self._feeds: list[tuple[Feed, list[Node]]] = []
        self._places: dict[Node, int] = {}  # in the packed row, of the nodes that this pass computes
        self._tokens: list[tuple[int, int, TokenEdits]] = []
        self._spans: list[Span] = []
        self.queued_tokens = 0

    @property
    def cached_tokens(self) -> int:
        return self._tree.slots_in_use

    def _schedule(self, context: Context) -> Schedule:
        """Rows with the same edits share one. It holds the edits, so their ids stay theirs."""
        key = (context.prompt_length, *map(id, context.edits))
        return self._schedules.get(key) or self._schedules.setdefault(
            key, Schedule(context.edits, context.prompt_length)
        )

    def queue(self, feed: Feed) -> None:
        context, start = feed.context, len(self._tokens)
        if context not in self._cached:
            self._cached[context] = _Cached(self._schedule(context))
        tree, places, cached = self._tree, self._places, self._cached[context]
        first_wanted = len(context.ids) - 1
        for reading in feed.readings:
            first_wanted = min([first_wanted, *reading.positions])
        node = cached.path[-1] if cached.path else None
        computed = 0
        for position in range(context.fed, len(context.ids)):
            token, edits = context.ids[position], cached.schedule.at(position)
            key = (token, edits.key, context.owner)
            known = tree.find(node, key)
            # An earlier pass left only keys and values, so a token whose output is wanted runs again.
            if known and (position < first_wanted or known in places):
                node = tree.share(known)
            else:
                node = tree.create(node, key)
                places[node] = len(self._tokens)
                self._tokens.append((token, position, edits))
            cached.path.append(node)
            cached.slots.append(node.slot)
            computed += node in places  # for this feed or another, so that equal prompts keep in step
            if computed == feed.chunk:
                break
        context.fed = len(cached.path)
        if count := len(self._tokens) - start:
            self._spans.append(Span(start, count, np.array(cached.slots)))
        self._feeds.append((feed, cached.path))
        self.queued_tokens = len(self._tokens)

    def run(self) -> Tensor | None:
        ids, positions, edits = zip(*self._tokens, strict=True)
        heads = [] if self._last_site else [self._places[path[-1]] for _, path in self._feeds]
        readings = [
            (reading, [self._places[path[at]] for at in reading.positions if at < len(path)])
            for feed, path in self._feeds
            for reading in feed.readings
        ]
        spans, device = self._spans, self._device
        self._begin()
        self._pool.reserve(self._tree.slots)
        if self.graphs and not readings and (logits := self.graphs.logits(ids, edits, spans)) is not None:
            return logits.index_select(0, upload(np.array(heads), device)).float()
        taps, output = _PassTaps(PassEdits(edits, device), heads, readings, self._last_site, device), None
        with attending(self._pool, lay_out(spans, device)), suppress(DeepEnough):
            input_ids, position_ids = (torch.tensor([row], device=device) for row in (ids, positions))
            output = self._network(taps, input_ids=input_ids, position_ids=position_ids, use_cache=False)
        return taps.deliver(output)

    def release(self, context: Context) -> None:
        self._tree.release(self._cached.pop(context).path)
        context.fed = 0


class _PassTaps(Taps):
    """Edits a pass, keeps the wanted activations, and shows the head only the tokens that need it."""

    def __init__(
        self,
        edits: PassEdits,
        heads: Sequence[int],
        readings: Sequence[tuple[Reading, Sequence[int]]],
        last_site: Site | None,
        device: torch.device,
    ) -> None:
        self._edits, self._readings, self._last_site = edits, readings, last_site
        self._wanted = {tap for reading, _ in readings for tap in reading.taps}
        self._sites = edits.sites | {site for site, _ in self._wanted} | {last_site}
        self.parts = any(site and site.point in ("attention", "mlp") for site in self._sites)
        self._kept: dict[Tap, Tensor] = {}
        self._read = np.unique(np.array([place for _, places in readings for place in places], np.int64))
        self._read_places = torch.from_numpy(self._read).to(device)
        distinct, copies = np.unique(np.array(heads, np.int64), return_inverse=True)
        self._heads, self._copies = torch.from_numpy(distinct).to(device), torch.from_numpy(copies).to(device)

    def at(self, site: Site, activations: Tensor) -> Tensor:
        if site not in self._sites:
            return activations
        self._keep((site, True), activations)
        activations = self._edits.apply(site, activations)
        self._keep((site, False), activations)
        if site == self._last_site:
            raise DeepEnough
        return activations

    def head(self, normalised: Tensor, run: Callable[[Tensor], Tensor]) -> Tensor:
        return run(normalised.index_select(1, self._heads))

    def deliver(self, output: Any) -> Tensor | None:
        """Fills in the readings and returns the logits."""
        if self._kept:
            kept = torch.stack(list(self._kept.values()), dim=1)
            # Many short readings leave the device together. Long ones are cut there, to be copied only once.
            if len(self._read) <= len(self._readings):
                kept = kept.cpu()
            column = {tap: index for index, tap in enumerate(self._kept)}
            for reading, places in self._readings:
                columns = [column[tap] for tap in reading.taps]
                rows = torch.from_numpy(np.searchsorted(self._read, places)).to(kept.device)
                reading.values = kept.index_select(0, rows)[:, columns].float().cpu().numpy()
        return None if output is None else output.logits[0].index_select(0, self._copies).float()

    def _keep(self, tap: Tap, activations: Tensor) -> None:
        if tap in self._wanted:
            self._kept[tap] = activations[0].index_select(0, self._read_places)
