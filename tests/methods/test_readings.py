import numpy as np
import pytest

import steerscope as ss
from tests.methods.test_sources import WEIGHTS, write_dictionary
from tests.support.yardstick import hooked_forward, random_direction

PROMPT = "A class is a thing"


def random_probe(model, layer=1, point="residual"):
    spec = ss.CaptureSpec(layers=[layer], point=point)
    weights = random_direction(model, seed=1, length=0.5).vectors[1]
    return ss.Probe(model=model.identity, spec=spec, weights=weights, bias=0.3, norm=5)


def test_probes_and_directions_are_read_at_every_token_after_the_edits(tiny_model):
    probe, direction = random_probe(tiny_model), random_direction(tiny_model, layer=2)
    steer = random_direction(tiny_model, seed=1).steer(1, "all")
    readings = tiny_model.read(PROMPT * 50, {"probe": probe, "along": direction}, steer)
    residuals = hooked_forward(tiny_model, tiny_model.encode(PROMPT * 50), intervention=steer)[1]
    np.testing.assert_allclose(readings["probe"], probe.score(residuals[:, 2]), atol=1e-5)
    np.testing.assert_allclose(readings["along"], residuals[:, 3] @ direction.vectors[2] / 4, atol=1e-4)
    assert len(readings) > 256 and PROMPT in "".join(token.text for token in readings)
    assert readings[-1].readings == {name: values[-1] for name, values in readings.values.items()}


def test_a_reply_is_read_as_it_would_be_in_a_prompt(tiny_model):
    readers, ids = {"probe": random_probe(tiny_model, point="mlp")}, tiny_model.encode(PROMPT)
    [reply] = tiny_model.complete([ss.Row(ids, max_tokens=4, readers=readers)])
    [(_, output)] = tiny_model.forward([ss.Forward(ids + reply.ids[:-1], sites=[ss.Site(1, "mlp")])])
    expected = readers["probe"].score(output.activations[:, 0])
    np.testing.assert_allclose(reply.readings["probe"], expected[len(ids) - 1 :], atol=1e-5)
    np.testing.assert_allclose(tiny_model.read(PROMPT, readers)["probe"], expected[: len(ids)], atol=1e-5)


def test_steering_acts_only_where_the_probe_fires(tiny_model):
    probe, direction = random_probe(tiny_model, layer=0), random_direction(tiny_model)
    plain = tiny_model.read(PROMPT, {"probe": probe, "along": direction})
    threshold = float(np.sort(plain["probe"])[5:7].mean())
    for when, fires in (probe.above, plain["probe"] > threshold), (probe.below, plain["probe"] < threshold):
        steered = tiny_model.read(
            PROMPT, {"along": direction}, direction.steer(1, "all", when=when(threshold))
        )
        np.testing.assert_allclose(steered["along"] - plain["along"], 4 * fires, atol=1e-4)


def test_a_probe_keeps_to_its_point(tiny_model):
    probe = random_probe(tiny_model, point="mlp")
    assert probe.steer(1, positions=[2]).edits[0].site == probe.project_out().edits[0].site == (1, "mlp")
    scores = probe.score(tiny_model.capture(PROMPT, 1, "all", point="mlp"))
    np.testing.assert_allclose(tiny_model.read(PROMPT, {"p": probe})["p"], scores, atol=1e-5)
    with pytest.raises(ss.SteerscopeError, match="reads the mlp, but this capture is of the residual"):
        probe.score(tiny_model.capture(PROMPT, 1))


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("architecture", ["standard", "jumprelu", "gated", "topk"])
def test_a_features_reader_and_gate_agree_with_its_encoder(tmp_path, architecture, centred):
    loading = {"model_name": "gpt2", "model_from_pretrained_kwargs": {"center_writing_weights": centred}}
    sae = ss.SparseAutoencoder.load(
        write_dictionary(tmp_path, {"architecture": architecture, "k": 2} | loading), 3
    )
    rows = np.random.default_rng(1).normal(size=(200, 4))
    for feature, expected in enumerate(sae.encode(rows).T):
        np.testing.assert_allclose(sae.feature(feature)(rows), expected, atol=1e-5)
        if architecture != "topk":
            gate = sae.feature(feature).above(0.01)
            assert (rows @ gate.vector > gate.threshold).tolist() == (expected > 0.01).tolist()


def test_a_top_k_feature_is_no_gate(tmp_path):
    sae = ss.SparseAutoencoder.load(write_dictionary(tmp_path, {"architecture": "topk", "k": 2}), 3)
    with pytest.raises(ss.SteerscopeError, match="top-k feature"):
        sae.feature(0).above(1)
    with pytest.raises(ss.SteerscopeError, match="no feature"):
        sae.feature(len(WEIGHTS["W_dec"]))


def test_a_feature_is_read_in_text_that_starts_as_in_training(tiny_model, tmp_path):
    shapes = {"W_enc": (128, 9), "b_enc": 9, "W_dec": (9, 128), "b_dec": 128}
    weights = {name: np.random.default_rng(0).normal(size=size).astype("f4") for name, size in shapes.items()}
    sae = ss.SparseAutoencoder.load(write_dictionary(tmp_path, {"prepend_bos": True}, weights=weights), 1)
    with pytest.raises(ss.SteerscopeError, match="Pass prepend_bos=True"):
        tiny_model.read(PROMPT, {"f": sae.feature(2)}, raw=True)
    found = tiny_model.read(PROMPT, {"f": sae.feature(2)}, raw=True, prepend_bos=True)["f"][1:]
    listed = [dict(features).get(2, 0) for _, features in tiny_model.top_features(PROMPT, sae, 9, raw=True)]
    np.testing.assert_allclose(found, listed, atol=1e-3)


def test_bad_readers_are_explained(tiny_model, padded_model):
    direction = random_direction(tiny_model)
    for readers, message in [
        ({}, "nothing to read"),
        (direction, "by name"),
        ({"a": direction.steer(1)}, "not Intervention"),
        ({"a": direction + random_direction(tiny_model, 2)}, "of one layer"),
        ({"a": random_probe(padded_model)}, "made for"),
    ]:
        with pytest.raises(ss.SteerscopeError, match=message):
            tiny_model.read(PROMPT, readers)
    with pytest.raises(ss.SteerscopeError, match="no reading 'b', only 'a'"):
        tiny_model.read(PROMPT, {"a": direction})["b"]


def test_a_probe_of_the_mlp_never_acts_on_the_residual(tiny_model):
    prompts = [f"Take {n} coins{'?' if n % 2 else '.'}" for n in range(40)]
    probe = ss.Probe.fit(tiny_model.capture(prompts, 1, point="mlp"), [n % 2 == 1 for n in range(40)])
    assert probe.steer(1).edits[0].point == probe.project_out().edits[0].point == "mlp"
    with pytest.raises(ss.SteerscopeError, match="reads layer 1's mlp"):
        _ = probe.direction
