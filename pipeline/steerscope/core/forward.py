"""A request for one forward pass over a given text, and its result."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from steerscope.core.edits import list_positions
from steerscope.core.intervention import Intervention
from steerscope.core.sites import Site
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError


@dataclass(frozen=True, eq=False)
class Forward:
    """One text to run, and what to keep from the pass.

    Args:
        ids: The text's tokens.
        intervention: The edits to make.
        sites: Whose activations to return.
        positions: Where to take activations and logits; negative ones count from the end. By default, all.
        tokens: Whose logits to return: [k] ids, or [positions, k] for other ids at each position.
        logprobs: Returns those tokens' log-probabilities in place of logits. It costs the whole vocabulary.
        prompt_length: How many of the tokens are the prompt, for the edits' positions. By default, all.
        before_edits: Reads each site before the edits there, not after them.

    Example:
        >>> request = Forward(ids, patch, positions=[-1], tokens=[paris, rome])
        >>> [(index, output)] = model.forward([request])
    """

    ids: Sequence[int]
    intervention: Intervention | None = None
    sites: Sequence[Site] = ()
    positions: Sequence[int] | None = None
    tokens: ArrayLike | None = None
    logprobs: bool = False
    prompt_length: int | None = None
    before_edits: bool = False

    def check(self) -> None:
        """Refuses a request that asks for nothing, or whose parts do not fit together."""
        if not self.sites and self.tokens is None:
            raise SteerscopeError("This forward pass asks for nothing. Give sites, tokens or both.")
        length = len(self.ids)
        if self.positions is not None:
            if not isinstance(self.positions, Collection):
                raise SteerscopeError(
                    f"positions must be a list of token indices, not {self.positions!r:.80}."
                )
            if outside := [at for at in list_positions(self.positions) if not -length <= at < length]:
                raise SteerscopeError(f"There is no position {outside[0]} in a text of {length} tokens.")
        if self.tokens is not None:
            shape = np.array(self.tokens, object).shape
            if not (shape and shape[-1] and shape[:-1] in ((), (len(self.read_positions),))):
                raise SteerscopeError(f"tokens must be [k] or [positions, k], not of shape {list(shape)}.")

    @property
    def read_positions(self) -> Sequence[int]:
        """`positions`, counted from the start."""
        return (
            range(len(self.ids)) if self.positions is None else [at % len(self.ids) for at in self.positions]
        )

    @property
    def token_table(self) -> np.ndarray:
        """`tokens` as [positions, k]."""
        tokens = np.asarray(() if self.tokens is None else self.tokens, np.int64)
        return np.broadcast_to(tokens, (len(self.read_positions), tokens.shape[-1]))


@dataclass(frozen=True, eq=False)
class Output:
    """What a `Forward` asked for: `activations` at its sites, and `logits` of its tokens."""

    activations: Floats
    """[positions, sites, hidden]"""
    logits: Floats
    """[positions, k], or log-probabilities if those were asked for."""
