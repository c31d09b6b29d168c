"""Divides prompts and pairs, so that what chooses a setting never also tests it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from steerscope.errors import SteerscopeError
from steerscope.evaluation.subject import Part, Subject, ordinary_requests
from steerscope.methods.pairs import Pair

T = TypeVar("T")
MIN_PROMPTS = 4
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


@dataclass(frozen=True)
class Prompts:
    """What replies are generated for. None of them is a pair's."""

    ordinary: Split[str]
    suited: Mapping[int, Split[str]]
    """By sign, for each side that is scored on prompts of its own kind."""

    def scored(self, sign: int) -> Split[str]:
        return self.suited.get(sign, self.ordinary)

    def first(self, development: int, test: int) -> "Prompts":
        suited = {sign: split.first(development, test) for sign, split in self.suited.items()}
        return Prompts(self.ordinary.first(development, test), suited)


def split_prompts(subject: Subject) -> Prompts:
    fitted = {_plain(pair.prompt) for pair in subject.pairs if pair.prompt}

    def fresh(prompts: Iterable[str]) -> list[str]:
        return [prompt for prompt in prompts if _plain(prompt) not in fitted]

    ordinary = Split(fresh(ordinary_requests("development")), fresh(ordinary_requests("test")))
    if min(len(ordinary.development), len(ordinary.test)) < MIN_PROMPTS:
        raise SteerscopeError(
            f"The pairs of the slider {subject.name} use up the requests that it would be tested on. "
            "Give them prompts of their own."
        )
    if subject.prompts:
        distinct = {_plain(prompt): prompt for prompt in fresh(subject.prompts)}
        own = [distinct[text] for text in shuffled(distinct)]
        if len(own) < MIN_PROMPTS:
            raise SteerscopeError(
                f"The slider {subject.name} needs at least {MIN_PROMPTS} prompts that its pairs do not use, "
                f"and has {len(own)}. Give it more `prompts`. Thirty work well."
            )
        development = round(0.4 * len(own))
        return Prompts(ordinary, dict.fromkeys((-1, 1), Split(own[:development], own[development:])))
    if not (suited := subject.behaviour and subject.behaviour.suited):
        return Prompts(ordinary, {})
    signs = [1 if side == "high" else -1 for side in suited.sides]
    return Prompts(ordinary, dict.fromkeys(signs, Split(suited.development, suited.test)))


def split_pairs(pairs: Sequence[Pair]) -> Split[HeldOut]:
    """Cross-validation: a pair is judged with a direction fitted without it, or any pair with its prompt.

    A direction that is judged on the development half has not seen the test half either.
    """
    # With hardly any different prompts, the prompt is only a frame, and the replies are what varies.
    by_prompt = len({_plain(pair.prompt) for pair in pairs if pair.prompt}) >= MIN_PROMPTS
    members: dict[str, list[int]] = defaultdict(list)
    for index, pair in enumerate(pairs):
        members[_plain(pair.prompt if by_prompt and pair.prompt else pair.positive)].append(index)
    groups = [frozenset(members[name]) for name in shuffled(members)]
    if len(groups) < MIN_PROMPTS:
        return Split([], [])
    # The fit keeps the rest of a large set.
    development, test = groups[:MAX_HELD_OUT:2], groups[1:MAX_HELD_OUT:2]
    in_test = frozenset().union(*test)
    return Split(
        [HeldOut(_first(pairs, group), group | in_test) for group in development],
        [HeldOut(_first(pairs, group), group) for group in test],
    )


def _first(pairs: Sequence[Pair], group: frozenset[int]) -> Pair:
    return min((pairs[index] for index in group), key=repr)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def shuffled(texts: Iterable[str]) -> list[str]:
    """In an order that depends on neither the file's order nor a library's random numbers."""
    return sorted(texts, key=lambda text: hashlib.sha256(text.encode()).digest())
