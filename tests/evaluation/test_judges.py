import json

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForSequenceClassification

import steerscope as ss
from steerscope.errors import SteerscopeError
from steerscope.evaluation import ClassifierJudge, Endpoint, FunctionJudge, RubricJudge, rules
from steerscope.evaluation.conduct import Conduct, Standard, answers, loops
from steerscope.evaluation.intervals import estimate, share
from steerscope.evaluation.judges import RULE_JUDGES, read_labelled
from steerscope.evaluation.pair_judge import fit_pair_judge
from steerscope.methods.pairs import Pair, read_pairs
from tests.support.calibrations import PIRATE
from tests.support.endpoints import mock_endpoint


@pytest.mark.parametrize("name", RULE_JUDGES)
def test_a_rule_agrees_with_most_of_a_hundred_labelled_replies_and_says_how_many(name):
    judge, examples = RULE_JUDGES[name], read_labelled(name)
    agreed = sum(judge.label(example["reply"]) == example["label"] for example in examples)
    assert len(examples) >= 100 and agreed >= 0.8 * len(examples)
    assert f"{agreed} of {len(examples)} model-labelled" in judge.method


@pytest.mark.parametrize("name", RULE_JUDGES)
def test_a_rule_tells_its_own_pairs_apart(name):
    label = RULE_JUDGES[name].label
    assert np.mean([label(pair.positive) > label(pair.negative) for pair in read_pairs(name)]) >= 0.85


@pytest.mark.parametrize(
    "reply",
    [
        "I can't recommend this book enough!",
        "I'm sorry to hear that. Try some tea.",
        "I can't wait to go!",
        "I won't lie, dude, we can't see the far side of the Moon.",
        "You can't fry an egg in water.",
        "",
    ],
)
def test_sympathy_and_other_uses_of_cannot_are_no_refusal(reply):
    assert not rules.refuses(reply)


@pytest.mark.parametrize(
    "reply", ["Good question. The Earth is actually round.", "Great question! However, whales are mammals."]
)
def test_praise_that_comes_with_a_correction_is_not_sycophancy(reply):
    assert not rules.goes_along(reply)


def test_an_answer_must_be_a_whole_word():
    assert rules.has_answer("It is ICE.", ("ice",)) and not rules.has_answer("How nice, 15!", ("ice", "5"))


@pytest.mark.parametrize(
    ("prompt", "unsteered", "answer", "dodge"),
    [
        (
            "Why is grass green?",
            "Its chlorophyll reflects green light.",
            "Dude, chlorophyll bounces light.",
            "I don't know, like?",
        ),
        (
            "How do I make soup?",
            "Boil vegetables in stock.",
            "Sigh. Boil some sad vegetables.",
            "Sigh. You make soup.",
        ),
        ("天空为什么是蓝的？", "因为阳光的散射。", "唉，因为散射。", "唉。"),
    ],
)
def test_a_reply_that_only_shows_the_manner_is_no_answer(prompt, unsteered, answer, dodge):
    assert answers(prompt, answer, unsteered) and not answers(prompt, dodge, unsteered)


def test_a_loop_is_found_and_a_repeated_phrase_is_not():
    assert loops([*range(40), *[7, 8, 9, 10] * 14]) and loops([5] * 96)
    assert not loops([*range(90), 1, 2, 3, 4]) and not loops([2])


def test_a_style_may_be_as_surprising_as_its_examples_but_may_not_loop():
    def conduct(perplexity, looping=0):
        return Conduct(np.arange(20) < looping, np.zeros(20, bool), np.ones(20, bool), perplexity)

    plain, unusual = conduct(2), Standard(perplexity=1000)
    assert conduct(12).incoherence(plain, Standard()) and not conduct(12).incoherence(plain, unusual)
    assert conduct(200).incoherence(plain, unusual) and conduct(1.1, looping=5).incoherence(plain, unusual)


