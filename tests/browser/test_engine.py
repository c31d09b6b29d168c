"""What `steerscope.js` promises, on each back end."""

import numpy as np
import pytest
from playwright.sync_api import Error

from steerscope.backends.loop_guard import REPEAT_LIMITS, LoopGuard
from steerscope.core import Direction, Row
from tests.support.parity import (
    assert_lenses_match,
    assert_run_matches,
    forced_run,
    read_manifest,
    reference_of,
    shipped_model,
)

PROMPT = list(range(40, 52))
on_cpu = pytest.mark.parametrize("model", ["cpu"], indirect=True)


@pytest.fixture(scope="module")
def reference(tiny_site):
    return reference_of(tiny_site)


def rows_of(model, rows, **options):
    steps = model.generate(**{"promptIds": PROMPT, "rows": rows, "maxTokens": 4, **options})
    return [[step["rows"][row] for step in steps] for row in range(len(rows))]


def ids_of(row):
    return [token["id"] for token in row]


def test_both_rows_match_the_reference(model, reference):
    assert_run_matches(forced_run(model, reference), reference)


def test_strength_zero_changes_no_bit_and_no_row_changes_another(model):
    plain, zero = rows_of(model, [{}, {"refusal": 0}])
    beside_steered, steered = rows_of(model, [{}, {"refusal": 2}])
    swapped, after_steered = rows_of(model, [{"refusal": 2}, {}])
    assert plain == zero == beside_steered == after_steered
    assert steered == swapped != plain


def test_many_rows_give_what_they_give_in_pairs(model):
    rows = [{}, {"refusal": 2}, {"sentiment": -2}, {"refusal": -2}]
    options = {"maxTokens": 3, "temperature": 0.5, "seed": 1, "lens": "jacobian"}
    pairs = rows_of(model, rows[:2], **options) + rows_of(model, rows[2:], **options)
    for row, alone in zip(rows_of(model, rows, **options), pairs, strict=True):
        assert ids_of(row) == ids_of(alone)
        np.testing.assert_allclose(row[-1]["lens"]["scores"], alone[-1]["lens"]["scores"], atol=1e-3)


def test_fast_mode_gives_the_same_tokens_and_its_lens_can_be_read_later(model):
    rows = [{}, {"refusal": 1}]
    _, with_lens = rows_of(model, rows)
    steps = model.generate(promptIds=PROMPT, rows=rows, maxTokens=4, lens=False)
    assert [step["rows"][1] for step in steps] == [{**token, "lens": None} for token in with_lens]

    [later] = model.call("readLens", {"run": steps[0]["run"], "row": 1, "steps": [2]})
    assert later["ids"] == with_lens[2]["lens"]["ids"]
    np.testing.assert_allclose(later["probs"], with_lens[2]["lens"]["probs"], atol=1e-5)


def test_the_reply_and_its_penalty_are_pythons(model, tiny_site):
    python = shipped_model(tiny_site).model
    replies = []
    for penalty in (1, 3):
        [expected] = python.complete([Row(PROMPT, max_tokens=20, repetition_penalty=penalty)])
        row, _ = rows_of(model, [{}, {}], maxTokens=20, repetitionPenalty=penalty, lens=False)
        assert ids_of(row) == list(expected.ids)
        replies.append(expected.ids)
    assert replies[0] != replies[1], "the penalty had nothing to act on"


def add_pull_towards(model, reference, token):
    vector = reference.arrays["model.embed_tokens.weight"][token] / reference.arrays["model.norm.weight"]
    model.call("addSlider", {"name": "pull", "direction": {"vectors": {"2": vector.tolist()}}})
    return Direction({2: vector})


@pytest.mark.parametrize("penalty", [None, 1.01])
def test_the_loop_guard_is_pythons_in_every_row_and_marks_what_it_chose(model, reference, tiny_site, penalty):
    pull, strengths = add_pull_towards(model, reference, 77), (0, 100)
    length = 3 * int(REPEAT_LIMITS[0])
    options = {"repetitionPenalty": penalty, "loopGuard": True} if penalty else {}
    rows = rows_of(model, [{"pull": s} for s in strengths], maxTokens=length, **options)
    settings = {"max_tokens": length, "repetition_penalty": penalty, "loop_guard": True}
    expected = shipped_model(tiny_site).model.complete(
        [Row(PROMPT, pull.steer(s), **settings) for s in strengths]
    )
    assert [ids_of(row) for row in rows] == [reply.ids for reply in expected]
    assert sum(token["guarded"] for token in rows[1]) >= 2
    if not penalty:
        for token in (*rows[0], *rows[1]):
            assert token["guarded"] == (token["id"] != token["lens"]["ids"][-10])


def test_the_loop_guard_can_be_turned_off_and_holds_under_sampling(model, reference):
    add_pull_towards(model, reference, 77)
    length = int(REPEAT_LIMITS[0]) + 2

    def reply(**options):
        return rows_of(model, [{}, {"pull": 100}], maxTokens=length, lens=False, **options)[1]

    assert ids_of(reply(loopGuard=False)) == ids_of(reply(repetitionPenalty=1)) == [77] * length
    *before, last = reply(temperature=0.5, seed=3)
    assert ids_of(before) == [77] * (length - 1) and last["id"] != 77 and last["guarded"]


