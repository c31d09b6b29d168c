from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steerscope.errors import SteerscopeError
from steerscope.evaluation import Subject
from steerscope.evaluation.splits import split_pairs, split_prompts
from steerscope.evaluation.subject import easy_questions, ordinary_requests
from steerscope.methods.pairs import Pair, builtin_names
from steerscope.methods.training import HELD_PROMPTS
from tests.support.calibrations import PIRATE


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_has_enough_data_and_no_prompt_in_two_sets(name):
    subject = Subject.builtin(name)
    prompts = split_prompts(subject)
    everything = [pair.prompt for pair in subject.pairs]
    for split in (prompts.ordinary, *list(prompts.suited.values())[:1]):
        assert len(split.test) >= 48
        everything += [*split.development, *split.test]
    for part in ("development", "test"):
        assert len(easy_questions(part)) >= 100
        everything += easy_questions(part)
    everything += HELD_PROMPTS
    assert len(subject.pairs) >= 48 and len({prompt.casefold() for prompt in everything}) == len(everything)


def test_a_users_prompts_lose_those_that_the_pairs_use_in_any_spelling():
    own = [f"Question {number}" for number in range(10)]
    prompts = split_prompts(replace(PIRATE, prompts=[*own, PIRATE.pairs[0].prompt.upper(), "question  3"]))
    split = prompts.scored(1)
    assert len({*split.development, *split.test}) == 10 and len(split.development) == 4
    assert prompts.ordinary.test == ordinary_requests("test")


def test_pairs_that_use_up_the_ordinary_requests_are_told_so():
    subject = Subject("greedy", [Pair(prompt, "yes", "no") for prompt in ordinary_requests("test")])
    with pytest.raises(SteerscopeError, match="prompts of their own"):
        split_prompts(subject)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(0, 11), min_size=1, max_size=40))
def test_no_pair_is_judged_by_a_direction_that_saw_its_prompt(topics):
    pairs = [Pair(f"Topic {topic}", f"yes {i}", f"no {i}") for i, topic in enumerate([0, 1, 2, 3, *topics])]
    split = split_pairs(pairs)
    tested = {held.pair.prompt for held in split.test}

    def seen(held):
        return {pair.prompt for index, pair in enumerate(pairs) if index not in held.unseen}

    assert split.test and split.development
    assert all(seen(held) and held.pair.prompt not in seen(held) for held in split.test)
    assert all(seen(held) and not seen(held) & {held.pair.prompt, *tested} for held in split.development)


@pytest.mark.parametrize("prompt", [None, "The same for all"])
def test_twenty_pairs_without_prompts_of_their_own_split_in_half(prompt):
    split = split_pairs([replace(pair, prompt=prompt) for pair in PIRATE.pairs])
    assert len(split.development) == len(split.test) == 10


def test_the_order_of_the_file_does_not_change_the_split():
    forwards, backwards = split_pairs(PIRATE.pairs), split_pairs(PIRATE.pairs[::-1])
    assert [held.pair for held in forwards.test] == [held.pair for held in backwards.test]
