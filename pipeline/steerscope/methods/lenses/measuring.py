"""Measures lenses on held-out text."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from steerscope import progress
from steerscope.methods.lenses.quality import LensQuality
from steerscope.methods.lenses.translator import Translator
from steerscope.model.model import LanguageModel
from steerscope.quantise.corpus import Sample
from steerscope.quantise.passes import rough_products

GUESSES = 10
LOOKAHEAD = 16
COMMONEST = 20
SHORTEST_WORD = 4
_POSITIONS_AT_ONCE = 8


class HeldOut:
    """The residuals at `count` evenly spaced positions of some samples, and the tokens that follow each."""

    def __init__(self, model: LanguageModel, samples: Sequence[Sample], count: int) -> None:
        self._model = model
        places = [(n, at) for n, sample in enumerate(samples) for at in range(sample.start, len(sample.ids))]
        places = places[:: max(len(places) // count, 1)][:count]
        kept: dict[tuple[int, int], np.ndarray] = {}
        for n, residuals in model.stream_residuals([sample.ids for sample in samples]):
            kept |= {place: residuals[place[1]].copy() for place in places if place[0] == n}
        self._residuals = np.stack([kept[place] for place in places])
        self.coming = [set(samples[n].ids[at + 1 : at + 1 + LOOKAHEAD]) for n, at in places]

    def guesses(self, lens: Translator) -> np.ndarray:
        """[positions, L + 1, guesses], best first."""
        parts, top = [], min(GUESSES, self._model.token_count)
        for start in progress.track(range(0, len(self._residuals), _POSITIONS_AT_ONCE), "Scoring the lens"):
            translated = lens.translate(self._residuals[start : start + _POSITIONS_AT_ONCE])
            with rough_products():
                parts.append(lens.score(self._model.logits(translated)).topk(top).indices.cpu().numpy())
        return np.concatenate(parts)


@torch.no_grad()
def measure_lenses(
    model: LanguageModel, lenses: Mapping[str, Translator], samples: Sequence[Sample], positions: int = 400
) -> dict[str, LensQuality]:
    """Each of the `lenses`, by its name, at so many `positions` of the held-out `samples`."""
    text = HeldOut(model, samples, positions)
    guesses = {name: text.guesses(lens) for name, lens in lenses.items()}
    whole = _whole_words(model, np.unique([found[..., 0] for found in guesses.values()]).tolist())
    coming = [{token for token in tokens if _is_long_word(model.label(token))} for tokens in text.coming]
    elsewhere = coming[len(coming) // 2 :] + coming[: len(coming) // 2]
    return {
        name: LensQuality(
            agreement=(found[..., 0] == found[:, -1:, 0]).mean(0).tolist(),
            foresight=(_hits(found, coming) - _hits(found, elsewhere)).clip(0).tolist(),
            whole_words=np.isin(found[..., 0], whole).mean(0).tolist(),
            commonest=commonest_shares(found),
            probabilities=lenses[name].probabilities,
            positions=len(found),
        )
        for name, found in guesses.items()
    }


def commonest_shares(guesses: np.ndarray) -> list[float]:
    """For each level, the share of its top guesses that are among its commonest."""
    counts = (Counter(level.tolist()).most_common(COMMONEST) for level in guesses[..., 0].T)
    return [sum(count for _, count in level) / len(guesses) for level in counts]


def _hits(guesses: np.ndarray, wanted: list[set[int]]) -> np.ndarray:
    found = [np.isin(levels, list(tokens)).any(-1) for levels, tokens in zip(guesses, wanted, strict=True)]
    return np.mean(found, 0)


def _is_long_word(text: str) -> bool:
    return text.strip().isalpha() and len(text.strip()) >= SHORTEST_WORD


def _whole_words(model: LanguageModel, tokens: list[int]) -> list[int]:
    """Judged by the model, which needs no dictionary of its language."""
    starts = [t for t in tokens if (label := model.label(t)).startswith(" ") and label.strip().isalpha()]
    letters = torch.tensor([model.label(token)[:1].isalpha() for token in range(model.token_count)])
    opening, whole = model.encode("The word", raw=True), []
    for first in range(0, len(starts), 512):
        some = starts[first : first + 512]
        with rough_products():
            found = model.residuals([[*opening, token] for token in some], levels=[len(model.blocks)])
            probs = model.logits(np.stack([residuals[-1, 0] for residuals in found])).softmax(-1).cpu()
        whole += [token for token, more in zip(some, probs[:, letters].sum(-1), strict=True) if more < 0.5]
    return whole
