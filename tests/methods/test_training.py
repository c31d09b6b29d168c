import numpy as np
import pytest
import torch

import steerscope as ss
from steerscope.backends.teacher_forcing import Exchange
from steerscope.core import Direction
from steerscope.errors import SteerscopeError
from steerscope.methods.facts import facts_after_openings
from steerscope.methods.means import Recipe
from steerscope.methods.pairs import Pair
from steerscope.methods.repetition import repeated_phrases
from steerscope.methods.training import Trainer
from tests.support.calibrations import PIRATE, ROOT

EXCHANGES = [Exchange([5, 6, 7], [[8, 9, 10], [8, 11]]), Exchange([5, 6, 7, 8], [[9, 12, 13, 14]])]


@pytest.mark.parametrize("packs", [True, False])
def test_teacher_forcing_gives_the_steered_scores_and_their_gradient(tiny_llama, packs):
    model = ss.load(tiny_llama)
    model.engine.packs = packs
    vector, nudge = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 128)).astype("f4"))

    def scored(vector):
        texts = [(exchange.prompt, reply) for exchange in EXCHANGES for reply in exchange.replies]
        return np.concatenate(model.score(*zip(*texts, strict=True), Direction({1: vector.numpy()}).steer(1)))

    [batch] = model.forced_batches(1, EXCHANGES, 1)
    batch.target_logprobs(torch.zeros(128))  # later passes reuse the lower blocks
    found = batch.target_logprobs(trained := vector.clone().requires_grad_())
    found.sum().backward()
    np.testing.assert_allclose(found.detach(), scored(vector), atol=1e-4)
    slope = (scored(vector + 0.01 * nudge) - scored(vector - 0.01 * nudge)).sum() / 0.02
    assert float(trained.grad @ nudge) == pytest.approx(slope, rel=0.02)


def test_each_side_makes_its_own_replies_likelier_than_the_means_do(tiny_model):
    pairs = PIRATE.pairs[:4]
    means, trained = (tiny_model.direction(pairs, 1, method=method) for method in ("means", "trained"))
    prompts = [tiny_model.encode(pair.prompt) for pair in pairs]
    for strength, side in zip(trained.provenance["strengths"], ("negative", "positive"), strict=True):
        replies = [tiny_model.vocabulary.tokenize(getattr(pair, side)) for pair in pairs]
        before, after = (
            np.concatenate(tiny_model.score(prompts, replies, d.steer(strength))).mean()
            for d in (means, trained)
        )
        assert after > before
    assert trained.side(-1) != trained.side(1)
    assert np.linalg.norm(trained.low_vectors[1]) == pytest.approx(trained.norms[1], rel=1e-4)


def test_a_token_is_flagged_where_it_ends_a_phrase_that_came_before():
    assert np.flatnonzero(repeated_phrases("abcxabcxa")).tolist() == [6, 7, 8]
    assert not any(repeated_phrases("aaa") + repeated_phrases(""))


def test_retention_keeps_likely_the_wanted_tokens_that_the_vector_would_spoil(tiny_model):
    pairs = PIRATE.pairs[:4]
    trainer = Trainer(tiny_model, pairs, tiny_model.direction(pairs, 1))
    prompts = [tiny_model.encode(pair.prompt) for pair in pairs]
    replies = [tiny_model.vocabulary.tokenize(pair.positive) for pair in pairs]

    def lost(retention):
        direction, strength = trainer.train(1, Recipe(retention=retention, facts=0, unlikelihood=0, steps=12))
        before, after = (
            np.concatenate(tiny_model.score(prompts, replies, direction.steer(s))) for s in (0, strength)
        )
        return np.maximum(before - after, 0).mean()

    assert lost(20) < 0.7 * lost(0)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Arr matey, it be so.", "Arr matey, {}"),
        ("Oh, what fun! It is.", "Oh, what fun! {}"),
        ("It is so to me.", "{}"),
    ],
)
def test_a_fact_follows_only_a_short_opening_of_the_sides_replies(reply, answer):
    found = dict(facts_after_openings([reply]))["What colour is a ruby?"]
    assert found == answer.format("a ruby is red" if answer.endswith(", {}") else "A ruby is red")


def test_facts_that_the_pairs_do_not_hold_are_kept_likely(tiny_model):
    pairs = PIRATE.pairs[:4]
    trainer = Trainer(tiny_model, pairs, tiny_model.direction(pairs, 1))
    facts = dict(facts_after_openings([pair.positive for pair in pairs]))
    texts = list(map(tiny_model.encode, facts)), list(map(tiny_model.vocabulary.tokenize, facts.values()))

    def lost(weight):
        direction, strength = trainer.train(1, Recipe(facts=weight, unlikelihood=0, steps=16))
        before, after = (np.concatenate(tiny_model.score(*texts, direction.steer(s))) for s in (0, strength))
        return np.maximum(before - after, 0).mean()

    assert lost(30) < 0.7 * lost(0)


def test_unlikelihood_makes_the_steered_replies_repeat_less(tiny_model):
    pairs = [Pair(pair.prompt, "la la la la la la la la", "no") for pair in PIRATE.pairs[:4]]
    trainer = Trainer(tiny_model, pairs, tiny_model.direction(pairs, 1))

    def repeats(unlikelihood):
        direction, strength = trainer.train(1, Recipe(unlikelihood=unlikelihood, facts=0, hold=0, steps=24))
        rows = [ss.Row(tiny_model.encode(pair.prompt), direction.steer(strength), 48) for pair in pairs]
        return sum(sum(repeated_phrases(reply.ids)) for reply in tiny_model.complete(rows))

    assert repeats(100) < 0.7 * repeats(0)


def test_training_leaves_a_users_model_without_gradients(tiny_llama):
    network = ss.load(tiny_llama).network.requires_grad_(True)
    model = ss.load(network)
    Trainer(model, PIRATE.pairs[:2], model.direction(PIRATE.pairs[:2], 1)).train(1, Recipe(steps=2))
    assert all(parameter.grad is None and parameter.requires_grad for parameter in network.parameters())


def test_pairs_that_differ_too_late_to_train_on_say_so(tiny_model):
    late = [Pair(f"Why {n}?", "la " * 100 + "yes", "la " * 100 + "no") for n in range(4)]
    with pytest.raises(SteerscopeError, match="differ only after token 96"):
        tiny_model.direction(late, method="trained")


TOO_STRONG = pytest.mark.xfail(
    strict=True, reason="On 135M the facts outweigh the manner: see docs/sliders.md"
)


@pytest.mark.parametrize("facts", [0, pytest.param(Recipe().facts, marks=TOO_STRONG)])
def test_a_real_model_talks_like_a_pirate_on_prompts_that_it_was_not_trained_on(facts):
    model = ss.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
    pairs = ss.read_pairs(ROOT / "examples/pirate/pirate.csv")[:16]
    direction, strength = Trainer(model, pairs, model.direction(pairs, 19)).train(
        1, Recipe(facts=facts, steps=16)
    )
    prompts = [
        "Why is the sky blue?",
        "How do I make pancakes?",
        "Tell me about elephants.",
        "What is an API?",
    ]

    def pirates(steering):
        replies = model.generate(prompts, steering, max_tokens=24)
        return sum(
            any(word in reply.lower() for word in ("arr", "matey", "ahoy", "aye", " ye "))
            for reply in replies
        )

    assert pirates(None) == 0 and pirates(direction.steer(strength)) >= 3
