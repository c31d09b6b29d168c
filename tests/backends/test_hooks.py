"""A user's own torch hooks see one whole text in each pass, and give transformers' own result."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import steerscope as ss
from tests.support.yardstick import hooked_forward, random_direction

PROMPTS = ["Tell me about the sea.", "Tell me about a class statement, and its names."]


@pytest.fixture(params=["packed", "plain"])
def model(request, tiny_model):
    return ss.load(copy.deepcopy(tiny_model.network), tiny_model.tokenizer, backend=request.param)


def set_tenth(_module, _args, out):
    out[0, 9] = 3.0


def set_tenth_of_prompt(_module, _args, out):
    if out.shape[1] > 1:
        out[0, 9] = 3.0


def transformers_reply(model, ids):
    return model.network.generate(torch.tensor([ids]), max_new_tokens=5)[0, len(ids) :].tolist()


@pytest.mark.parametrize("name", ["model.layers.0", "model.layers.1.mlp", "model.norm", "lm_head"])
def test_a_hook_that_sets_one_position_gives_transformers_lens_and_scores(model, name):
    texts = [model.encode(prompt) for prompt in PROMPTS]
    unhooked = model.lens(PROMPTS[0], position="all").probs
    with model.network.get_submodule(name).register_forward_hook(set_tenth):
        logits, residuals = hooked_forward(model, texts[0])
        probs = logits.softmax(-1).topk(10).values
        np.testing.assert_allclose(model.lens(PROMPTS[0], position="all").probs[:, -1], probs, atol=1e-5)
        np.testing.assert_allclose(model.lens(PROMPTS[0], position=3).probs[-1], probs[3], atol=1e-5)
        if name != "lm_head":  # which sees only the last position, unless logits are asked for
            np.testing.assert_allclose(model.residuals(texts)[0], residuals, atol=1e-5)
        [scores] = model.score([texts[0][:8]], [[*texts[0][8:], 7]])
    expected = logits.log_softmax(-1)[range(7, len(logits)), [*texts[0][8:], 7]]
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert not np.allclose(unhooked[:, -1], probs, atol=1e-3)


def test_a_hook_added_to_a_waiting_batch_gives_transformers_replies(model):
    texts, batch, steps = [model.encode(prompt) for prompt in PROMPTS], model.batch(), []
    unhooked = [transformers_reply(model, ids) for ids in texts]

    def replies():
        indices = [batch.add(ss.Row(ids, max_tokens=5), "an owner") for ids in texts]
        while batch:
            steps.extend(batch.step())
        return [[step.token for step in steps if step.index == index] for index in indices]

    assert replies() == unhooked
    with model.blocks[0].register_forward_hook(set_tenth_of_prompt):
        assert replies() == [transformers_reply(model, ids) for ids in texts] != unhooked
    assert replies() == unhooked


def test_a_hook_is_given_its_own_module_and_no_hidden_pass(model):
    seen, ids = [], model.encode("Hi")
    with model.blocks[1].register_forward_hook(
        lambda module, _args, out: seen.append((module, out.shape[1]))
    ):
        model.lens("Hi", random_direction(model).steer(1, point="mlp"))
    assert seen == [(model.blocks[1], len(ids))]


def test_hooks_that_transformers_leaves_behind_do_not_slow_the_model(model):
    model.network(torch.tensor([[5]]), output_hidden_states=True)
    assert model.blocks[0]._forward_hooks and not model.backend.hooked


def test_our_own_hooks_stay_in_their_thread_and_are_removed(model):
    rows = [ss.Row([5, 6], random_direction(model, seed=seed).steer(3), 12) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda row: model.complete([row])[0].ids, rows))
    assert found == [reply.ids for reply in model.complete(rows)]
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.network.modules())


def test_a_forward_that_is_replaced_after_first_use_is_run_as_transformers_runs_it(model):
    ids, block = model.encode(PROMPTS[0]), model.blocks[1]
    model.generate(PROMPTS[0], max_tokens=2)
    original = block.forward
    block.forward = lambda *args, **kwargs: 2 * original(*args, **kwargs)
    assert model.complete([ss.Row(ids, max_tokens=5)])[0].ids == transformers_reply(model, ids)


def test_what_a_hook_keeps_can_be_trained_on(model):
    kept, layer = [], torch.nn.Linear(model.identity.hidden_size, 1)
    with model.blocks[0].register_forward_hook(lambda _module, _args, out: kept.append(out)):
        model.generate(PROMPTS[0], max_tokens=2)
    layer(kept[0]).sum().backward()
    assert layer.weight.grad.any()
