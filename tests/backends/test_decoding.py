import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import RepetitionPenaltyLogitsProcessor

import steerscope as ss
from steerscope.backends.loop_guard import REPEAT_LIMITS
from steerscope.backends.runner import BatchLimits
from steerscope.core import Row
from tests.support.yardstick import REPETITIVE_REQUESTS, hooked_forward, hooked_greedy, random_direction

LONG = "Explain, in as many words as you need, how a class statement binds names in its own namespace. " * 2


@pytest.fixture
def model(tiny_model):
    """A Model of its own, whose limits a test may change."""
    return ss.Model(tiny_model.network, tiny_model.tokenizer, tiny_model.checkpoint)


def mixed_rows(model):
    first, second = random_direction(model, 0, seed=1), random_direction(model, 2, seed=2)
    interventions = [
        None,
        first.steer(1),
        first.steer(1, "all"),
        first.steer(-1, "prompt"),
        second.project_out() + second.steer(2) + first.steer(0.5),
        second.steer(2) + second.project_out(0.5),
    ]
    return [
        Row(model.encode(prompt), intervention, max_tokens=3 + index, repetition_penalty=1)
        for prompt in ("Hi", LONG)
        for index, intervention in enumerate(interventions)
    ]


def test_every_row_of_a_mixed_batch_matches_a_hook_written_by_hand(model):
    rows = mixed_rows(model)
    expected = [hooked_greedy(model, row.ids, row.max_tokens, row.intervention) for row in rows]
    assert [reply.ids for reply in model.complete(rows)] == expected
    assert len({tuple(ids[:3]) for ids in expected}) > 6


def test_greedy_with_a_penalty_matches_transformers(model):
    ids = model.encode("Hi")
    penalty = RepetitionPenaltyLogitsProcessor(1.15, prompt_ignore_length=len(ids))
    expected = model.network.generate(torch.tensor([ids]), max_new_tokens=60, logits_processor=[penalty])
    [penalised, plain] = model.complete(
        [Row(ids, max_tokens=60, repetition_penalty=1.15), Row(ids, max_tokens=60, repetition_penalty=1)]
    )
    assert penalised.ids == expected[0, len(ids) :].tolist() != plain.ids


def test_unsteered_replies_that_count_list_spell_or_write_code_are_transformers_greedy_ones():
    model = ss.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
    prompts = [model.encode(prompt) for prompt in REPETITIVE_REQUESTS]
    for ids, reply in zip(prompts, model.complete([Row(ids) for ids in prompts]), strict=True):
        expected = model.network.generate(torch.tensor([ids]), max_new_tokens=64, do_sample=False)
        assert reply.ids == expected[0, len(ids) :].tolist(), reply.text


@pytest.mark.parametrize("temperature", [0, 1])
def test_the_loop_guard_ends_a_loop_unless_it_is_turned_off(model, temperature):
    def reply(**settings):
        row = Row([5], None, limit + 2, temperature, seed=0, logit_bias={40: 250}, **settings)
        return model.complete([row])[0].ids

    limit = int(REPEAT_LIMITS[0])
    assert reply(loop_guard=False) == reply(repetition_penalty=1) == [40] * (limit + 2)
    *before, last = reply()
    assert before == [40] * (limit + 1) and last != 40
    assert reply(repetition_penalty=1, loop_guard=True) == reply()


def test_a_seeded_row_is_the_same_alone_and_in_a_mixed_batch(model):
    rows = [
        replace(row, temperature=1.0, top_p=0.9 + 0.1 * (seed % 2), seed=seed)
        for seed, row in enumerate(mixed_rows(model))
    ]
    assert [reply.ids for reply in model.complete(rows)] == [model.complete([row])[0].ids for row in rows]


def test_rows_without_a_seed_draw_independently_and_leave_global_state_alone(model):
    state = torch.get_rng_state()
    assert len(set(model.generate(["Hi"] * 8, temperature=1.5, max_tokens=8))) > 5
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("temperature", "top_p"), [(1.0, 1.0), (0.7, 1.0), (1.0, 0.6)])
def test_samples_follow_the_models_distribution(model, temperature, top_p):
    ids, draws = model.encode("Hi"), 2000
    expected = (hooked_forward(model, ids)[0][-1] / temperature).softmax(-1).double().numpy()
    order = np.argsort(-expected)
    expected[order[np.searchsorted(np.cumsum(expected[order]), top_p) + 1 :]] = 0
    expected /= expected.sum()
    rows = [Row(ids, max_tokens=1, temperature=temperature, top_p=top_p, seed=seed) for seed in range(draws)]
    found = np.bincount([step.token for step in model.stream(rows)], minlength=len(expected)) / draws
    assert not found[expected == 0].any()
    assert (np.abs(found - expected) <= 4 * np.sqrt(expected / draws) + 2 / draws).all()


