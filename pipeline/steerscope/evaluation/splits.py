"""Divides prompts and pairs, so that what chooses a setting never also tests it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from steerscope.errors import SteerscopeError
from steerscope.evaluation.subject import MIN_PROMPTS, Subject, general
from steerscope.steering import Pair

T = TypeVar("T")
Part = Literal["development", "test"]
MAX_HELD_OUT = 96


@dataclass(frozen=True)
class Split(Generic[T]):
    development: Sequence[T]
    test: Sequence[T]

    def __getitem__(self, part: Part) -> Sequence[T]:
        return self.development if part == "development" else self.test

    def first(self, development: int, test: int) -> "Split[T]":
        return Split(self.development[:development], self.test[:test])


@dataclass(frozen=True)
class HeldOut:
    """A pair to judge by, and the pairs that the direction under judgement must not be fitted to."""

    pair: Pair
    unseen: frozenset[int]


def split_prompts(subject: Subject) -> Split[str]:
    """The prompts that replies are generated for. None of them is a pair's."""
    fitted = {_plain(pair.prompt) for pair in subject.pairs if pair.prompt}
    if subject.behaviour and not subject.prompts:
        return Split(subject.behaviour.development, subject.behaviour.test)
    distinct = {_plain(prompt): prompt for prompt in subject.prompts or general().prompts}
    fresh = [distinct[text] for text in _shuffled(distinct.keys() - fitted)]
    if len(fresh) < MIN_PROMPTS:
        raise SteerscopeError(
            f"The slider {subject.name} needs at least {MIN_PROMPTS} prompts that its pairs do not use, "
            f"and has {len(fresh)}. Give it more `prompts`."
        )
    development = round(0.4 * len(fresh))
    return Split(fresh[:development], fresh[development:])


def split_pairs(pairs: Sequence[Pair]) -> Split[HeldOut]:
    """Cross-validation: a pair is judged with a direction fitted without it, or any pair with its prompt.

    A direction that is judged on the development half has not seen the test half either.
    """
    # With hardly any different prompts, the prompt is only a frame, and the replies are what varies.
    by_prompt = len({_plain(pair.prompt) for pair in pairs if pair.prompt}) >= MIN_PROMPTS
    members: dict[str, list[int]] = defaultdict(list)
    for index, pair in enumerate(pairs):
        members[_plain(pair.prompt if by_prompt and pair.prompt else pair.positive)].append(index)
    groups = [frozenset(members[name]) for name in _shuffled(members)]
    if len(groups) < MIN_PROMPTS:
        return Split([], [])
    # The fit keeps the rest of a large set.
    development, test = groups[:MAX_HELD_OUT:2], groups[1:MAX_HELD_OUT:2]
    in_test = frozenset().union(*test)
    return Split(
        [HeldOut(pairs[min(group)], group | in_test) for group in development],
        [HeldOut(pairs[min(group)], group) for group in test],
    )


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _shuffled(texts: Iterable[str]) -> list[str]:
    """In an order that depends on neither the file's order nor a library's random numbers."""
    return sorted(texts, key=lambda text: hashlib.sha256(text.encode()).digest())