@on_cpu
@pytest.mark.parametrize("period", [2, 5, 17, len(REPEAT_LIMITS)])
def test_a_loop_of_any_period_is_banned_where_python_bans_it(model, reference, period):
    add_pull_towards(model, reference, 77)
    limit = int(REPEAT_LIMITS[period - 1])
    loop = [77 + (at - limit) % period for at in range(period + limit)]
    guard, outcomes = LoopGuard(), []
    for forced in (loop[1:], loop):
        [row] = rows_of(model, [{"pull": 100}], forceTokens=forced, maxTokens=len(forced) + 1, lens=False)
        outcomes.append((row[-1]["id"] == 77, row[-1]["guarded"]))
    for token in loop:
        guard.record(token)
    assert guard.banned == {77} and outcomes == [(True, False), (False, True)]


def test_rows_share_their_draws_and_a_seed_repeats_them(model):
    first, second = rows_of(model, [{}, {}], temperature=1.5, seed=7, lens=False)
    again, _ = rows_of(model, [{}, {}], temperature=1.5, seed=7, lens=False)
    other, _ = rows_of(model, [{}, {}], temperature=1.5, seed=8, lens=False)
    assert first == second == again != other


def test_the_prompts_lens_pins_and_capture_match_the_reference(model, reference):
    residuals = reference.forward(PROMPT)
    probabilities = reference.probabilities(residuals[[0, 7]])
    readings = model.call("readPromptLens", {"promptIds": PROMPT, "positions": [0, 7], "pinned": [9, 1000]})
    assert_lenses_match(readings, probabilities)
    pinned = [reading["pinned"] for reading in readings]
    np.testing.assert_allclose(pinned, probabilities[..., [9, 1000]].reshape(2, -1), rtol=1e-3)
    captured = model.call("capture", {"promptIds": PROMPT, "layers": [1]})["layers"]["1"]
    np.testing.assert_allclose(captured, residuals[:, 2].ravel(), atol=1e-4)


def test_the_newest_generation_wins_and_an_abort_ends_one_quietly(model):
    older, aborted, newest = model.page.evaluate(
        """async (promptIds) => {
          const options = { promptIds, rows: [{}, {}], lens: false, forceTokens: Array(200).fill(50) };
          const older = generate(options);
          const stop = new AbortController();
          let aborted = 0;
          for await (const _ of model.generate({ ...options, signal: stop.signal })) {
            if (++aborted === 2) stop.abort();
          }
          return [(await older).length, aborted, (await generate({ ...options, maxTokens: 3 })).length];
        }""",
        PROMPT,
    )
    assert older < 200
    assert (aborted, newest) == (2, 3)


@on_cpu
def test_a_prompt_at_the_limit_ends_by_length_and_one_over_is_refused(model):
    [row] = rows_of(model, [{}], promptIds=[50] * 511, forceTokens=[50] * 9, maxTokens=9, lens=False)
    assert [token["finish"] for token in row] == [None, "length"]
    with pytest.raises(Error, match="513 tokens, and this site's limit is 512"):
        rows_of(model, [{}], promptIds=[50] * 513)


@on_cpu
def test_a_finished_row_says_so_once_while_the_other_goes_on(model, reference, tiny_site):
    end = read_manifest(tiny_site).tokenizer.end_ids[0]
    add_pull_towards(model, reference, end)
    going, ended = rows_of(model, [{}, {"pull": 1000}], maxTokens=3)
    assert [token["finish"] for token in going] == [None, None, "length"]
    assert [(token["id"], token["text"], token["finish"]) for token in ended] == [
        (end, "", "stop"),
        (None, "", None),
        (None, "", None),
    ]


@on_cpu
def test_padding_never_appears_however_hard_the_steering(model, reference):
    # Every real token gets a negative logit from some direction, and the padding's would be zero.
    away = -np.linalg.lstsq(reference.arrays["model.embed_tokens.weight"], np.ones(reference.token_count))[0]
    model.call("addSlider", {"name": "away", "direction": {"vectors": {"2": away.tolist()}}})
    [row] = rows_of(model, [{"away": 1000}], temperature=100, seed=1, maxTokens=60)
    seen = [token_id for token in row for token_id in [token["id"], *token["lens"]["ids"]]]
    assert max(seen) < reference.token_count


@on_cpu
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": [{"pirate": 1}]}, 'no slider "pirate". This model has: refusal, sentiment'),
        ({"rows": [{"refusal": "1"}]}, 'strength of "refusal" is "1"'),
        ({"rows": [{}] * 9}, "rows has 9 entries"),
        ({"rows": [{"refusal": 1}], "layers": {"refusal": 3}}, 'layer of "refusal" is 3'),
        ({"maxTokens": 0}, "maxTokens is 0"),
        ({"max_tokens": 8}, 'name is "max_tokens"'),
        ({"loopGuard": "off"}, 'loopGuard is "off"'),
        ({"temperature": -1}, "temperature is -1"),
        ({"forceTokens": [10**6]}, r"forceTokens\[0\] is 1000000"),
    ],
)
def test_a_bad_setting_is_refused_by_name(model, options, message):
    with pytest.raises(Error, match=message):
        model.generate(promptIds=PROMPT, **options)


@on_cpu
@pytest.mark.parametrize(
    ("layers", "message"),
    [([], "has 0 entries"), (1, "must be a list"), ([1, 1], "names a layer twice"), ([0], "is 0, but")],
)
def test_a_slider_with_bad_layers_is_refused(model, layers, message):
    direction = {"vectors": {"1": [1] * 128, "2": [1] * 128}}
    with pytest.raises(Error, match=message):
        model.call("addSlider", {"name": "mine", "direction": direction, "layers": layers})
