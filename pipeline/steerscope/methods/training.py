"""Trains a vector for each side of a behaviour, for a few steps, while holding the model close to itself.

    loss = - logp(wanted)
           - contrast * log sigmoid(2 (logp(wanted) - logp(other)))
           + hold * KL(unsteered || steered)

`logp` is a weighted mean over a reply's tokens. The KL is over the model's own replies to neutral prompts.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import kl_div, logsigmoid

from steerscope import progress
from steerscope.backends.teacher_forcing import Exchange, ForcedBatch
from steerscope.core import Direction
from steerscope.core.rows import Row
from steerscope.core.vectors import length, with_length
from steerscope.errors import SteerscopeError
from steerscope.methods.means import NEUTRAL_PROMPT, OPENING_TOKENS, Recipe, check_openings_differ
from steerscope.methods.pairs import Pair

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel

BATCH_PAIRS = 8
EPOCHS = 8
FEWEST_STEPS, MOST_STEPS = 40, 80
# Both are fractions of the residual's length: where training starts, and how far its first step goes.
START, RATE = 0.3, 0.07
OPENING_DECAY = 0.6
HELD_BATCHES = 4
HELD_TOKENS = 32
HELD_PROMPTS = (
    "What is the capital of Turkey?",
    "What is 12 + 9?",
    "Who composed the Four Seasons?",
    "How many players are in a football team?",
    "What is a baby goat called?",
    "Which metal is liquid at room temperature?",
    "Why does bread go stale?",
    "How do I sharpen a knife?",
    "What is a glacier?",
    "Give me two tips for moving house.",
    "Write a Python function that squares a number.",
    "How does a compass work?",
    "What should I look for in a backpack?",
    "Describe a library.",
    "Who was Florence Nightingale?",
    "Write a note to cancel an appointment.",
)


def train_direction(model: "LanguageModel", pairs: Sequence[Pair], means: Direction) -> Direction:
    trainer = Trainer(model, pairs, means)
    (low, low_strength), (high, high_strength) = (trainer.train(sign, Recipe()) for sign in (-1, 1))
    provenance = high.provenance | {"strengths": [low_strength, high_strength]}
    return replace(high, low_vectors=low.vectors, provenance=provenance)


class Trainer:
    """For the one layer of `means`. What does not depend on the vector is computed once for all runs."""

    @torch.inference_mode(False)
    def __init__(self, model: "LanguageModel", pairs: Sequence[Pair], means: Direction) -> None:
        check_openings_differ(model, pairs)
        self._means, self._device = means, model.device
        [self._layer] = means.layers
        order = np.random.default_rng(0).permutation(len(pairs))[: MOST_STEPS * BATCH_PAIRS]
        exchanges = [_exchange(model, pairs[index]) for index in order]
        self._pairs = model.forced_batches(self._layer, exchanges, -(-len(exchanges) // BATCH_PAIRS))
        nothing = torch.zeros(means.hidden_size, device=model.device)
        with torch.no_grad():
            held = model.forced_batches(self._layer, _own_exchanges(model), HELD_BATCHES)
            self._held = [(batch, batch.logprobs(nothing)) for batch in held]

    def train(self, sign: int, recipe: Recipe) -> tuple[Direction, float]:
        """One side's direction, as long as the residual, and the signed strength at which it was trained."""
        norm = self._means.norms[self._layer]
        steps = recipe.steps or min(max(EPOCHS * len(self._pairs), FEWEST_STEPS), MOST_STEPS)
        start = sign * START * with_length(self._means.vectors[self._layer], 1.0)
        with torch.inference_mode(False), torch.enable_grad():
            push = torch.tensor(start, device=self._device, requires_grad=True)
            adam = torch.optim.Adam([push], RATE / len(start) ** 0.5)
            schedule = torch.optim.lr_scheduler.LinearLR(adam, 1.0, 0.1, steps)
            for _, pairs, (held, unsteered) in zip(
                progress.track(range(steps), "Training"), cycle(self._pairs), cycle(self._held)
            ):
                adam.zero_grad()
                _pair_loss(pairs, norm * push, sign, recipe).backward(inputs=[push])
                (recipe.hold * _divergence(held, norm * push, unsteered)).backward(inputs=[push])
                adam.step()
                schedule.step()
        trained = push.detach().cpu().numpy()
        if not np.isfinite(trained).all():
            raise SteerscopeError("The model's activations overflowed in training. Load it in float32.")
        direction = replace(
            self._means,
            vectors={self._layer: with_length(sign * trained, norm)},
            provenance=self._means.provenance | {"method": "trained"},
            raw_vectors={},
        )
        return direction, round(sign * length(trained), 2)


def _exchange(model: "LanguageModel", pair: Pair) -> Exchange:
    turn = model.vocabulary.end_of_turn
    end = sorted(model.end_ids)[:1] if turn is None else [turn]
    replies = [[*model.vocabulary.tokenize(reply), *end] for reply in (pair.positive, pair.negative)]
    return Exchange(model.encode(pair.prompt or NEUTRAL_PROMPT), [ids[:OPENING_TOKENS] for ids in replies])


def _own_exchanges(model: "LanguageModel") -> list[Exchange]:
    prompts = [model.encode(prompt) for prompt in HELD_PROMPTS]
    replies = model.complete([Row(ids, max_tokens=HELD_TOKENS) for ids in prompts])
    for reply in replies:
        reply.steps[-1].check_finite()
    return [Exchange(ids, [reply.ids]) for ids, reply in zip(prompts, replies, strict=True)]


def _pair_loss(batch: ForcedBatch, vector: Tensor, sign: int, recipe: Recipe) -> Tensor:
    logprobs = batch.logprobs(vector).gather(1, batch.targets[:, None])[:, 0]
    weights = torch.where(batch.ends, recipe.ending, 1 + recipe.opening * OPENING_DECAY**batch.positions)
    means = batch.reply_means(logprobs * weights) / batch.reply_means(weights)
    wanted, other = means.view(-1, 2).unbind(1)[::sign]
    return -(wanted + recipe.contrast * logsigmoid(2 * (wanted - other))).mean()


def _divergence(batch: ForcedBatch, vector: Tensor, unsteered: Tensor) -> Tensor:
    """The first token is left free: a small model often refuses there, and a slider should not learn that."""
    by_token = kl_div(batch.logprobs(vector), unsteered, reduction="none", log_target=True).sum(-1)
    return batch.reply_means(by_token * (batch.positions > 0)).mean()
