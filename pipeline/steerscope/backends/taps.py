"""Runs a working copy of a network whose blocks and head report to the `Taps` of the current call.

Taps can do what hooks cannot: skip a block, or show the head only some tokens. No hook is registered, so none
can be left behind, and threads do not meet.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor

from steerscope.backends.networks import change_input, change_output, find_blocks, find_part, working_copy
from steerscope.core import EMBEDDING, Site


class Taps:
    """What a forward pass may read or replace. Activations are [1, tokens, hidden]."""

    parts = False
    """Whether `at` must see the attention and MLP outputs too."""

    def at(self, site: Site, activations: Tensor) -> Tensor:
        return activations

    def block(self, layer: int, run: Callable[[], Any]) -> Any:
        """A block's whole output. Giving one that is known already skips the block."""
        return run()

    def head(self, normalised: Tensor, run: Callable[[Tensor], Tensor]) -> Tensor:
        """The head's output, from the final norm's."""
        return run(normalised)


_taps: ContextVar[Taps] = ContextVar("taps")


class TappedNetwork:
    """The arguments are those of `working_copy`."""

    def __init__(self, network: Any, attention: str | None = None, hooks: bool = False) -> None:
        self._network = working_copy(network, attention, hooks)
        self._blocks = find_blocks(self._network)
        self._taps_parts = False
        for layer, block in enumerate(self._blocks):
            block.forward = partial(_tapped_block, Site(layer), block.forward)
        head = self._network.get_output_embeddings()
        head.forward = partial(_tapped_head, head.forward)

    @torch.inference_mode()
    def __call__(self, taps: Taps, **inputs: Any) -> Any:
        return self.differentiable(taps, **inputs)

    def differentiable(self, taps: Taps, **inputs: Any) -> Any:
        if taps.parts and not self._taps_parts:
            self._tap_parts()
        token = _taps.set(taps)
        try:
            return self._network(**inputs)
        finally:
            _taps.reset(token)

    def _tap_parts(self) -> None:
        """Only once a pass needs them, since they cost a little in every block."""
        self._taps_parts = True
        for layer, block in enumerate(self._blocks):
            for site in (Site(layer, "attention"), Site(layer, "mlp")):
                if (part := find_part(block, site.point)) is not None:
                    part.forward = partial(_tapped_part, site, part.forward)


def _tapped_block(site: Site, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    taps = _taps.get()
    if site.layer == 0:
        args, kwargs = change_input(args, kwargs, partial(taps.at, EMBEDDING))
    return change_output(taps.block(site.layer, partial(forward, *args, **kwargs)), partial(taps.at, site))


def _tapped_part(site: Site, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return change_output(forward(*args, **kwargs), partial(_taps.get().at, site))


def _tapped_head(forward: Callable[[Tensor], Tensor], normalised: Tensor) -> Tensor:
    return _taps.get().head(normalised, forward)
