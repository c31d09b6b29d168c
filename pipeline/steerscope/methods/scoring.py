"""The log-probabilities of given replies, by teacher forcing."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError

if TYPE_CHECKING:
    from steerscope.model.model import Interventions, LanguageModel


def score(
    model: "LanguageModel",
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
        logits.log_softmax(-1).gather(1, targets[part, None])
        for part, logits in model.logit_slices(residuals)
    ]
    return np.split(
        torch.cat(logprobs)[:, 0].cpu().numpy(), np.cumsum([len(reply) for reply in replies])[:-1]
    )


def _check_id_lists(name: str, lists: Any, example: str) -> None:
    for ids in lists if isinstance(lists, Collection) and not isinstance(lists, str) else [lists]:
        if isinstance(ids, str) or not isinstance(ids, Collection):
            found = "text" if isinstance(ids, str) else f"{lists!r:.60}"
            raise SteerscopeError(f"score takes {name} as lists of token ids, not {found}. Pass {example}.")
