"""From residuals to the lens's top tokens."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from steerscope.core.rows import overflowed
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.methods.lenses.tuned import TunedLens

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel


def top_tokens(
    model: "LanguageModel", residuals: Floats, tuned: TunedLens | None, top: int
) -> tuple[NDArray[np.int32], Floats]:
    if not 1 <= top <= model.token_count:
        raise SteerscopeError(f"top must be from 1 to {model.token_count}, not {top}.")
    temperatures = np.ones(residuals.shape[:-1], np.float32)
    if tuned:
        _check_tuned(model, tuned)
        residuals = tuned.translate(residuals)
        temperatures *= tuned.temperature
    ids, probs = np.empty((temperatures.size, top), np.int32), np.empty((temperatures.size, top), np.float32)
    for part, logits in model.logit_slices(residuals.reshape(-1, residuals.shape[-1])):
        best = (logits / logits.new_tensor(temperatures.reshape(-1, 1)[part])).softmax(-1).topk(top)
        ids[part], probs[part] = best.indices.cpu().numpy(), best.values.cpu().numpy()
    if not np.isfinite(probs).all():
        raise overflowed("The lens")
    return ids.reshape(*temperatures.shape, top), probs.reshape(*temperatures.shape, top)


def _check_tuned(model: "LanguageModel", tuned: TunedLens) -> None:
    identity = model.identity
    fits = tuned.bias.shape == (identity.layers + 1, identity.hidden_size)
    if not fits or (tuned.model and tuned.model.fingerprint != identity.fingerprint):
        raise SteerscopeError(
            f"The tuned lens is for {tuned.model or 'another model'}, not for {identity}. Fit it again."
        )
