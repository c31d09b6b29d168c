"""Turns edits into tables, so that one tensor operation edits each packed token under its own row's edits."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from steerscope.core import Edit, Site
from steerscope.core.vectors import Floats

OperationKind = Literal["add", "term", "patch", "gate"]


class Operation(NamedTuple):
    """One step of the editing at a site. Each token has its own row of operands, or zeros, which do nothing.

    The operands are, for "add": write; for "term": write, read, offset, low, high; for "patch": vector,
    strength; and for "gate": vector, threshold, 1. Each `write` has the strength in it.
    """

    site: Site
    turn: int
    """Edits at one site apply in order."""
    kind: OperationKind
    gate: Site | None = None
    """What a gate reads. The operations that it governs follow it, and name the same site."""


def _operands(edit: Edit, strength: float) -> Iterator[tuple[OperationKind, Floats]]:
    def row(*parts: Floats | float) -> Floats:
        with np.errstate(over="ignore"):
            return np.hstack(parts).astype(np.float32)

    if edit.when:
        yield "gate", row(edit.when.vector, edit.when.threshold, 1)
    if edit.kind == "patch":
        yield "patch", row(edit.vector, strength)
    for write, read, offset, low, high in edit.terms:
        scaled = np.float32(strength) * write
        yield ("add", scaled) if read is None else ("term", row(scaled, read, offset, low, high))


class TokenEdits:
    """The edits in force at a token. Only tokens with the same `key` may share the prefix cache."""

    def __init__(self, edits: Iterable[tuple[Edit, float]] = ()) -> None:
        self.operands: dict[Operation, Floats] = {}
        latest: dict[Site, Operation] = {}
        for edit, strength in edits:
            site, gate = edit.site, edit.when.site if edit.when else None
            for kind, operands in _operands(edit, strength):
                previous = latest.get(site)
                if previous and kind == previous.kind == "add" and not (gate or previous.gate):
                    self.operands[previous] += operands
                else:
                    latest[site] = Operation(site, previous.turn + 1 if previous else 0, kind, gate)
                    self.operands[latest[site]] = operands
        self.only_adds = all(op.kind == "add" and op.site.point == "residual" for op in self.operands)
        content = (repr(op).encode() + self.operands[op].tobytes() for op in sorted(self.operands))
        self.key = hashlib.sha256(b"".join(content)).digest()


_UNEDITED = TokenEdits()


class Schedule:
    """Which of a row's edits hold at each position. Positions that are edited alike share one result."""

    def __init__(self, edits: Sequence[Edit], prompt_length: int) -> None:
        self._edits, self._prompt_length = edits, prompt_length
        self._scoped = [number for number, edit in enumerate(edits) if not edit.positions]
        self._listed: dict[int, dict[int, float]] = defaultdict(dict)  # position, edit's number, strength
        for number, edit in enumerate(edits):
            for position, strength in edit.listed_strengths(prompt_length).items():
                self._listed[position][number] = strength
        self._by_place: dict[int, TokenEdits] = {}
        self._by_strengths: dict[tuple[tuple[int, float], ...], TokenEdits] = {(): _UNEDITED}

    def at(self, position: int) -> TokenEdits:
        # Other than listed positions, there are only those before, at and after the last prompt token.
        last = self._prompt_length - 1
        place = position if position in self._listed else (position > last) - (position < last) - 2
        if place not in self._by_place:
            strengths = {n: self._edits[n].unlisted_strength(position, last + 1) for n in self._scoped}
            strengths |= self._listed.get(position, {})
            active = tuple(sorted(item for item in strengths.items() if item[1]))
            if active not in self._by_strengths:
                self._by_strengths[active] = TokenEdits((self._edits[n], strength) for n, strength in active)
            self._by_place[place] = self._by_strengths[active]
        return self._by_place[place]


def tabulate(tokens: Sequence[TokenEdits]) -> tuple[dict[Operation, Floats], list[int]]:
    """For each operation a table [distinct edits, operands], and each token's row in all of them."""
    distinct = {edits.key: edits for edits in tokens}
    tables: dict[Operation, Floats] = {}
    for row, edits in enumerate(distinct.values()):
        for operation, operands in edits.operands.items():
            if operation not in tables:
                tables[operation] = np.zeros((len(distinct), len(operands)), np.float32)
            tables[operation][row] = operands
    row_of = {key: row for row, key in enumerate(distinct)}
    return tables, [row_of[edits.key] for edits in tokens]


class PassEdits:
    """The edits of one forward pass, on the device."""

    def __init__(self, tokens: Sequence[TokenEdits], device: torch.device) -> None:
        tables, rows = tabulate(tokens)
        self._rows = torch.tensor(rows, device=device)
        self._tables: dict[Site, list[tuple[Operation, Tensor]]] = defaultdict(list)
        for operation in sorted(tables, key=lambda operation: operation.turn):
            self._tables[operation.site].append((operation, torch.from_numpy(tables[operation]).to(device)))
        self._gate_sites = {op.gate for op in tables if op.gate and op.gate != op.site}
        self._seen: dict[Site, Tensor] = {}
        self.sites = self._tables.keys() | self._gate_sites
        """Where `apply` must be called."""

    def apply(self, site: Site, h: Tensor) -> Tensor:
        """`h` is [1, tokens, hidden]. This is `plain.apply_edit`, for all rows' edits at once."""
        hidden, dtype = h.shape[-1], h.dtype
        passed: Tensor | float = 0.0  # for each token, 1 if its latest gate let it through
        for operation, table in self._tables.get(site, ()):
            operands = table.index_select(0, self._rows)
            if operation.kind == "add":
                h = h + (operands * passed if operation.gate else operands)
                continue
            vector, rest = operands[:, :hidden], operands[:, hidden:]
            if operation.kind == "gate":
                source = self._seen[operation.gate] if operation.gate and operation.gate != site else h
                above = (source * vector).sum(-1, keepdim=True) > rest[:, :1]
                passed = torch.where(rest[:, 1:] > 0, above.float(), passed)
            elif operation.kind == "patch":
                h = h.to(torch.promote_types(dtype, torch.float32))
                h = torch.lerp(h, vector.to(h), (rest * passed if operation.gate else rest).to(h))
            else:
                offset, low, high = rest[:, hidden:].split(1, dim=1)
                amount = ((h * rest[:, :hidden]).sum(-1, keepdim=True) + offset).clamp(low, high)
                h = h + (amount * passed if operation.gate else amount) * vector
        h = h.to(dtype)
        if site in self._gate_sites:
            self._seen[site] = h.clone()
        return h
