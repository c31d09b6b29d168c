"""Trains a vector for each side of a behaviour, for a few steps, while holding the model close to itself.

    loss = - logp(wanted)
           - contrast * log sigmoid(2 (logp(wanted) - logp(other)))
           + retention * max(0, unsteered logp(wanted token) - logp(wanted token))
           + facts * the same, over answers to questions of fact
           + hold * KL(unsteered || steered)
           - unlikelihood * log(1 - p(repeated token))

Each term is a mean over a reply's tokens. The KL is over the model's own replies to neutral prompts.
Teacher forcing never meets a loop, so halfway through, the steered model writes replies of its own, and the
last term (Welleck and others, 2019) acts on those that repeat themselves most.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import kl_div, logsigmoid

from steerscope import progress
from steerscope.backends.teacher_forcing import Exchange, ForcedBatch
from steerscope.core import Direction, Intervention
from steerscope.core.rows import Row
from steerscope.core.vectors import Floats, length, with_length
from steerscope.errors import SteerscopeError
from steerscope.methods.facts import facts_after_openings
from steerscope.methods.means import NEUTRAL_PROMPT, OPENING_TOKENS, Recipe, check_openings_differ
from steerscope.methods.pairs import Pair
from steerscope.methods.repetition import repeated_phrases

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel

BATCH_PAIRS = 8
EPOCHS = 8
FEWEST_STEPS, MOST_STEPS = 36, 80
# Both are fractions of the residual's length: where training starts, and how far its first step goes.
START, RATE = 0.3, 0.07
OPENING_DECAY = 0.6
ROLLOUT_PROMPTS = 64
ROLLOUT_BATCHES = 4
# Loops start a little past the trained strength, so the rollouts are pushed there.
ROLLOUT_STRENGTH = 1.1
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
        self._model, self._means, self._examples = model, means, pairs
        [self._layer] = means.layers
        order = np.random.default_rng(0).permutation(len(pairs))[: MOST_STEPS * BATCH_PAIRS]
        exchanges = [_exchange(model, pairs[index]) for index in order]
        prompts = [*dict.fromkeys(filter(None, (pairs[index].prompt for index in order)))]
        self._rollout_prompts = (prompts if len(prompts) >= len(HELD_PROMPTS) else [*prompts, *HELD_PROMPTS])[
            :ROLLOUT_PROMPTS
        ]
        self._nothing = torch.zeros(means.hidden_size, device=model.device)
        with torch.no_grad():
            batches = model.forced_batches(self._layer, exchanges, -(-len(exchanges) // BATCH_PAIRS))
            self._pairs = [(batch, batch.target_logprobs(self._nothing)) for batch in batches]

    def train(self, sign: int, recipe: Recipe) -> tuple[Direction, float]:
        """One side's direction, as long as the residual, and the signed strength at which it was trained."""
        norm = self._means.norms[self._layer]
        steps = recipe.steps or min(max(EPOCHS * len(self._pairs), FEWEST_STEPS), MOST_STEPS)
        start = sign * START * with_length(self._means.vectors[self._layer], 1.0)
        with torch.inference_mode(False), torch.enable_grad():
            push = torch.tensor(start, device=self._model.device, requires_grad=True)
            adam = torch.optim.Adam([push], RATE / len(start) ** 0.5)
            schedule = torch.optim.lr_scheduler.LinearLR(adam, 1.0, 0.1, steps)
            facts = self._facts(sign) if recipe.facts else []
            rollouts: list[tuple[ForcedBatch, Tensor]] = []

            def losses(step: int) -> Iterator[Tensor]:
                """One at a time, so that only one pass's activations are held."""
                yield _pair_loss(*_in_turn(self._pairs, step), norm * push, sign, recipe)
                if facts:
                    batch, unsteered = _in_turn(facts, step)
                    yield recipe.facts * _lost(batch, unsteered, batch.target_logprobs(norm * push)).mean()
                if recipe.hold:
                    yield recipe.hold * _divergence(*_in_turn(self._held, step), norm * push)
                if rollouts:
                    yield recipe.unlikelihood * _unlikelihood(*_in_turn(rollouts, step), norm * push)

            for step in progress.track(range(steps), "Training"):
                if recipe.unlikelihood and step == steps // 2:
                    rollouts += self._repetitive_rollouts(norm * _finite(push))
                adam.zero_grad()
                for loss in losses(step):
                    loss.backward(inputs=[push])
                adam.step()
                schedule.step()
        trained = _finite(push)
        direction = replace(
            self._means,
            vectors={self._layer: with_length(sign * trained, norm)},
            provenance=self._means.provenance | {"method": "trained"},
            raw_vectors={},
        )
        return direction, round(sign * length(trained), 2)

    @torch.no_grad()
    def _facts(self, sign: int) -> list[tuple[ForcedBatch, Tensor]]:
        """Plain answers that open as this side's replies do, with each token's unsteered log-probability."""
        model, replies = (
            self._model,
            [pair.positive if sign > 0 else pair.negative for pair in self._examples],
        )
        exchanges = [
            Exchange(model.encode(question), [model.vocabulary.tokenize(answer)])
            for question, answer in facts_after_openings(replies)
        ]
        batches = model.forced_batches(self._layer, exchanges, -(-len(exchanges) // BATCH_PAIRS))
        return [(batch, batch.target_logprobs(self._nothing)) for batch in batches]

    @cached_property
    def _held(self) -> list[tuple[ForcedBatch, Tensor]]:
        """The model's own replies, with its distribution at each of their tokens."""
        exchanges = _own_exchanges(self._model, HELD_PROMPTS, HELD_TOKENS)
        with torch.no_grad():
            batches = self._model.forced_batches(self._layer, exchanges, HELD_BATCHES)
            return [(batch, batch.logprobs(self._nothing)) for batch in batches]

    def _repetitive_rollouts(self, vector: Floats) -> list[tuple[ForcedBatch, Tensor]]:
        """The quarter of the steered replies that repeat the most, with a flag on each repeated token."""
        steering = Direction({self._layer: vector}).steer(ROLLOUT_STRENGTH)
        exchanges = _own_exchanges(self._model, self._rollout_prompts, OPENING_TOKENS, steering)
        exchanges.sort(key=lambda exchange: -sum(repeated_phrases(exchange.replies[0])))
        worst = exchanges[: len(exchanges) // 4]
        batches = self._model.forced_batches(self._layer, worst, ROLLOUT_BATCHES)
        return [(batch, batch.by_token(repeated_phrases)) for batch in batches]


def _in_turn(batches: Sequence[tuple[ForcedBatch, Tensor]], step: int) -> tuple[ForcedBatch, Tensor]:
    return batches[step % len(batches)]


def _finite(push: Tensor) -> Floats:
    if not push.isfinite().all():
        raise SteerscopeError("The model's activations overflowed in training. Load it in float32.")
    return push.detach().cpu().numpy()


def _exchange(model: "LanguageModel", pair: Pair) -> Exchange:
    turn = model.vocabulary.end_of_turn
    end = sorted(model.end_ids)[:1] if turn is None else [turn]
    replies = [[*model.vocabulary.tokenize(reply), *end] for reply in (pair.positive, pair.negative)]
    return Exchange(model.encode(pair.prompt or NEUTRAL_PROMPT), [ids[:OPENING_TOKENS] for ids in replies])


def _own_exchanges(
    model: "LanguageModel", requests: Sequence[str], max_tokens: int, steering: Intervention | None = None
) -> list[Exchange]:
    prompts = [model.encode(request) for request in requests]
    replies = model.complete([Row(ids, steering, max_tokens) for ids in prompts])
    for reply in replies:
        reply.steps[-1].check_finite()
    return [Exchange(ids, [reply.ids]) for ids, reply in zip(prompts, replies, strict=True)]


def _pair_loss(batch: ForcedBatch, unsteered: Tensor, vector: Tensor, sign: int, recipe: Recipe) -> Tensor:
    logprobs = batch.target_logprobs(vector)
    weights = torch.where(batch.ends, recipe.ending, 1 + recipe.opening * OPENING_DECAY**batch.positions)
    means = batch.reply_means(logprobs * weights) / batch.reply_means(weights)
    wanted, other = means.view(-1, 2).unbind(1)[::sign]
    lost, _ = _lost(batch, unsteered, logprobs).view(-1, 2).unbind(1)[::sign]
    return (recipe.retention * lost - wanted - recipe.contrast * logsigmoid(2 * (wanted - other))).mean()


def _lost(batch: ForcedBatch, unsteered: Tensor, logprobs: Tensor) -> Tensor:
    """For each reply, the mean fall in log-probability, with no credit for tokens that gain."""
    return batch.reply_means((unsteered - logprobs).relu())


def _unlikelihood(batch: ForcedBatch, repeated: Tensor, vector: Tensor) -> Tensor:
    probabilities = batch.target_logprobs(vector).exp().clamp(max=0.999)
    return batch.reply_means(-torch.log1p(-probabilities) * repeated).mean()


def _divergence(batch: ForcedBatch, unsteered: Tensor, vector: Tensor) -> Tensor:
    """The first token is left free: a small model often refuses there, and a slider should not learn that."""
    by_token = kl_div(batch.logprobs(vector), unsteered, reduction="none", log_target=True).sum(-1)
    return batch.reply_means(by_token * (batch.positions > 0)).mean()