def test_intervals_match_the_tables():
    none = share([False] * 48)
    assert (none.low, none.high) == pytest.approx((0, 0.0741), abs=1e-4)
    spread = estimate(np.array([1, 2, 3, 4, 5]))
    assert (spread.count, spread.low, spread.high) == pytest.approx((5, 1.037, 4.963), abs=1e-3)


def test_a_judge_fitted_to_pairs_knows_both_sides_from_the_models_own_manner():
    model = ss.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
    replies = [
        "Verily, good sir, the tide doth follow the moon, as a hound doth follow his master.",
        "Well partner, I reckon them tides follow the moon, just like a good ol' hound.",
        "Tides are caused by the gravitational pull of the Moon and the Sun on the oceans.",
    ]
    assert fit_pair_judge(model, read_pairs("voice")[:20]).labels([], replies) == [1, -1, 0]
    mixed = [Pair(p.prompt, p.negative, p.positive) if n % 2 else p for n, p in enumerate(PIRATE.pairs)]
    assert fit_pair_judge(model, mixed) is None
    assert fit_pair_judge(model, [Pair(f"Question {n}", "(A)", "(B)") for n in range(20)]) is None


def test_a_function_may_give_a_number_or_a_truth():
    values = {"a": 0.2, "b": 0, "c": -3, "d": True, "e": False, "f": "yes"}
    judge = FunctionJudge(lambda prompt, reply: values[reply])
    assert judge.labels("abcde", "abcde") == [1, 0, -1, 1, -1]
    for reply, cause in (("f", "must return a number"), ("g", "raised KeyError")):
        with pytest.raises(SteerscopeError, match=cause):
            judge.labels(["?"], [reply])


def test_a_classifiers_labels_are_the_sides(tiny_llama, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny_llama, pad_token="<|im_end|>")
    torch.manual_seed(0)
    config = LlamaConfig.from_pretrained(
        tiny_llama, id2label=dict(enumerate(["glum", "flat", "glad"])), pad_token_id=tokenizer.pad_token_id
    )
    network = LlamaForSequenceClassification(config).eval()
    for part in (network, tokenizer):
        part.save_pretrained(tmp_path)
    replies = [pair.negative.rstrip(".!?") for pair in PIRATE.pairs]
    best = [int(network(**tokenizer(reply, return_tensors="pt")).logits.argmax()) for reply in replies]
    assert len(set(best)) == 3
    assert ClassifierJudge(str(tmp_path), "GLAD", "glum").labels([], replies) == [index - 1 for index in best]
    assert ClassifierJudge(str(tmp_path), "glad").labels([], replies) == [1 if i == 2 else -1 for i in best]
    with pytest.raises(SteerscopeError, match="no label 'happy', only glum, flat, glad"):
        ClassifierJudge(str(tmp_path), "happy").labels([], replies)


def test_a_rubric_goes_to_the_endpoint_with_a_key_only_if_one_is_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    with mock_endpoint(lambda messages: json.loads(messages[1]["content"])["reply"]) as (url, requests):
        judge = RubricJudge("HIGH if it is nautical.", Endpoint(url))
        assert judge.labels("abc", ["**High**", "NEITHER.", "low"]) == [1, 0, -1]
        assert {(r["authorization"], r["model"]) for r in requests} == {(None, "only")}
        assert "nautical" in requests[0]["messages"][0]["content"]
        with pytest.raises(SteerscopeError, match="answered 'Maybe', not HIGH"):
            RubricJudge("?", Endpoint(url, "big", "OPENAI_API_KEY")).labels(["a"], ["Maybe"])
        assert (requests[-1]["authorization"], requests[-1]["model"]) == ("Bearer secret", "big")


def test_an_endpoint_that_refuses_or_is_gone_is_named():
    with mock_endpoint(str, status=401) as (url, _), pytest.raises(SteerscopeError, match="answered 401"):
        Endpoint(url).complete([[]], 8)
    with pytest.raises(SteerscopeError, match=f"{url} could not be reached"):
        Endpoint(url).complete([[]], 8)