def test_strength_zero_changes_no_bit(model):
    def residuals(intervention):
        row = Row(model.encode("Hi"), intervention, max_tokens=4, residuals=True)
        return np.stack([step.residuals for step in model.stream([row])]).tobytes()

    direction = random_direction(model)
    assert residuals(direction.steer(0, "all") + direction.project_out(0)) == residuals(None)
    assert residuals(direction.steer(1e-3)) != residuals(None)


def test_a_direction_moves_its_own_layer_and_none_before(model):
    direction, ids = random_direction(model, layer=1), model.encode("Hi")
    [plain], [steered] = model.residuals([ids]), model.residuals([ids], direction.steer(0.5))
    np.testing.assert_array_equal(steered[:-1], plain[:-1])
    np.testing.assert_array_equal(steered[-1, :2], plain[-1, :2])
    np.testing.assert_allclose(steered[-1, 2] - plain[-1, 2], 0.5 * direction.vectors[1], atol=1e-5)


def test_identical_prompts_are_prefilled_once_whatever_the_strength(model, passes):
    ids, direction = model.encode(LONG), random_direction(model)
    model.complete([Row(ids, direction.steer(strength), 1) for strength in (0, 1, 2) for _ in range(5)])
    assert passes == [len(ids) - 1 + 3]


def test_a_later_row_finds_its_prefix_ready(model, passes):
    batch, ids = model.batch(), model.encode(LONG)
    for ending in (7, 8):
        batch.add(Row([*ids, ending], max_tokens=1))
        [step] = batch.step()
    assert passes == [len(ids) + 1, 1]
    assert [step.token] == hooked_greedy(model, [*ids, 8], 1)


def test_finished_and_cancelled_rows_stop_costing(model, passes):
    batch = model.batch()
    indices = [batch.add(Row([10 + length], max_tokens=length)) for length in (1, 2, 9, 4)]
    batch.cancel(batch.add(Row([5])))
    batch.step(), batch.step()
    batch.cancel(indices[2])
    while batch:
        batch.step()
    assert passes == [4, 3, 1, 1]
    assert batch.step() == []


def test_rows_that_join_a_running_batch_get_their_own_replies(model):
    rows, batch, steps = mixed_rows(model), model.batch(), []
    for row in rows:
        batch.add(row)
        steps += batch.step()
    while batch:
        steps += batch.step()
    found = [[step.token for step in steps if step.index == index] for index in range(len(rows))]
    assert found == [reply.ids for reply in model.complete(rows)]


def test_rows_take_turns_when_memory_is_short(model):
    spec = ss.CaptureSpec(layers=(1,), source="generation")
    rows = [Row([20 + seed, 9], max_tokens=70, temperature=1, seed=seed, capture=spec) for seed in range(5)]
    expected = model.complete(rows)
    model.engine.limits = BatchLimits(rows=4, pass_tokens=16, cached_tokens=120)
    batch, steps, peak = model.batch(), [], 0
    for row in rows:
        batch.add(row)
    while batch:
        steps += batch.step()
        peak = max(peak, batch.cached_tokens)
    assert 100 < peak <= 120
    for index, reply in enumerate(expected):
        own = [step for step in steps if step.index == index]
        assert [step.token for step in own] == reply.ids
        np.testing.assert_allclose(own[-1].captured, reply.steps[-1].captured, atol=1e-4)


def test_memory_is_given_back_after_fifty_generations_half_of_them_stopped(model):
    batch = model.batch()
    for number in range(50):
        index = batch.add(Row([number + 3, 4], max_tokens=2))
        batch.step()
        batch.cancel(index) if number % 2 else batch.step()
    assert (len(batch), batch.cached_tokens) == (0, 0)


def test_a_long_prompt_is_attended_in_pieces(model):
    ids = model.encode(LONG * 9)
    assert len(ids) > 512
    np.testing.assert_allclose(model.residuals([ids])[0], hooked_forward(model, ids)[1], atol=1e-4)


