from dataclasses import replace

import numpy as np
import pytest
import torch

import steerscope as ss
from steerscope.core import EMBEDDING, Edit, Forward, Site
from steerscope.model.fingerprint import LiveFingerprint
from tests.support.yardstick import hooked_forward, random_direction

IDS = list(range(20, 32))


@pytest.fixture
def model(tiny_model):
    return ss.Model(tiny_model.network, tiny_model.tokenizer, tiny_model.checkpoint)


def patch(layer, position):
    edit = Edit(kind="patch", layer=layer, positions=(position,), vector=np.ones(128))
    return ss.Intervention(edits=(edit,))


def test_patched_texts_share_their_unedited_beginning_and_nothing_after_it(model, passes):
    cells = [(layer, position) for layer in (0, 1) for position in (4, 9)]
    requests = [Forward(IDS, patch(*cell), positions=[-1], tokens=[7, 8]) for cell in cells]
    found = dict(model.forward(requests))
    assert passes == [9 + sum(len(IDS) - position for _, position in cells)]
    plain = dict(ss.Model(model.network, model.tokenizer, backend="plain").forward(requests))
    for index, output in found.items():
        np.testing.assert_allclose(output.logits, plain[index].logits, atol=1e-4)


def test_a_shallow_request_leaves_a_whole_kv_cache_for_a_deep_one(model):
    model.backend.limits = replace(model.backend.limits, pass_tokens=1)
    found = dict(model.forward([Forward(IDS, sites=[EMBEDDING]), Forward([*IDS, 5], None, [Site(2)], [-1])]))
    expected = hooked_forward(model, [*IDS, 5])[1][-1, -1]
    np.testing.assert_allclose(found[1].activations[0, 0], expected, atol=1e-4)


def test_the_head_runs_no_block_once_it_has_seen_their_outputs(model, monkeypatch):
    logits, residuals = hooked_forward(model, IDS)
    model.logits(residuals[:1, 0])
    monkeypatch.setattr(type(model.blocks[0]), "forward", lambda *_, **__: pytest.fail("A block ran."))
    torch.testing.assert_close(model.logits(residuals[:, -1]), logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("backend", ["packed", "plain"])
def test_a_capture_can_hold_both_sides_of_an_edit(model, backend):
    model, direction = ss.Model(model.network, model.tokenizer, backend=backend), random_direction(model)
    spec = ss.CaptureSpec(layers=(0, 1), position="all")
    [reply] = model.complete([ss.Row(IDS, direction.steer(1, [3]), 2, capture=spec, capture_after=True)])
    expected = np.zeros((len(IDS), 2, 128))
    expected[3, 1] = direction.vectors[1]
    np.testing.assert_allclose(reply.steps[-1].captured_after - reply.steps[-1].captured, expected, atol=1e-5)


def test_a_live_model_is_fingerprinted_once_for_each_call(model, monkeypatch):
    live, calls, current = ss.load(model.network, model.tokenizer), [], LiveFingerprint.current
    steer = random_direction(live).steer(1)
    monkeypatch.setattr(LiveFingerprint, "current", lambda self: calls.append(1) or current(self))
    live.generate(["Hi"] * 5, max_tokens=1)
    assert not calls
    live.generate(["Hi"] * 5, steer, max_tokens=1)
    live.score([IDS] * 5, [[7]] * 5, steer)
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Forward(IDS), "asks for nothing"),
        (Forward(IDS, sites=[Site(3)]), "no layer 3"),
        (Forward(IDS, sites=[Site(-1)]), "no layer -1"),
        (Forward(IDS, sites=[Site(1, "heads")]), "point is one of"),
        (Forward(IDS, sites=[1]), "must be an ss.Site"),
        (Forward(IDS, tokens=[7], positions=[12]), "no position 12 in a text of 12"),
        (Forward(IDS, tokens=[7], positions=3), "positions must be a list"),
        (Forward(IDS, tokens=[10**6]), "tokens holds token"),
        (Forward(IDS, tokens=["Paris"]), "must hold token ids"),
        (Forward(IDS, tokens=[[7], [8]]), r"\[k\] or \[positions, k\]"),
        ("Hi", "must be an ss.Forward"),
    ],
)
def test_a_bad_request_is_named(model, request_, message):
    with pytest.raises(ss.SteerscopeError, match=message):
        list(model.forward([request_]))


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        ([13], "position 13.*12 tokens, and the last position that is run is 12"),
        ([-13], "position -13"),
        ([11, -1], "one token"),
    ],
)
def test_an_edit_that_could_never_act_as_written_is_refused(model, positions, message):
    with pytest.raises(ss.SteerscopeError, match=message):
        model.complete([ss.Row(IDS, random_direction(model).steer(1, positions), max_tokens=2)])


def test_an_unknown_back_end_is_refused_before_loading():
    with pytest.raises(ss.SteerscopeError, match=r"no back end 'fast'.*packed or plain"):
        ss.load("no/such-model", backend="fast")
