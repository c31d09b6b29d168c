from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steerscope.errors import SteerscopeError
from steerscope.evaluation import Subject, read_prompts
from steerscope.evaluation.splits import split_pairs, split_prompts
from steerscope.evaluation.subject import general
from steerscope.steering import Pair, builtin_names
from tests.support.calibrations import PIRATE


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_has_enough_data_and_no_prompt_in_two_sets(name):
    subject = Subject.builtin(name)
    split = split_prompts(subject)
    everything = [*(pair.prompt for pair in subject.pairs), *split.development, *split.test]
    assert len(subject.pairs) >= 48 and len(split.test) >= 48
    assert len({prompt.casefold() for prompt in everything}) == len(everything)


def test_a_users_prompts_lose_those_that_the_pairs_use_in_any_spelling():
    own = [f"Question {number}" for number in range(10)]
    split = split_prompts(replace(PIRATE, prompts=[*own, "how are  you TODAY?", "question 3"]))
    assert sorted(map(str.lower, [*split.development, *split.test])) == sorted(map(str.lower, own))
    assert len(split.development) == 4


def test_pairs_that_use_up_the_neutral_prompts_are_told_to_bring_more():
    subject = Subject("greedy", [Pair(prompt, "yes", "no") for prompt in general().prompts])
    with pytest.raises(SteerscopeError, match="more `prompts`"):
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


def test_prompts_are_read_as_windows_saves_them(tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_bytes("\ufeffOne\r\n\r\n  Two \r\nOne\r\nThree\rCafé".encode())
    assert read_prompts(path) == ["One", "Two", "Three", "Café"]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"One\nTwo", "Too few prompts: 2"), ("a\nb\nc\nd".encode("utf-16"), "not UTF-8")]
)
def test_unusable_prompt_files_say_why(tmp_path, content, cause):
    (tmp_path / "prompts.txt").write_bytes(content)
    with pytest.raises(SteerscopeError, match=f"prompts.txt.*{cause}"):
        read_prompts(tmp_path / "prompts.txt")