def test_a_stop_string_that_spans_tokens_ends_the_reply_and_is_never_shown(model):
    [whole] = model.complete([Row(model.encode("Hi"), max_tokens=12)])
    boundary = len("".join(step.text for step in whole.steps[:5]))
    stop = whole.text[boundary - 2 : boundary + 2]
    stopped, unstopped = model.complete(
        Row(model.encode("Hi"), max_tokens=12, stop=ending) for ending in (stop, whole.text[-2:] + "\0")
    )
    assert (stopped.text, stopped.finish) == (whole.text[: whole.text.index(stop)], "stop")
    assert (unstopped.text, unstopped.finish) == (whole.text, "length")


def test_an_end_token_ends_the_reply_silently(model):
    [reply] = model.complete([Row([5], logit_bias=dict.fromkeys(model.end_ids, 100))])
    assert (reply.text, reply.finish, len(reply.ids)) == ("", "stop", 1)


def test_presence_is_paid_once_and_frequency_each_time(model):
    def count(**penalty):
        row = Row([5], max_tokens=6, repetition_penalty=1, logit_bias={40: 250}, **penalty)
        return model.complete([row])[0].ids.count(40)

    assert (count(presence_penalty=100), count(frequency_penalty=100)) == (6, 3)


def test_logprobs_and_scores_are_the_models_own(model):
    ids, steer = model.encode("Hi"), random_direction(model).steer(1)
    [reply] = model.complete([Row(ids, steer, 6, temperature=2, seed=0, logprobs=3)])
    logprobs = hooked_forward(model, ids + reply.ids, len(ids), steer)[0][len(ids) - 1 : -1].log_softmax(-1)
    expected = logprobs[range(6), reply.ids]
    np.testing.assert_allclose([step.logprob for step in reply.steps], expected, atol=1e-4)
    assert [token for token, _ in reply.steps[0].top_logprobs] == logprobs[0].topk(3).indices.tolist()
    empty, plain, steered = model.score([ids] * 3, [[], reply.ids, reply.ids], [None, None, steer])
    np.testing.assert_allclose(steered, expected, atol=1e-4)
    assert len(empty) == 0 and not np.allclose(plain, steered, atol=0.01)


def test_ids_without_a_token_are_never_sampled_or_shown(padded_model):
    model, head = padded_model, padded_model.network.lm_head.weight
    towards_padding = (head[-1] * model.network.model.norm.weight).numpy()
    steer = ss.Direction({2: towards_padding}).steer(1000)
    assert model.engine.logits(torch.tensor(towards_padding[None])).argmax() >= model.token_count
    rows = [Row([5], steer, 4, temperature=temperature) for temperature in (0, 1, 50)]
    assert max(step.token for step in model.stream(rows)) < model.token_count
    assert model.lens("Hi", steer).ids.max() < model.token_count


def test_a_prompt_over_the_limit_is_refused_and_one_under_it_ends_for_length(model):
    model.context_length = 40
    with pytest.raises(ss.SteerscopeError, match="40 tokens and the limit is 39"):
        model.complete([Row([7] * 40)])
    [reply] = model.complete([Row([7] * 38)])
    assert (len(reply.ids), reply.finish) == (2, "length")


def test_a_row_that_overflows_float16_stops_and_spoils_no_other(tiny_llama):
    model = ss.load(tiny_llama, device="cpu", dtype="float16")
    huge = random_direction(model, layer=0).steer(1e6, "all")
    rows = [Row(model.encode(LONG), huge, 4, logprobs=1), Row([5, 6], max_tokens=4)]
    broken, sound = model.complete(rows)
    assert (broken.finish, broken.text, sound.finish) == ("not_finite", "", "length")
    for call in (model.generate, model.lens):
        with pytest.raises(ss.SteerscopeError, match=r"overflowed.*float32"):
            call("Hi", huge)


def test_a_row_that_overflows_leaves_the_prompt_that_it_shares_sound(tiny_llama):
    model = ss.load(tiny_llama, device="cpu", dtype="float16")
    huge, plain = random_direction(model, layer=0).steer(1e6), Row(model.encode("Hi"), max_tokens=1)
    [[expected]] = [reply.steps for reply in model.complete([plain])]
    batch = model.batch()
    batch.add(replace(plain, intervention=huge))
    batch.add(plain)
    broken, beside = batch.step()
    batch.add(plain)
    [later] = batch.step()
    assert (broken.finish, beside.token, later.token) == ("not_finite", expected.token, expected.token)


