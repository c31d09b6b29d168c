"""From a prompt to its residuals, and from those to each level's top tokens and tracked tokens."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steerscope.core import Forward, Intervention, Site
from steerscope.core.edits import list_positions
from steerscope.core.rows import overflowed
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.methods.lenses.lens import Lens
from steerscope.methods.lenses.translator import Translator
from steerscope.methods.steps import Steps
from steerscope.methods.tokens import Token, token_id
from steerscope.model.arguments import check_whole
from steerscope.model.model import LanguageModel

MAX_POSITIONS = 2048
MAX_TRACKED = 256
MAX_GUESSES = 5_000_000
"""Over all positions and levels. One position may list the whole vocabulary."""
_RESIDUALS_AT_ONCE = 256

Positions = int | Literal["all"] | Iterable[int]


class Guesses(NamedTuple):
    """What `Model.readout` found. The fields are those of `Lens`, each [..., L + 1, top or tracked]."""

    ids: NDArray[np.int32]
    probs: Floats
    scores: Floats
    tracked_probs: Floats
    tracked_scores: Floats
    tracked_ranks: NDArray[np.int32]


def lens_in_steps(
    model: LanguageModel,
    ids: Sequence[int],
    translator: Translator,
    intervention: Intervention | None = None,
    position: Positions = -1,
    track: Token | Iterable[Token] | None = None,
    top: int = 10,
) -> Steps[Lens]:
    """`Model.lens` of a prompt's ids."""
    positions = positions_to_read(position, len(ids))
    tracked = list(dict.fromkeys(tracked_ids(model, track)))
    _check_size(model, len(positions), top, len(tracked))
    levels = [Site.of_level(level) for level in range(len(model.blocks) + 1)]
    # A user's hook may sit on the final norm or the head, so the last level is then the pass's own output.
    tokens = range(model.token_count) if model.backend.hooked else None
    [(_, output)] = model.forward([Forward(ids, intervention, levels, positions, tokens)])
    yield len(ids)
    found = yield from guesses_in_steps(model, output.activations, translator, top, tracked, output.logits)
    labels = {token: model.label(token) for token in np.unique(found.ids).tolist()}
    lens = Lens(
        **found._asdict(),
        tokens=[[[labels[token] for token in level] for level in levels] for levels in found.ids.tolist()],
        tracked=[model.label(token) for token in tracked],
        tracked_ids=tracked,
        prompt_ids=list(ids),
        prompt_tokens=[model.label(token) for token in ids],
        position=positions,
        name=translator.name,
        probabilities=translator.probabilities,
        rough=translator.rough,
    )
    return lens if isinstance(position, Iterable) else lens.at(positions[0])


def guesses_in_steps(
    model: LanguageModel,
    residuals: Floats,
    translator: Translator,
    top: int,
    tracked: Sequence[int] = (),
    final_logits: Floats | None = None,
) -> Steps[Guesses]:
    """Of [..., L + 1, hidden] residuals, a few positions at a time, so that memory stays flat."""
    _check_size(model, 1, top, len(tracked))
    levels, hidden = len(model.blocks) + 1, model.network.config.get_text_config().hidden_size
    if residuals.shape[-2:] != (levels, hidden) or not residuals.size:
        raise SteerscopeError(
            f"The lens reads residuals [..., {levels}, {hidden}], not {list(residuals.shape)}."
        )
    by_position = residuals.reshape(-1, levels, hidden)
    count, parts = max(_RESIDUALS_AT_ONCE // levels, 1), []
    for start in range(0, len(by_position), count):
        translated = translator.translate(by_position[start : start + count])
        logits = model.logits(translated.reshape(-1, hidden)).unflatten(0, translated.shape[:2])
        if final_logits is not None and final_logits.size:
            logits = logits.clone()
            logits[:, -1] = torch.from_numpy(final_logits[start : start + count])
        parts.append([part.cpu().numpy() for part in _guess(translator.score(logits), top, tracked)])
        yield len(translated)
    columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    found = Guesses(*(column.reshape(*residuals.shape[:-1], column.shape[-1]) for column in columns))
    if not np.isfinite(found.probs).all():
        raise overflowed("The lens")
    return found


def tracked_ids(model: LanguageModel, track: Token | Iterable[Token] | None) -> list[int]:
    track = () if track is None else track
    listed = track if isinstance(track, Iterable) and not isinstance(track, str) else [track]
    return [token_id(model, token, "A tracked token") for token in listed]


def _guess(scores: Tensor, top: int, tracked: Sequence[int]) -> tuple[Tensor, ...]:
    """The fields of `Guesses`. Order is by score, since unlikely tokens' probabilities may round to zero."""
    probs, (best, ids), columns = scores.softmax(-1), scores.topk(top), list(tracked)
    ranks = torch.ones((*scores.shape[:-1], len(tracked)), dtype=torch.int32, device=scores.device)
    for column, token in enumerate(tracked):
        ranks[..., column] += (scores > scores[..., token, None]).sum(-1, dtype=torch.int32)
    return ids.int(), probs.gather(-1, ids), best, probs[..., columns], scores[..., columns], ranks


def positions_to_read(position: Positions, length: int) -> list[int]:
    """Each position once, counted from the start."""
    if isinstance(position, str) and position == "all":
        return list(range(length))
    try:
        listed = list_positions(position)
    except SteerscopeError:  # which names the arguments of an edit
        raise SteerscopeError(
            f'position must be a whole number, a list of them or "all", not {position!r:.80}.'
        ) from None
    for index in listed:
        if not -length <= index < length:
            raise SteerscopeError(f"There is no position {index} in a prompt of {length} tokens.")
    return list(dict.fromkeys(index % length for index in listed))


def _check_size(model: LanguageModel, positions: int, top: int, tracked: int) -> None:
    check_whole("top", top)
    if not 1 <= top <= model.token_count:
        raise SteerscopeError(f"top must be from 1 to {model.token_count}, not {top}.")
    if tracked > MAX_TRACKED:
        raise SteerscopeError(f"There are {tracked} tokens to track, and the limit is {MAX_TRACKED}.")
    if positions > MAX_POSITIONS:
        raise SteerscopeError(
            f"There are {positions:,} positions, and the lens takes {MAX_POSITIONS:,}. Pass some, as a range."
        )
    if positions > 1 and (guesses := positions * (len(model.blocks) + 1) * (top + tracked)) > MAX_GUESSES:
        raise SteerscopeError(
            f"That would list {guesses:,} tokens, and the limit is {MAX_GUESSES:,}. "
            "Lower top, or pass fewer positions."
        )
