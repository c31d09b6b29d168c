"""Attention for tokens of many sequences packed into one row, over one pool of keys and values.

transformers calls `_attend` in place of its own attention. Nothing is padded outside it, and nothing is
copied when a sequence joins or leaves.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

PACKED_ATTENTION = "steerscope_packed"

_MOST_QUERIES = 256  # in one span, which keeps a long prompt's masks small
_KEY_ALIGNMENT = 16
_CPU_GATHER, _GPU_GATHER = 1 << 11, 1 << 17  # keys gathered at once; on a CPU they should stay in its cache
_MOST_SCORES = 1 << 23
# Not cuDNN's, which plans anew for every shape, and so for nearly every step.
_CUDA_KERNELS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]


class UnpackableError(Exception):
    """The architecture's attention needs something that this one does not do."""


@dataclass(slots=True)
class Span:
    """The newest tokens of one sequence."""

    start: int
    """Where they begin in the packed row."""
    count: int
    slots: NDArray[np.int64]
    """The pool slots of the sequence so far, ending with these tokens."""


@dataclass(frozen=True)
class Group:
    """Spans of a like size, padded to one shape by repeating their own tokens."""

    queries: Tensor  # [spans, queries], places in the packed row
    positions: Tensor  # [spans, queries]
    keys: Tensor  # [spans, keys], pool slots


@dataclass(frozen=True)
class Layout:
    slots: Tensor  # [tokens], where this pass writes
    groups: list[Group]
    order: Tensor  # [tokens], each token's place among the groups' padded queries


class Pool:
    """For each layer, keys and values side by side: [slots, kv_heads, key + value]."""

    def __init__(self) -> None:
        self.size = 0
        self.layers: list[Tensor] = []

    def reserve(self, slots: int) -> None:
        if slots <= self.size:
            return
        self.size = max(slots, 2 * self.size)
        for index, old in enumerate(self.layers):
            self.layers[index] = old.new_empty((self.size, *old.shape[1:]))
            self.layers[index][: len(old)] = old

    def write(self, index: int, slots: Tensor, entries: Tensor) -> Tensor:
        if index == len(self.layers):
            self.layers.append(entries.new_empty((self.size, *entries.shape[1:])))
        return self.layers[index].index_copy_(0, slots, entries)


