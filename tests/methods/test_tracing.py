import json

import numpy as np
import pytest
import torch

import steerscope as ss
from steerscope.methods import tracing
from steerscope.methods.steps import finish

CLEAN, CORRUPT = "If the class is a name", "If the object is a name"
TOKENS = {"answer": " value", "rival": " type"}


def patched_by_hand(model, clean, corrupt, module, position):
    """The last logits of `corrupt`, with one output of `module` from `clean`, by hooks on transformers."""
    kept = []

    def hook(_module, _inputs, output):
        hidden = output if torch.is_tensor(output) else output[0]
        kept.append(hidden[0, position].clone())
        hidden[0, position] = kept[0]

    with torch.no_grad(), module.register_forward_hook(hook):
        return [model.network(torch.tensor([ids])).logits[0, -1] for ids in (clean, corrupt)][1]


@pytest.mark.parametrize(("point", "part"), [("residual", ""), ("attention", "self_attn"), ("mlp", "mlp")])
def test_each_cell_is_a_patch_by_hand(tiny_model, point, part):
    trace = tiny_model.trace(CLEAN, CORRUPT, **TOKENS, point=point, raw=True)
    clean, corrupt = (tiny_model.encode(text, raw=True) for text in (CLEAN, CORRUPT))
    answer, rival = tiny_model.encode(" value type", raw=True)
    assert trace.effects.shape == (3, len(corrupt)) and np.ptp(trace.effects) > 0.1
    for layer, position in np.ndindex(trace.effects.shape):
        logits = patched_by_hand(
            tiny_model, clean, corrupt, tiny_model.blocks[layer].get_submodule(part), position
        )
        assert trace.effects[layer, position] == pytest.approx(
            float(logits[answer] - logits[rival]), abs=1e-4
        )


def test_the_last_residual_recovers_the_clean_log_probability(padded_model):
    trace = padded_model.trace(CLEAN, CORRUPT, " value", layers=[2, 0])
    [[expected]] = padded_model.score([padded_model.encode(CLEAN)], [padded_model.encode(" value", raw=True)])
    assert trace.layers == [2, 0] and trace.clean == pytest.approx(expected, abs=1e-4)
    assert trace.recovered[0, -1] == pytest.approx(1, abs=1e-3) and not trace.recovered[:, 0].any()
    assert json.loads(json.dumps(trace.to_dict()))["effects"] == trace.effects.tolist()


def test_the_plain_back_end_gives_the_same_map(tiny_model):
    plain = ss.load(tiny_model.network, tiny_model.tokenizer, backend="plain")
    found, expected = (model.trace(CLEAN, CORRUPT, 5, point="mlp", raw=True) for model in (plain, tiny_model))
    np.testing.assert_allclose(found.effects, expected.effects, atol=1e-4)


def test_small_steps_give_the_same_map(tiny_model):
    ids = [tiny_model.encode(text, raw=True) for text in (CLEAN, CORRUPT)]
    assert max(tracing.trace_in_steps(tiny_model, *ids, 5, 6, tokens_per_pass=8)) <= 3 * len(ids[0])
    small = finish(tracing.trace_in_steps(tiny_model, *ids, 5, 6, tokens_per_pass=8))
    np.testing.assert_allclose(
        small.effects, tiny_model.trace(CLEAN, CORRUPT, 5, 6, raw=True).effects, atol=1e-4
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"corrupt": "If the object"}, r"has 6 tokens .* has 3, .* From position 2 they read \[' class'"),
        ({"corrupt": CLEAN}, "are the same"),
        ({"answer": " value type"}, "must be one token, but ' value type' is 2: ' value', ' type'"),
        ({"answer": ""}, "The answer is empty"),
        ({"answer": None}, "a token's text or id"),
        ({"rival": " value"}, "the same token"),
        ({"rival": 10**6}, "The rival holds token 1000000"),
        ({"point": "embedding"}, "one of residual, attention, mlp"),
        ({"layers": [3]}, "no layer 3"),
        ({"layers": []}, "layers is empty"),
        ({"seed": 1}, "no option seed"),
    ],
)
def test_a_bad_trace_is_explained(tiny_model, changes, message):
    with pytest.raises(ss.SteerscopeError, match=message):
        tiny_model.trace(**{"clean": CLEAN, "corrupt": CORRUPT, **TOKENS, "raw": True} | changes)


def test_too_large_a_map_is_refused(tiny_model, monkeypatch):
    monkeypatch.setattr(tracing, "MAX_CELLS", 10)
    with pytest.raises(ss.SteerscopeError, match="the limit is 10"):
        tiny_model.trace(CLEAN, CORRUPT, **TOKENS)
