"""Chooses each row's next token. A row's randomness comes from its own seed, on the host, on any device."""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from steerscope.backends.loop_guard import LoopGuard
from steerscope.backends.uploads import upload
from steerscope.core.rows import Row

_GROUP = 256


class Sampler:
    """One row's settings, randomness and history."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.random = np.random.default_rng(None if row.seed is None else int(row.seed) % 2**64)
        self.repeated: set[int] = set()
        self.offsets = dict(row.logit_bias)
        self.banned: set[int] = set()
        self._seen: set[int] = set()
        self._guard = LoopGuard() if row.guards_loops else None

    def record(self, token: int) -> None:
        row = self.row
        if self._guard:
            self._guard.record(token)
            self.banned = self._guard.banned
        if row.repetition_penalty not in (None, 1):
            self.repeated.add(token)
        if penalty := row.frequency_penalty + (0 if token in self._seen else row.presence_penalty):
            self.offsets[token] = self.offsets.get(token, 0) - penalty
        self._seen.add(token)


def choose(logits: Tensor, samplers: Sequence[Sampler]) -> Tensor:
    """From [rows, tokens] to [rows], reading nothing back from the device."""
    scores = _penalise(logits, samplers)
    chosen = scores.argmax(-1)
    if sampled := [index for index, sampler in enumerate(samplers) if sampler.row.temperature > 0]:
        rows = upload(np.array(sampled), logits.device)
        chosen[rows] = _sample(scores[rows], [samplers[index] for index in sampled])
    return chosen


def _penalise(logits: Tensor, samplers: Sequence[Sampler]) -> Tensor:
    """transformers' repetition penalty over generated tokens, then OpenAI's penalties and bias, then bans."""
    if any(sampler.repeated for sampler in samplers):
        places = _places([sampler.repeated for sampler in samplers], logits.device)
        penalties = _floats([sampler.row.repetition_penalty or 1 for sampler in samplers], logits)[places[0]]
        repeated = logits[places]
        logits = logits.index_put(
            places, torch.where(repeated < 0, repeated * penalties, repeated / penalties)
        )
    if offsets := [offset for sampler in samplers for offset in sampler.offsets.values()]:
        places = _places([sampler.offsets for sampler in samplers], logits.device)
        logits = logits.index_put(places, logits[places] + _floats(offsets, logits))
    if any(sampler.banned for sampler in samplers):
        places = _places([sampler.banned for sampler in samplers], logits.device)
        logits = logits.index_put(places, _floats(-np.inf, logits))
    return logits


def _floats(values: ArrayLike, beside: Tensor) -> Tensor:
    return upload(np.array(values, np.float32), beside.device)


def _places(tokens: Sequence[Collection[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    rows = np.repeat(np.arange(len(tokens)), [len(ids) for ids in tokens])
    places = upload(np.stack([rows, np.fromiter(chain(*tokens), np.int64)]), device)
    return places[0], places[1]


def _sample(scores: Tensor, samplers: Sequence[Sampler]) -> Tensor:
    """The Gumbel-max trick twice: for a group of tokens, then within it.

    That is exact and needs few random numbers. Rounding, which depends on the batch, changes its result only
    in a near tie, whereas it would shift every boundary of a cumulative sum.
    """
    temperatures = _floats([[max(sampler.row.temperature, 1e-6)] for sampler in samplers], scores)
    scores = (scores - scores.amax(-1, keepdim=True)) / temperatures
    if any(sampler.row.top_p < 1 for sampler in samplers):
        scores = _nucleus(scores, _floats([[sampler.row.top_p] for sampler in samplers], scores))
    padded = torch.nn.functional.pad(scores, (0, -scores.shape[1] % _GROUP), value=-torch.inf)
    groups = padded.view(len(samplers), -1, _GROUP)
    noise = _floats([sampler.random.gumbel(size=groups.shape[1] + _GROUP) for sampler in samplers], scores)
    group = (groups.logsumexp(-1) + noise[:, _GROUP:]).argmax(-1)
    members = groups[torch.arange(len(samplers), device=scores.device), group]
    return group * _GROUP + (members + noise[:, :_GROUP]).argmax(-1)


def _nucleus(scores: Tensor, top_p: Tensor) -> Tensor:
    ranked = scores.sort(descending=True).values
    last_kept = (ranked.softmax(-1).cumsum(-1) < top_p).sum(-1, keepdim=True).clamp(max=scores.shape[1] - 1)
    return scores.masked_fill((scores < ranked.gather(1, last_kept)) & (top_p < 1), -torch.inf)
