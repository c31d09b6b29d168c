"""The log-probabilities of given replies, by teacher forcing."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from steerscope.core import Forward
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.model.arguments import one_for_each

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
    model.check_ids((token for reply in replies for token in reply), "A reply")
    texts = zip(prompts, replies, one_for_each(intervention, len(prompts)), strict=True)
    requests = {
        index: Forward(
            [*prompt, *reply[:-1]],
            steer,
            positions=range(len(prompt) - 1, len(prompt) - 1 + len(reply)),
            tokens=np.array(reply)[:, None],
            logprobs=True,
            prompt_length=len(prompt),
        )
        for index, (prompt, reply, steer) in enumerate(texts)
        if len(reply)
    }
    scores, indices = [np.empty(0, np.float32) for _ in replies], list(requests)
    for number, output in model.forward(requests.values(), "Scoring"):
        scores[indices[number]] = output.logits[:, 0]
    return scores


def _check_id_lists(name: str, lists: Any, example: str) -> None:
    for ids in lists if isinstance(lists, Collection) and not isinstance(lists, str) else [lists]:
        if isinstance(ids, str) or not isinstance(ids, Collection):
            found = "text" if isinstance(ids, str) else f"{lists!r:.60}"
            raise SteerscopeError(f"score takes {name} as lists of token ids, not {found}. Pass {example}.")
