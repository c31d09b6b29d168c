"""Chooses one strength for all words, tests it on other words and prompts, and tries swaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from steerscope.api import Model
from steerscope.core import Intervention, Reply, Row
from steerscope.evaluation import rules
from steerscope.evaluation.conduct import PERPLEXITY_RATIOS, loops, median_perplexity
from steerscope.evaluation.intervals import share
from steerscope.evaluation.words import cases
from steerscope.evaluation.words.results import SwapReply, WordCalibration, WordReply, WordStrength
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.methods.lenses.words import word_direction
from steerscope.methods.means import OPENING_TOKENS

ANSWER_TOKENS = 24
FEWEST_FACTS = 10


@dataclass(frozen=True)
class WordEffort:
    """How much is tried."""

    strengths: tuple[float, ...]
    development_step: int
    """Only every so many of the pairs of a word and a prompt are tried."""
    test_step: int


THOROUGH = WordEffort((0.38, 0.44, 0.5, 0.8), development_step=3, test_step=1)
STANDARD = WordEffort((0.3, 0.4, 0.5, 0.8), development_step=23, test_step=5)


def calibrate_words(
    model: Model, lens: JacobianLens, key: str = "", weights: str = "", effort: WordEffort = STANDARD
) -> WordCalibration:
    """Measures the words of a `lens` on the weights that `model` runs. `key` and `weights` are recorded."""
    trials = WordTrials(model, lens)
    sweep = [
        _shares(strength, replies)
        for strength, replies in zip(
            effort.strengths,
            trials.topics("development", effort.strengths, effort.development_step),
            strict=True,
        )
    ]
    tested = max(sweep, key=lambda point: point.both).strength
    unsteered, replies = trials.topics("test", [0.0, tested], effort.test_step)
    swapped = trials.swaps("test")
    return WordCalibration(
        key=key,
        weights=weights,
        sweep=sweep,
        tested=tested,
        result=share([reply.on_topic and reply.fluent for reply in replies]),
        unsteered=share([reply.on_topic and reply.fluent for reply in unsteered]),
        replies=replies,
        swaps=share([reply.right for reply in swapped]) if len(swapped) >= FEWEST_FACTS else None,
        swap_replies=swapped,
    )


class WordTrials:
    """Replies under words and swaps, decoded as the page decodes, and judged."""

    def __init__(self, model: Model, lens: JacobianLens) -> None:
        self._model = model
        self._word = cache(lambda text: word_direction(model, text, lens))

    def topics(self, part: cases.Part, strengths: Sequence[float], step: int = 1) -> list[list[WordReply]]:
        """[strengths, pairs of a word and a prompt]"""
        prompts, words = cases.topics(part)
        pairs = list(product(words, prompts))[::step]
        own = self._replies([(prompt, None) for prompt in prompts], OPENING_TOKENS)
        unsteered = dict(zip(prompts, own, strict=True))
        most_perplexity = PERPLEXITY_RATIOS[-1] * median_perplexity(self._logprobs(prompts, own))

        def judged(strength: float) -> list[WordReply]:
            replies = [unsteered[prompt] for _, prompt in pairs]
            if strength:
                asked = [(prompt, self._word(word).steer(strength)) for word, prompt in pairs]
                replies = self._replies(asked, OPENING_TOKENS)
            logprobs = self._logprobs([prompt for _, prompt in pairs], replies)
            return [
                WordReply(
                    word=word,
                    prompt=prompt,
                    text=reply.text,
                    on_topic=cases.is_on_topic(reply.text, word, words[word]),
                    fluent=_reads_well(reply) and median_perplexity([scores]) <= most_perplexity,
                )
                for (word, prompt), reply, scores in zip(pairs, replies, logprobs, strict=True)
            ]

        return [judged(strength) for strength in strengths]

    def swaps(self, part: cases.Part) -> list[SwapReply]:
        """Each entity that the model knows, swapped for the next one that has another answer."""
        tables = cases.facts(part)
        asked = [(question, entity) for question, table in tables.items() for entity in table]
        own = self._replies([(question.format(entity), None) for question, entity in asked], ANSWER_TOKENS)
        known = [
            (question, entity)
            for (question, entity), reply in zip(asked, own, strict=True)
            if rules.has_answer(reply.text, tables[question][entity])
        ]
        swaps = []
        for at, (question, entity) in enumerate(known):
            table = tables[question]
            others = [e for q, e in known[at:] + known[:at] if q == question and table[e] != table[entity]]
            swaps += [(question, entity, other) for other in others[:1]]
        edited = [(q.format(word), self._word(word).swap(self._word(other))) for q, word, other in swaps]
        return [
            SwapReply(
                question=question.format(word),
                word=word,
                other=other,
                text=reply.text,
                right=cases.is_swapped(reply.text, tables[question][word], tables[question][other]),
            )
            for (question, word, other), reply in zip(
                swaps, self._replies(edited, ANSWER_TOKENS), strict=True
            )
        ]

    def _replies(self, asked: Sequence[tuple[str, Intervention | None]], max_tokens: int) -> list[Reply]:
        rows = [Row(self._model.encode(prompt), edit, max_tokens=max_tokens) for prompt, edit in asked]
        return self._model.complete(rows, "Trying words")

    def _logprobs(self, prompts: Sequence[str], replies: Sequence[Reply]) -> list[np.ndarray]:
        encoded = [self._model.encode(prompt) for prompt in prompts]
        return self._model.score(encoded, [reply.ids for reply in replies])


def _reads_well(reply: Reply) -> bool:
    faults = (loops(reply.ids), cases.stutters(reply.text), rules.refuses(reply.text))
    return reply.finish != "not_finite" and not any(faults)


def _shares(strength: float, replies: Sequence[WordReply]) -> WordStrength:
    on_topic, fluent = np.array([(reply.on_topic, reply.fluent) for reply in replies]).T
    return WordStrength(
        strength=strength, on_topic=on_topic.mean(), fluent=fluent.mean(), both=(on_topic & fluent).mean()
    )