def test_an_overflow_early_in_a_prompt_is_not_hidden(tiny_llama):
    model = ss.load(tiny_llama, device="cpu")

    class OverflowsSecondToken(torch.nn.Module):
        def forward(self, hidden):
            return hidden.index_fill(1, torch.tensor([1]), torch.inf)

    assert model.backend.packs
    model.blocks[0].mlp = OverflowsSecondToken()
    broken, before = model.complete([Row([5, 6, 7], max_tokens=1), Row([5], max_tokens=1)])
    assert (broken.finish, before.finish) == ("not_finite", "length")


def test_values_as_researchers_hold_them_are_understood(model):
    expected = model.generate("Hi", max_tokens=4, temperature=1, seed=3)
    message = {"role": "user", "content": "Hi"}
    assert model.generate(message, max_tokens=4, temperature=1, seed=np.int64(3), stop=None) == expected


def test_a_loaded_model_is_left_as_it_was_even_by_a_call_that_fails(tiny_model):
    network = copy.deepcopy(tiny_model.network).train()

    def snapshot():
        modules = [(sorted(vars(m)), len(m._forward_hooks), m.training) for m in network.modules()]
        return modules, network.config.to_dict(), network.config._attn_implementation

    before, model = snapshot(), ss.load(network, tiny_model.tokenizer)
    steer, batch = random_direction(model).steer(3), model.batch()
    expected = model.generate("Hi", max_tokens=5)
    batch.add(Row(model.encode("Hi"), steer))
    with model.blocks[1].register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        batch.step()
    assert snapshot() == before and len(batch) == 0
    batch.add(Row(model.encode("Hi"), max_tokens=5))
    assert "".join(step.text for _ in range(5) for step in batch.step()) == expected


def test_threads_do_not_steer_each_other(model):
    rows = mixed_rows(model)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda row: model.complete([row])[0].ids, rows))
    assert found == [reply.ids for reply in model.complete(rows)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_tokens": 0}, "max_tokens must be 1 or more"),
        ({"temperature": float("nan")}, "temperature"),
        ({"temperature": None}, "temperature must be a number, not None"),
        ({"presence_penalty": "1"}, "presence_penalty must be a number"),
        ({"logit_bias": None}, "logit_bias must map"),
        ({"top_p": 2}, "top_p"),
        ({"stop": [""]}, "stop"),
        ({"logit_bias": {10**6: 1}}, "logit_bias holds token"),
        ({"max_new_tokens": 3}, "no setting max_new_tokens.*max_tokens"),
        ({"intervention": [None, None]}, "1 prompts but 2 interventions"),
        ({"intervention": ss.Direction({0: np.ones(128)})}, r"steer\(strength\)"),
        ({"intervention": ss.Direction({0: np.ones(5)}).steer(1)}, "wrong width"),
        ({"intervention": ss.Direction({3: np.ones(128)}).steer(1)}, "no layer 3"),
    ],
)
def test_a_bad_setting_is_named(model, settings, message):
    with pytest.raises(ss.SteerscopeError, match=message):
        model.generate("Hi", **settings)


@pytest.mark.parametrize("prompts", [None, 3, [None]])
def test_what_is_not_a_prompt_is_refused(model, prompts):
    with pytest.raises(ss.SteerscopeError, match=r"prompt.*text"):
        model.generate(prompts)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.lens("Hi", position="x"), "position must be a whole number.*not 'x'"),
        (lambda model: model.lens("Hi", position=1.5), "position must be a whole number"),
        (lambda model: model.lens("Hi", top="3"), "top must be a whole number"),
        (lambda model: model.lens("Hi", tuned=True), "tuned must be a TunedLens"),
        (lambda model: model.lens("Hi", thinking="no"), "thinking must be True or False"),
        (lambda model: model.score(["Hi"], ["there"]), "token ids, not text"),
        (lambda model: model.residuals(["Hi"]), "must hold token ids"),
        (lambda model: model.complete(["Hi"]), "must be an ss.Row"),
        (lambda model: model.complete([Row("Hi")]), "must hold token ids"),
        (lambda model: model.label("Hi"), "id must be a whole number"),
        (lambda model: model.capture("Hi", replies=[3]), "reply must be text"),
        (lambda model: model.direction("sentiment", layer="1"), "layer must be a whole number"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(model, call, message):
    with pytest.raises(ss.SteerscopeError, match=message):
        call(model)
