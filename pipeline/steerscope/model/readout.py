"""From residuals to the lens's top tokens, and to the log-probabilities of given replies, in slices."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steerscope.errors import SteerscopeError
from steerscope.model.rows import overflowed
from steerscope.steering.tuned_lens import TunedLens
from steerscope.steering.vectors import Floats

if TYPE_CHECKING:
    from steerscope.model.model import Interventions, Model

_MOST_LOGITS = 1 << 25


def top_tokens(
    model: "Model", residuals: Floats, tuned: TunedLens | None, top: int
) -> tuple[NDArray[np.int32], Floats]:
    if not 1 <= top <= model.token_count:
        raise SteerscopeError(f"top must be from 1 to {model.token_count}, not {top}.")
    temperatures = np.ones(residuals.shape[:-1], np.float32)
    if tuned:
        _check_tuned(model, tuned)
        residuals = tuned.translate(residuals)
        temperatures *= tuned.temperature
    ids, probs = np.empty((temperatures.size, top), np.int32), np.empty((temperatures.size, top), np.float32)
    for part, logits in _slices(model, residuals.reshape(-1, residuals.shape[-1])):
        best = (logits / logits.new_tensor(temperatures.reshape(-1, 1)[part])).softmax(-1).topk(top)
        ids[part], probs[part] = best.indices.cpu().numpy(), best.values.cpu().numpy()
    if not np.isfinite(probs).all():
        raise overflowed("The lens")
    return ids.reshape(*temperatures.shape, top), probs.reshape(*temperatures.shape, top)


def score(
    model: "Model",
    prompts: Sequence[Sequence[int]],
    replies: Sequence[Sequence[int]],
    intervention: "Interventions",
) -> list[Floats]:
    _check_id_lists("prompts", prompts, "[model.encode(prompt)]")
    _check_id_lists("replies", replies, "[model.tokenizer.encode(reply, add_special_tokens=False)]")
    if len(prompts) != len(replies):
        raise SteerscopeError(f"There are {len(prompts)} prompts but {len(replies)} replies.")
    if not all(map(len, prompts)):
        raise SteerscopeError("A prompt is empty, so nothing predicts the first token of its reply.")
    if not any(map(len, replies)):
        return [np.empty(0, np.float32) for _ in replies]
    model.check_ids((token for reply in replies for token in reply), "A reply")
    texts = [[*prompt, *reply[:-1]] for prompt, reply in zip(prompts, replies, strict=True)]
    lengths = [len(prompt) for prompt in prompts]
    found = dict(
        model.replay(
            texts,
            [len(model.blocks)],
            intervention,
            lengths,
            [n - 1 for n in lengths],
            description="Scoring",
        )
    )
    residuals = np.concatenate([found.pop(index)[: len(reply), 0] for index, reply in enumerate(replies)])
    targets = torch.tensor([token for reply in replies for token in reply], device=model.device)
    logprobs = [
        logits.log_softmax(-1).gather(1, targets[part, None]) for part, logits in _slices(model, residuals)
    ]
    return np.split(
        torch.cat(logprobs)[:, 0].cpu().numpy(), np.cumsum([len(reply) for reply in replies])[:-1]
    )


def _check_id_lists(name: str, lists: Any, example: str) -> None:
    for ids in lists if isinstance(lists, Collection) and not isinstance(lists, str) else [lists]:
        if isinstance(ids, str) or not isinstance(ids, Collection):
            found = "text" if isinstance(ids, str) else f"{lists!r:.60}"
            raise SteerscopeError(f"score takes {name} as lists of token ids, not {found}. Pass {example}.")


def _slices(model: "Model", residuals: Floats) -> Iterator[tuple[slice, Tensor]]:
    size = _MOST_LOGITS // model.token_count * (1 if model.device.type == "cpu" else 8)
    for start in range(0, len(residuals), size):
        part = slice(start, start + size)
        yield part, model.logits(residuals[part])


def _check_tuned(model: "Model", tuned: TunedLens) -> None:
    identity = model.identity
    fits = tuned.bias.shape == (identity.layers + 1, identity.hidden_size)
    if not fits or (tuned.model and tuned.model.fingerprint != identity.fingerprint):
        raise SteerscopeError(
            f"The tuned lens is for {tuned.model or 'another model'}, not for {identity}. Fit it again."
        )
