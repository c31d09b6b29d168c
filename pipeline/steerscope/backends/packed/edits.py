"""Turns interventions into tensor operations on packed tokens, each token under its own row's edits."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from steerscope.core import Edit, Intervention, Scope
from steerscope.core.vectors import Floats, with_length


@dataclass(frozen=True, order=True)
class Place:
    layer: int
    turn: int
    """Edits at one layer apply in order."""
    projects: bool


class Edits:
    """The edits in force at a token. Tokens with the same `key` are steered alike."""

    def __init__(self, edits: Iterable[Edit] = ()) -> None:
        self.vectors: dict[Place, Floats] = {}
        """What is added, [1, hidden]; or a unit vector and the same times strength, [2, hidden]."""
        latest: dict[int, Place] = {}
        for edit in edits:
            previous = latest.get(edit.layer)
            projects = edit.kind == "project_out"
            vector = with_length(edit.vector, 1.0) if projects else edit.vector
            scaled = np.float32(edit.strength) * vector
            if previous and not (projects or previous.projects):
                self.vectors[previous] += scaled
                continue
            place = latest[edit.layer] = Place(edit.layer, previous.turn + 1 if previous else 0, projects)
            self.vectors[place] = np.stack([vector, scaled] if projects else [scaled])
        content = (repr(place).encode() + self.vectors[place].tobytes() for place in sorted(self.vectors))
        self.key = hashlib.sha256(b"".join(content)).digest()


_UNSTEERED = Edits()


class Schedule:
    """Which edits hold at each position. Strength zero is no edit at all, so it changes no bit."""

    def __init__(self, intervention: Intervention | None, prompt_length: int) -> None:
        edits = [edit for edit in intervention.edits if edit.strength] if intervention else []
        self._last_prompt_token = prompt_length - 1
        self._last = Edits(edits) if edits else _UNSTEERED

        def without(scope: Scope) -> Edits:
            kept = [edit for edit in edits if edit.scope != scope]
            return self._last if len(kept) == len(edits) else Edits(kept) if kept else _UNSTEERED

        self._earlier, self._later = without("generated_tokens"), without("prompt")

    def at(self, position: int) -> Edits:
        if position == self._last_prompt_token:
            return self._last
        return self._earlier if position < self._last_prompt_token else self._later


def tabulate(tokens: Sequence[Edits]) -> tuple[dict[Place, Floats], list[int]]:
    """For each place a table [distinct edits, 1 or 2, hidden], and each token's row in all of them."""
    distinct = {edits.key: edits for edits in tokens}
    tables: dict[Place, Floats] = {}
    for row, edits in enumerate(distinct.values()):
        for place, vectors in edits.vectors.items():
            if place not in tables:
                tables[place] = np.zeros((len(distinct), *vectors.shape), np.float32)
            tables[place][row] = vectors
    row_of = {key: row for row, key in enumerate(distinct)}
    return tables, [row_of[edits.key] for edits in tokens]


class Steering:
    """The edits of one forward pass, on the device."""

    def __init__(self, tables: dict[Place, Tensor], rows: Tensor) -> None:
        self._rows = rows
        self._tables: dict[int, list[tuple[bool, Tensor]]] = defaultdict(list)
        for place in sorted(tables):
            self._tables[place.layer].append((place.projects, tables[place]))

    @classmethod
    def of(cls, tokens: Sequence[Edits], device: torch.device) -> "Steering":
        tables, rows = tabulate(tokens)
        on_device = {place: torch.from_numpy(table).to(device) for place, table in tables.items()}
        return cls(on_device, torch.tensor(rows, device=device))

    def apply(self, layer: int, residual: Tensor) -> Tensor:
        for projects, table in self._tables.get(layer, ()):
            vectors = table.index_select(0, self._rows).to(residual.device)  # [tokens, 1 or 2, hidden]
            change = vectors[:, 0]
            if projects:
                change = -(residual * change).sum(-1, keepdim=True) * vectors[:, 1]
            residual = (residual + change).to(residual.dtype)
        return residual
