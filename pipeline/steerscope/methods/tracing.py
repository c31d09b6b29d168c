"""Activation patching over every layer and position.

Each cell of the map is an ordinary forward pass with one patch. The packed back end runs many in one batch,
and computes the tokens before a patch only once.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from steerscope import progress
from steerscope.core import Edit, Forward, Intervention, Point, Site
from steerscope.core.rows import overflowed
from steerscope.core.vectors import Floats
from steerscope.display import Plotted, as_dict, quoted
from steerscope.errors import SteerscopeError
from steerscope.methods.steps import Steps
from steerscope.methods.tokens import Token, token_id
from steerscope.model.arguments import check_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from steerscope.model.model import LanguageModel

MAX_CELLS = 1 << 16
TRACED_POINTS = ("residual", "attention", "mlp")


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Plotted):
    """What `Model.trace` found. A score is the answer's logit less the rival's, after the last token.

    With no rival, a score is the answer's log-probability.

    Attributes:
        effects: [layers, positions]: the corrupt prompt's score, with that activation from the clean prompt.
        clean: The clean prompt's score.
        corrupt: The corrupt prompt's score, with no patch.
        layers: The layer of each row.
        tokens: The corrupt prompt's tokens.
        clean_tokens: The clean prompt's tokens.
        answer: The answer's text.
        rival: The rival's text, if there is one.
        point: What was patched: "residual", "attention" or "mlp".
    """

    effects: Floats
    clean: float
    corrupt: float
    layers: list[int]
    tokens: list[str]
    clean_tokens: list[str]
    answer: str
    rival: str | None
    point: Point

    @property
    def recovered(self) -> Floats:
        """`effects`, where 0 is the corrupt score and 1 the clean one. NaN if those two are equal."""
        return (self.effects - self.corrupt) / ((self.clean - self.corrupt) or np.nan)

    def to_dict(self) -> dict[str, Any]:
        """The attributes, ready for JSON."""
        return as_dict(self)

    def to_pandas(self) -> "DataFrame":
        """A row for each layer and position, with its `effect` and the share `recovered`."""
        from steerscope.display.tables import trace_table

        return trace_table(self)

    def plot(self) -> "Figure":
        """A heat map of `effects`, with a row for each token."""
        from steerscope.display.trace_plot import plot_trace

        return plot_trace(self)

    def __repr__(self) -> str:
        return (
            f"Trace({quoted(self.answer)} at the {self.point}, {len(self.layers)} layers by "
            f"{len(self.tokens)} positions, corrupt {self.corrupt:.2f}, clean {self.clean:.2f})"
        )


def trace_in_steps(
    model: "LanguageModel",
    clean: Sequence[int],
    corrupt: Sequence[int],
    answer: Token,
    rival: Token | None = None,
    point: Point = "residual",
    layers: int | Iterable[int] | None = None,
    tokens_per_pass: int = 4096,
) -> Steps[Trace]:
    """`Model.trace` of two prompts' ids. A step ends once it has computed `tokens_per_pass` tokens."""
    sites = _list_sites(model, point, layers)
    first = _first_difference(model, clean, corrupt)
    targets = _targets(model, answer, rival)
    if len(sites) * len(corrupt) > MAX_CELLS:
        raise SteerscopeError(
            f"The map would have {len(sites) * len(corrupt):,} cells, and the limit is {MAX_CELLS:,}. "
            "Pass fewer layers, or shorter prompts."
        )

    def scores(runs: Sequence[tuple[Sequence[int], Intervention | None]]) -> Floats:
        requests = [Forward(*run, positions=[-1], tokens=targets, logprobs=rival is None) for run in runs]
        logits = np.empty((len(runs), len(targets)), np.float32)
        for index, output in model.forward(requests):
            logits[index] = output.logits[0]
        if not np.isfinite(logits).all():
            raise overflowed("The trace")
        return logits[:, 0] if rival is None else logits[:, 0] - logits[:, 1]

    def patch(row: int, position: int) -> Intervention:
        layer, vector = sites[row].layer, source.activations[position - first, row]
        edit = Edit(kind="patch", layer=layer, point=point, scope="all", positions=(position,), vector=vector)
        return Intervention(edits=(edit,))

    clean_score, corrupt_score = scores([(clean, None), (corrupt, None)]).tolist()
    [(_, source)] = model.forward([Forward(clean, sites=sites, positions=range(first, len(clean)))])
    yield 3 * len(clean)
    effects = np.full((len(sites), len(corrupt)), corrupt_score, np.float32)
    # Before the prompts differ, a patch changes nothing.
    cells = [(row, position) for position in range(first, len(corrupt)) for row in range(len(sites))]
    with progress.bar("Tracing", len(cells)) as advance:
        for batch, cost in _batches(cells, len(corrupt), tokens_per_pass):
            effects[*zip(*batch, strict=True)] = scores([(corrupt, patch(*cell)) for cell in batch])
            advance(len(batch))
            yield cost
    return Trace(
        effects,
        clean_score,
        corrupt_score,
        layers=[site.layer for site in sites],
        tokens=list(map(model.label, corrupt)),
        clean_tokens=list(map(model.label, clean)),
        answer=model.label(targets[0]),
        rival=None if rival is None else model.label(targets[1]),
        point=point,
    )