def lay_out(spans: Sequence[Span], device: torch.device) -> Layout:
    slots = np.concatenate([span.slots[-span.count :] for span in spans])
    order = np.empty_like(slots)
    groups, placed = [], 0
    for members in _group(spans, _CPU_GATHER if device.type == "cpu" else _GPU_GATHER):
        starts, counts, lengths = np.array([(s.start, s.count, len(s.slots)) for s in members]).T[:, :, None]
        steps = np.arange(counts.max())
        offsets = np.minimum(steps, counts - 1)
        real = steps < counts
        order[(starts + offsets)[real]] = placed + np.flatnonzero(real)
        placed += real.size
        keys = key_table(
            [span.slots for span in members], -(-lengths.max() // _KEY_ALIGNMENT) * _KEY_ALIGNMENT
        )
        arrays = (starts + offsets, lengths - counts + offsets, keys)
        groups.append(Group(*(torch.from_numpy(array).to(device) for array in arrays)))
    return Layout(torch.from_numpy(slots).to(device), groups, torch.from_numpy(order).to(device))


def key_table(sequences: Sequence[NDArray[np.int64]], width: int) -> NDArray[np.int64]:
    # A mask does not hide a NaN, so padding must never point at another sequence or at an unwritten slot.
    table = np.empty((len(sequences), width), np.int64)
    for row, slots in zip(table, sequences, strict=True):
        row[: len(slots)], row[len(slots) :] = slots, slots[0]
    return table


def _group(spans: Sequence[Span], most_keys: int) -> Iterator[list[Span]]:
    pieces = [piece for span in spans for piece in _split(span)]
    members: list[Span] = []
    longest = 0
    for span in sorted(pieces, key=lambda span: (span.count, len(span.slots))):
        longest = max(longest, len(span.slots))
        keys = (len(members) + 1) * longest
        if members and (
            keys > most_keys or keys * span.count > _MOST_SCORES or span.count > 4 * members[0].count
        ):
            yield members
            members, longest = [], len(span.slots)
        members.append(span)
    yield members


def _split(span: Span) -> Iterator[Span]:
    past = len(span.slots) - span.count
    for done in range(0, span.count, _MOST_QUERIES):
        count = min(_MOST_QUERIES, span.count - done)
        yield Span(span.start + done, count, span.slots[: past + done + count])


class _Attention:
    """The state of one forward pass."""

    def __init__(self, pool: Pool, layout: Layout) -> None:
        self._pool = pool
        self._layout = layout
        self._calls = 0
        self._masks: dict[int | None, list[Tensor]] = {}

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        """From [1, heads, tokens, size] to [1, tokens, heads, size]."""
        entries = torch.cat([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=-1)
        pool = self._pool.write(self._calls, self._layout.slots, entries)
        self._calls += 1
        if window not in self._masks:
            self._masks[window] = [_mask(group, window, query.dtype) for group in self._layout.groups]
        queries = query[0].transpose(0, 1)
        outputs = [
            _attend_group(group, mask, queries, pool, scale)
            for group, mask in zip(self._layout.groups, self._masks[window], strict=True)
        ]
        padded = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return padded.index_select(0, self._layout.order)[None]


def _mask(group: Group, window: int | None, dtype: torch.dtype) -> Tensor:
    distance = group.positions[:, None, :, None] - torch.arange(group.keys.shape[1], device=group.keys.device)
    hidden = distance < 0 if window is None else (distance < 0) | (distance >= window)
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)


def _attend_group(group: Group, mask: Tensor, queries: Tensor, pool: Tensor, scale: float | None) -> Tensor:
    (spans, count), (_, heads, size), kv_heads = group.queries.shape, queries.shape, pool.shape[1]
    query = queries.index_select(0, group.queries.view(-1))
    entries = pool.index_select(0, group.keys.view(-1)).view(spans, -1, *pool.shape[1:]).transpose(1, 2)
    if count == 1:  # heads that share keys pose as several queries, so the keys are read once
        query = query.view(spans, kv_heads, -1, size)
    else:
        # A mask does not hide a NaN, so a token that overflows would spoil the earlier ones, which other
        # sequences share. It is blanked here, and passed on below to the tokens that do see it.
        overflowed = ~entries.sum((1, 3), dtype=torch.float32).isfinite()  # [spans, keys]
        spoilt = overflowed.cumsum(1).gather(1, group.positions) > 0
        query = query.view(spans, count, heads, size).transpose(1, 2)
        entries = entries.nan_to_num_(0, 0, 0).repeat_interleave(heads // kv_heads, dim=1)
    output = scaled_dot_product_attention(query, entries[..., :size], entries[..., size:], mask, scale=scale)
    if count > 1:
        output = output.transpose(1, 2).masked_fill(spoilt[:, :, None, None], torch.nan)
    return output.reshape(spans * count, heads, -1)


_current: ContextVar[_Attention] = ContextVar("attention")


@contextmanager
def attending(pool: Pool, layout: Layout) -> Iterator[None]:
    token = _current.set(_Attention(pool, layout))
    try:
        with sdpa_kernel(_CUDA_KERNELS) if layout.slots.is_cuda else nullcontext():
            yield
    finally:
        _current.reset(token)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any = None, **options: Any
) -> tuple[Tensor, None]:
    extras = (attention_mask, *(options.get(name) for name in ("softcap", "s_aux", "position_bias")))
    if any(extra is not None for extra in extras):
        raise UnpackableError
    if "sliding_window" not in options and _has_window(getattr(module, "config", None)):
        raise UnpackableError  # its window is only in transformers' mask
    return _current.get()(query, key, value, options.get("scaling"), options.get("sliding_window")), None


def _has_window(config: Any) -> bool:
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"]
    return bool(getattr(config, "sliding_window", None)) and "sliding_attention" in kinds


AttentionInterface.register(PACKED_ATTENTION, _attend)
