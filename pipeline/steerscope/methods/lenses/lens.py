"""Every level's guess at the next token, as plain data."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from rich.text import Text

from steerscope.core.vectors import Floats
from steerscope.display import Plotted, as_dict, ladder, quoted
from steerscope.errors import SteerscopeError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_BY_POSITION = ("ids", "probs", "scores", "tokens", "tracked_probs", "tracked_scores", "tracked_ranks")
_SCORES_NOTE = (
    "Numbers without % are scores, not probabilities: how far a token stands above its usual level."
)
_TITLES = {"logit": "raw", "jacobian": "Jacobian"}


@dataclass(frozen=True, eq=False, repr=False)
class Lens(Plotted):
    """What `Model.lens` found.

    Level 0 is the embedding, level k + 1 is layer k, and the last level is the model's real output. The
    shapes are for one position. With `position="all"` or a list, each gains a first axis of positions.

    Attributes:
        ids: The top tokens, [L + 1, top], the highest score first.
        probs: The softmax of their scores over the vocabulary, [L + 1, top]. See `probabilities`.
        scores: What they are ranked by, [L + 1, top]: logits, or under the Jacobian lens about z-scores.
        tokens: Their texts, as nested lists.
        tracked: The texts of the tracked tokens.
        tracked_ids: Their ids.
        tracked_probs: As `probs`, [L + 1, tracked].
        tracked_scores: As `scores`, [L + 1, tracked].
        tracked_ranks: Their ranks in the whole vocabulary, [L + 1, tracked]. The top token has rank 1.
        prompt_ids: The whole prompt.
        prompt_tokens: Its tokens' texts.
        position: The position that was read, or the list of them.
        name: The lens that was used: "logit", "tuned" or "jacobian".
        probabilities: Whether `probs` are probabilities at every level. Under the Jacobian lens they are only
            at the last, so read `scores`.
        rough: Whether the lens was fitted on little text, as the Jacobian lens is on a CPU.
    """

    ids: NDArray[np.int32]
    probs: Floats
    scores: Floats
    tokens: list[Any]
    tracked: list[str]
    tracked_ids: list[int]
    tracked_probs: Floats
    tracked_scores: Floats
    tracked_ranks: NDArray[np.int32]
    prompt_ids: list[int]
    prompt_tokens: list[str]
    position: int | list[int]
    name: str
    probabilities: bool
    rough: bool

    @property
    def tuned(self) -> bool:
        """Whether the tuned lens was used."""
        return self.name == "tuned"

    @property
    def title(self) -> str:
        """The lens's name in captions."""
        return f"{_TITLES.get(self.name, self.name)} lens{', rough fit' * self.rough}"

    @property
    def decision_layer(self) -> Any:
        """The shallowest layer whose top token is the final one; -1 is the embedding. One a position."""
        return (self._agrees.argmax(-1) - 1).tolist()

    @property
    def settled_layer(self) -> Any:
        """The layer from which the top token stays the final one; -1 is the embedding. One a position."""
        return np.where(self._agrees, -1, np.arange(self._agrees.shape[-1])).max(-1).tolist()

    @property
    def summary(self) -> str:
        """The next token and the layer from which it leads, in a line for each position."""
        if isinstance(self.position, list):
            return "\n".join(
                f"{position:>4}  {quoted(self.prompt_tokens[position]):<16} {self.at(position)._outcome}"
                for position in self.position
            )
        return self._outcome + ("" if self.probabilities else f"\n{_SCORES_NOTE}")

    def at(self, position: int) -> Self:
        """The lens at one `position` of the prompt. A negative one counts from the end."""
        read = self.position if isinstance(self.position, list) else [self.position]
        wanted = position + len(self.prompt_ids) if position in range(-len(self.prompt_ids), 0) else position
        if wanted not in read:
            raise SteerscopeError(f'Position {position} was not read. Pass position="all" to model.lens.')
        if not isinstance(self.position, list):
            return self
        index = read.index(wanted)
        return replace(
            self, position=read[index], **{name: getattr(self, name)[index] for name in _BY_POSITION}
        )

    def to_dict(self) -> dict[str, Any]:
        """The attributes, with `tuned` and the decision and settled layers, ready for JSON."""
        return as_dict(self, "tuned", "decision_layer", "settled_layer")

    def to_pandas(self) -> "DataFrame":
        """A row for each top or tracked token, at each position and layer. Layer -1 is the embedding.

        `probability` is NaN where the lens gives only a `score`.
        """
        from steerscope.display.tables import lens_table

        return lens_table(self)

    def plot(self, token: str | int | None = None) -> "Figure":
        """A grid with each layer's guesses, over the last 32 positions.

        Args:
            token: A tracked token, whose rank then fills the cells. The plot of a single position always has
                the ranks of all tracked tokens.
        """
        from steerscope.display.lens_plot import plot_lens

        return plot_lens(self, token)

    def __repr__(self) -> str:
        return self.summary if isinstance(self.position, list) else ladder.as_text(self)

    def __rich__(self) -> Any:
        return Text(self.summary) if isinstance(self.position, list) else ladder.as_rich(self)

    def _repr_html_(self) -> str | None:
        return None if isinstance(self.position, list) else ladder.as_html(self)

    def _repr_png_(self) -> Any:
        return super()._repr_png_() if isinstance(self.position, list) else None

    @property
    def _outcome(self) -> str:
        settled = _name(self.settled_layer)
        if self.probabilities:
            course = f": first on top at {_name(self.decision_layer)}, settled from {settled}"
        else:  # Scores do not predict the next token, so only a run up to the end says anything of it.
            course = f": on top from {settled}" if self._agrees[-2] else ""
        return f"Next token {quoted(self.tokens[-1][0])} ({self.probs[-1, 0]:.0%}){course} ({self.title})."

    @property
    def _agrees(self) -> NDArray[np.bool_]:
        return self.ids[..., 0] == self.ids[..., -1:, 0]


def _name(layer: int) -> str:
    return f"layer {layer}" if layer >= 0 else "the embedding"
