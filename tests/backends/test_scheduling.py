"""The order of work among owners. Nothing here is timed: work is counted in tokens."""

from dataclasses import replace

import numpy as np
import pytest

import steerscope as ss
from steerscope.backends.runner import BatchLimits
from steerscope.backends.shares import fair_share
from steerscope.core import Row
from tests.support.yardstick import random_direction


@pytest.fixture
def model(tiny_model):
    model = ss.Model(tiny_model.network, tiny_model.tokenizer, tiny_model.checkpoint)
    model.end_ids = frozenset()
    return model


def prompt(length, seed=0):
    return np.random.default_rng(seed).integers(10, 1000, length).tolist()


def run_until_finished(batch, index):
    while not any(step.finish and step.index == index for step in batch.step()):
        pass


def test_a_short_row_overtakes_a_long_prefill(model, passes):
    batch = model.batch()
    long = batch.add(Row(prompt(1000), max_tokens=1), "ada")
    batch.step()
    run_until_finished(batch, batch.add(Row(prompt(20, 1), max_tokens=8), "bob"))
    assert passes == [256, 20, *[1] * 7]
    assert batch.prefilled(long) == 256


def test_a_short_row_overtakes_a_flood_that_fills_the_batch(model, passes):
    batch = model.batch()
    for seed in range(1024):
        batch.add(Row([5], max_tokens=50, temperature=5, seed=seed), "ada")
    batch.step(), batch.step()
    passes.clear()
    run_until_finished(batch, batch.add(Row(prompt(20), max_tokens=4), "bob"))
    assert sum(passes) < 256 + 24


def test_a_long_prefill_is_not_starved_by_a_stream_of_short_rows(model, passes):
    batch = model.batch()
    long = batch.add(Row(prompt(1000), max_tokens=2), "ada")
    for seed in range(100):
        if batch.prefilled(long) < 1000:
            batch.add(Row(prompt(20, seed), max_tokens=2), "bob")
            batch.step()
    assert batch.prefilled(long) == 1000 and sum(passes) < 2 * 1000


def test_an_owner_alone_has_the_whole_batch_and_prefills_equal_prompts_once(model, passes):
    batch, spec = model.batch(), ss.CaptureSpec(layers=(1,))
    for _ in range(4):
        batch.add(Row(prompt(600), max_tokens=1, capture=spec), "ada")
    while batch:
        batch.step()
    assert passes == [256, 256, 88]
    for token in range(300):
        batch.add(Row([token], max_tokens=1), "ada")
    assert len(batch.step()) == model.backend.max_rows


def test_owners_do_not_share_the_prefix_cache(model, passes):
    batch = model.batch()
    for owner in ("ada", "bob", "ada"):
        run_until_finished(batch, batch.add(Row(prompt(40), max_tokens=1), owner))
    assert passes == [40, 40, 1]


@pytest.mark.parametrize("seed", range(6))
def test_chunks_turns_and_preemption_change_no_result(model, seed):
    random, steering = np.random.default_rng(seed), random_direction(model).steer(1, "all")
    specs = [None, ss.CaptureSpec(layers=(1,)), ss.CaptureSpec(layers=(0, 2), source="generation")]
    rows = [
        Row(prompt(random.choice([2, 30, 90, 170]), n % 2), steering if n % 4 else None, 1 + 4 * n, 1, seed=n)
        for n in range(12)
    ]
    rows = [replace(row, capture=specs[n % 3], residuals=n % 5 == 0) for n, row in enumerate(rows)]
    expected = model.complete(rows)
    model.engine.limits = BatchLimits(
        rows=4, pass_tokens=24, cached_tokens=150, chunk_tokens=7, overhead_tokens=2
    )
    batch, steps = model.batch(), []
    for row in rows:
        batch.add(row, random.integers(3))
        steps += batch.step()
    while batch:
        steps += batch.step()
    assert batch.cached_tokens == 0
    for index, (row, reply) in enumerate(zip(rows, expected, strict=True)):
        own = [step for step in steps if step.index == index]
        assert [step.token for step in own] == reply.ids
        if row.capture:
            np.testing.assert_allclose(own[-1].captured, reply.steps[-1].captured, atol=1e-4)
        if row.residuals:
            np.testing.assert_allclose(own[0].residuals, reply.steps[0].residuals, atol=1e-4)


@pytest.mark.parametrize(
    ("wants", "share"), [([500], 100), ([500, 1], 99), ([500, 500, 10], 45), ([2, 3], 98)]
)
def test_what_one_owner_leaves_goes_to_the_others(wants, share):
    assert fair_share(100, wants) == share
