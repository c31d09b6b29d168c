"""The plain back end: forward hooks on transformers' own model, one sequence at a time.

`apply_edit` and `run_hooked` are the whole meaning of an edit and of a reading. Every faster path is held to
them. The network is called as `generate` calls it, so the user's own hooks see what they would see there.
"""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import Cache

from steerscope.backends.local import LocalBackend
from steerscope.backends.networks import (
    change_input,
    change_output,
    find_blocks,
    find_part,
    input_device,
    working_copy,
)
from steerscope.backends.runner import Context, DeepEnough, Feed, Reading, Runner, Tap
from steerscope.core import EMBEDDING, Edit, Forward, Output, Site


def apply_edit(edit: Edit, h: Tensor, strengths: Sequence[float], seen: Mapping[Tap, Tensor]) -> Tensor:
    """`h` is [1, tokens, hidden], with one strength for each token. `seen` holds the earlier sites."""
    x = h.to(torch.promote_types(h.dtype, torch.float32))
    strength = x.new_tensor(strengths)[:, None]
    if gate := edit.when:
        source = x if gate.site == edit.site else seen[gate.site, False].to(x)
        strength = strength * ((source * x.new_tensor(gate.vector)).sum(-1, keepdim=True) > gate.threshold)
    if edit.kind == "patch":
        x = torch.lerp(x, x.new_tensor(edit.vector), strength)
    for term in edit.terms:
        amount = strength
        if term.read is not None:
            projection = (x * x.new_tensor(term.read)).sum(-1, keepdim=True)
            amount = strength * (projection + term.offset).clamp(term.low, term.high)
        x = x + amount * x.new_tensor(term.write)
    return x.to(h.dtype)


@torch.inference_mode(False)  # or what the user's hooks keep could never be trained on
@torch.no_grad()
def run_hooked(
    network: Any,
    context: Context,
    positions: range,
    readings: Sequence[Reading],
    last_site: Site | None = None,
    **inputs: Any,
) -> Any:
    """Runs the tokens at `positions` under the context's edits, and returns transformers' output."""
    wanted = {tap for reading in readings for tap in reading.taps}
    wanted |= {(edit.when.site, False) for edit in context.edits if edit.when}
    seen: dict[Tap, Tensor] = {}

    def at(site: Site, h: Tensor) -> Tensor:
        if (site, True) in wanted:
            seen[site, True] = h.clone()
        for edit in context.edits:
            if edit.site == site and any(strengths := edit.strengths(positions, context.prompt_length)):
                h = apply_edit(edit, h, strengths, seen)
        if (site, False) in wanted:
            seen[site, False] = h.clone()
        if site == last_site:
            raise DeepEnough
        return h

    if network.training:  # dropout must be off, and the caller's mode must not change
        network = working_copy(network, hooks=True)
    output, blocks = None, find_blocks(network)
    with ExitStack() as hooks, suppress(DeepEnough):
        for site in {site for site, _ in wanted} | {edit.site for edit in context.edits}:
            hooks.enter_context(_hook(blocks, site, partial(at, site)))
        ids = torch.tensor([context.ids[positions.start : positions.stop]], device=input_device(network))
        output = network(input_ids=ids, **inputs)
    for reading in readings:
        rows = [position - positions.start for position in reading.positions if position in positions]
        if reading.taps:
            reading.values = np.stack([seen[tap][0, rows].float().cpu().numpy() for tap in reading.taps], 1)
        else:
            reading.values = np.empty(
                (len(rows), 0, network.config.get_text_config().hidden_size), np.float32
            )
    return output


def _hook(blocks: nn.ModuleList, site: Site, change: Callable[[Tensor], Tensor]) -> RemovableHandle:
    """It runs after the user's own hooks, and leaves other threads' passes alone."""
    thread = threading.get_ident()

    def before(_module: nn.Module, args: Any, kwargs: Any = None) -> Any:
        return change_input(args, kwargs, change) if threading.get_ident() == thread else None

    def after(_module: nn.Module, _args: Any, output: Any) -> Any:
        return change_output(output, change) if threading.get_ident() == thread else None

    if site == EMBEDDING:
        return blocks[0].register_forward_pre_hook(before, with_kwargs=True)
    part = find_part(blocks[site.layer], site.point)
    assert part is not None
    return part.register_forward_hook(after)


def _last_logits_only(network: Any) -> dict[str, int]:
    return {"logits_to_keep": 1} if "logits_to_keep" in inspect.signature(network.forward).parameters else {}


class PlainRunner(Runner):
    """Each sequence in turn, on transformers' own KV cache."""

    cached_tokens = 0

    def __init__(self, network: Any, last_site: Site | None = None) -> None:
        self._network, self._last_site = network, last_site
        self._inputs = _last_logits_only(network) | {"use_cache": True}
        self._feeds: list[tuple[Feed, int]] = []
        self.caches: dict[Context, dict[str, Cache]] = {}

    def queue(self, feed: Feed) -> None:
        count = min(feed.context.unfed, feed.chunk or feed.context.unfed)
        self._feeds.append((feed, feed.context.fed))
        feed.context.fed += count
        self.queued_tokens += count
        self.cached_tokens += count

    def run(self) -> Tensor | None:
        feeds, self._feeds, self.queued_tokens = self._feeds, [], 0
        logits = []
        for feed, cached in feeds:
            context, caches = feed.context, self.caches.get(feed.context, {})
            positions, inputs = range(cached if caches else 0, context.fed), self._inputs | caches
            output = run_hooked(self._network, context, positions, feed.readings, self._last_site, **inputs)
            if output is not None:
                # A cache goes back in under the name that it came out with, which differs between models.
                self.caches[context] = {
                    name: part for name, part in output.items() if isinstance(part, Cache)
                }
                logits.append(output.logits[0, -1].to(input_device(self._network), torch.float32))
        return torch.stack(logits) if logits else None

    def release(self, context: Context) -> None:
        self.cached_tokens -= context.fed
        self.caches.pop(context, None)
        context.fed = 0


class PlainBackend(LocalBackend):
    """For any decoder that transformers can run."""

    name = "plain"

    @property
    def packs(self) -> bool:
        """Whether rows can share a pass."""
        return False

    def runner(self, hooked: bool) -> Runner:
        return PlainRunner(self.network)

    def forward(self, requests: Sequence[Forward], token_count: int) -> Iterator[tuple[int, Output]]:
        for index, request in enumerate(requests):
            context, reading, tokens = Context.of(request), Reading.of(request), request.token_table
            inputs = {"use_cache": False} | ({} if tokens.size else _last_logits_only(self.network))
            output = run_hooked(self.network, context, range(len(context.ids)), [reading], None, **inputs)
            chosen = np.empty(tokens.shape, np.float32)
            if tokens.size:
                logits = output.logits[0, list(reading.positions), :token_count].float()
                logits = logits.log_softmax(-1) if request.logprobs else logits
                chosen = np.take_along_axis(logits.cpu().numpy(), tokens, 1)
            yield index, Output(reading.values, chosen)
