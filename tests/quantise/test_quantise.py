import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save

from steerscope.api import load
from steerscope.errors import SteerscopeError
from steerscope.quantise import QUICK, QuantisationSettings, QuantisedWeights, measure_fidelity, quantise
from steerscope.reference import Reference
from tests.support.tiny import make_tiny


@pytest.fixture(scope="module")
def plain(original):
    return quantise(original, QUICK)


@pytest.mark.parametrize("folder", ["tiny_llama", "tiny_qwen2"])
def test_calibration_is_truer_than_plain_rounding_and_leaves_the_model_alone(folder, corpus, request):
    model = load(request.getfixturevalue(folder), device="cpu")
    before = {name: tensor.clone() for name, tensor in model.network.state_dict().items()}
    calibrated, rounded = (
        measure_fidelity(model, quantise(model, QuantisationSettings(method=method), corpus), corpus)
        for method in ("gptq", "plain")
    )
    assert 0 < calibrated.chat.kl < 0.8 * rounded.chat.kl
    assert 0 < calibrated.human.kl < 0.8 * rounded.human.kl
    assert all(torch.equal(before[name], tensor) for name, tensor in model.network.state_dict().items())


def test_zero_points_go_to_the_roles_that_ask_for_them(original):
    weights = quantise(original, QuantisationSettings(method="plain", zero_points=("qkv", "head")))
    having = {name.split(".")[-2] for name, p in weights.packed.items() if p.zero_points is not None}
    assert having == {"q_proj", "k_proj", "v_proj", "embed_tokens", "lm_head"}


def test_a_tied_head_is_stored_once_and_still_applied(tiny_llama):
    model = load(tiny_llama, device="cpu")
    weights = quantise(model, QUICK)
    weights.apply(model)
    assert "lm_head.weight" not in weights.packed
    np.testing.assert_array_equal(model.network.lm_head.weight, weights.array("model.embed_tokens.weight"))


def test_weights_survive_their_file(original, tmp_path):
    weights = quantise(original, QuantisationSettings(method="plain"))
    weights.save(tmp_path / "weights.safetensors")
    loaded = QuantisedWeights.load(tmp_path / "weights.safetensors")
    assert (loaded.config, loaded.token_count) == (weights.config, weights.token_count)
    np.testing.assert_equal(loaded.arrays(), weights.arrays())


def test_a_file_that_holds_no_whole_weights_is_named(plain, tmp_path):
    path = tmp_path / "weights.safetensors"
    plain.save(path)
    for content, message in [(path.read_bytes()[:-9], "cut short"), (save({}), "not quantised weights")]:
        path.write_bytes(content)
        with pytest.raises(SteerscopeError, match=f"{path.name}.*{message}"):
            QuantisedWeights.load(path)


def test_fidelity_is_the_divergence_that_the_reference_finds(original, plain, corpus):
    arrays = {name: tensor.numpy() for name, tensor in original.network.state_dict().items()}
    true, rounded = (
        np.concatenate([r.probabilities(r.forward(s.ids)[s.start :, -1]) for s in corpus.held_out.human])
        for r in (Reference(plain.config, a, plain.token_count) for a in (arrays, plain.arrays()))
    )
    measured = measure_fidelity(original, plain, corpus)
    assert measured.human.tokens == len(true)
    assert measured.human.kl == pytest.approx((true * np.log(true / rounded)).sum(-1).mean(), rel=1e-3)
    assert measured.human.agreement == pytest.approx((true.argmax(-1) == rounded.argmax(-1)).mean(), abs=2e-3)
    assert measured.float16_safe


@pytest.mark.parametrize(
    ("gains", "safe"),
    [
        pytest.param({"mlp.down_proj.weight": 1e3}, True, id="only the squares in a norm are too large"),
        pytest.param({"mlp.down_proj.weight": 5e4}, False, id="residual"),
        pytest.param({"mlp.up_proj.weight": 5e3, "mlp.down_proj.weight": 1e-3}, False, id="inside the MLP"),
        pytest.param({"self_attn.q_proj.bias": 400, "self_attn.k_proj.bias": 400}, False, id="scores"),
    ],
)
def test_activations_that_would_overflow_float16_are_found(gains, safe, corpus, tmp_path):
    def amplify(tensors):
        for name, gain in gains.items():
            tensors[f"model.layers.1.{name}"] *= gain

    model = load(make_tiny(tmp_path, "qwen2", edit=amplify), device="cpu")
    assert measure_fidelity(model, quantise(model, QUICK), corpus).float16_safe == safe


def test_weights_that_would_compute_something_else_are_refused(original, plain, corpus):
    misread = replace(plain, config=plain.config | {"rope_parameters": {"rope_theta": 500.0}})
    with pytest.raises(SteerscopeError, match="would not compute what this checkpoint does"):
        measure_fidelity(original, misread, corpus)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("model.norm.weight", np.nan, "not finite"),
        ("model.layers.1.mlp.up_proj.weight", -np.inf, "not finite"),
        ("model.layers.1.mlp.up_proj.weight", -1e7, "float16"),
        ("model.norm.weight", 1e5, "float16"),
    ],
)
def test_a_weight_that_cannot_be_stored_is_named(name, value, message, tmp_path):
    folder = make_tiny(tmp_path, edit=lambda tensors: tensors[name].put(3, value))
    with pytest.raises(SteerscopeError, match=f"{name}.*{message}"):
        quantise(load(folder), QUICK)


def test_a_width_that_fills_no_whole_blocks_is_named(tmp_path):
    with pytest.raises(SteerscopeError, match=r"down_proj\.weight has 250 columns"):
        quantise(load(make_tiny(tmp_path, intermediate_size=250)), QUICK)


def test_another_architecture_is_refused(tiny_gpt2):
    with pytest.raises(SteerscopeError, match="Llama, Qwen2 or Qwen3"):
        quantise(tiny_gpt2, QUICK)


def test_calibration_on_no_text_is_refused(original):
    with pytest.raises(SteerscopeError, match="more `replies` or `passages`"):
        quantise(original, QuantisationSettings(replies=0, passages=0))


def test_the_digest_follows_what_changes_the_weights():
    changes = [{}, {"method": "plain"}, {"zero_points": ()}, {"replies": 3}, {"text": "a"}, {"text": "b"}]
    assert len({QuantisationSettings(**change).digest for change in changes}) == len(changes)
    one, other = (QuantisationSettings(zero_points=roles) for roles in (["head", "down"], ["down", "head"]))
    assert one.digest == other.digest


def test_the_data_can_be_had_without_torch():
    check = "import sys, steerscope.quantise; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