def trace_cost(clean: Sequence[int], corrupt: Sequence[int], layers: int, packs: bool) -> int:
    """In tokens: three unpatched passes, and then each cell from the prompts' first difference on.

    A cell reruns the rest of the prompt if the back end `packs`, and otherwise all of it.
    """
    shared = _shared_length(clean, corrupt)
    rest = len(clean) - shared if shared < len(corrupt) else 0
    return 3 * len(clean) + layers * (rest * (rest + 1) // 2 if packs else rest * len(clean))


def _shared_length(clean: Sequence[int], corrupt: Sequence[int]) -> int:
    pairs = enumerate(zip(clean, corrupt, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(clean), len(corrupt)))


def _batches(
    cells: Sequence[tuple[int, int]], length: int, limit: int
) -> Iterator[tuple[Sequence[tuple[int, int]], int]]:
    """Runs of cells, with what each costs. A cell costs the tokens from its position on."""
    start = cost = 0
    for end, (_, position) in enumerate(cells, 1):
        cost += length - position
        if cost >= limit or end == len(cells):
            yield cells[start:end], cost + cells[start][1]
            start, cost = end, 0


def _list_sites(model: "LanguageModel", point: Point, layers: int | Iterable[int] | None) -> list[Site]:
    if point not in TRACED_POINTS:
        raise SteerscopeError(f"A trace's point is one of {', '.join(TRACED_POINTS)}, not {point!r:.80}.")
    given = range(len(model.blocks)) if layers is None else layers
    listed = list(given) if isinstance(given, Iterable) else [given]
    for layer in listed:
        check_whole("A layer", layer)
    if not listed:
        raise SteerscopeError("The list of layers is empty.")
    model.identity.check_layers(listed)
    return [Site(int(layer), point) for layer in dict.fromkeys(listed)]


def _first_difference(model: "LanguageModel", clean: Sequence[int], corrupt: Sequence[int]) -> int:
    first = _shared_length(clean, corrupt)
    if len(clean) != len(corrupt):
        shown = [[model.label(token) for token in ids[first : first + 6]] for ids in (clean, corrupt)]
        raise SteerscopeError(
            f"The clean prompt has {len(clean)} tokens and the corrupt one has {len(corrupt)}, but patching "
            f"needs the same length. From position {first} they read {shown[0]} and {shown[1]}. Reword one."
        )
    if first == len(clean):
        raise SteerscopeError("The clean and corrupt prompts are the same, so patching would change nothing.")
    return first


def _targets(model: "LanguageModel", answer: Token, rival: Token | None) -> list[int]:
    targets = [token_id(model, answer, "The answer")]
    if rival is not None:
        targets.append(token_id(model, rival, "The rival"))
        if targets[0] == targets[1]:
            raise SteerscopeError("The answer and the rival are the same token.")
    return targets
