import json

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from steerscope.core import Direction, write_control_vector
from steerscope.errors import SteerscopeError
from steerscope.methods.autoencoders import SparseAutoencoder
from steerscope.methods.sources import read_direction
from tests.core.examples import MODEL, OTHER_MODEL, direction, probe

VECTOR = np.array([1, -2, 0.5, 4], np.float32)
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    name: RANDOM.normal(size=shape).astype(np.float32)
    for name, shape in {"W_enc": (4, 9), "W_dec": (9, 4), "b_dec": 4}.items()
} | {
    name: RANDOM.normal(size=9).astype(np.float32)
    for name in ("b_enc", "b_gate", "b_mag", "r_mag", "threshold")
}


def write_gguf(path, tensors, architecture="controlvector"):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_int32("controlvector.layer_count", len(tensors))
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_dictionary(folder, config, file="sae_weights.safetensors", weights=WEIGHTS):
    folder.mkdir(exist_ok=True)
    (folder / "cfg.json").write_text(json.dumps(config))
    save_file(weights, folder / file)
    return folder


def test_a_control_vector_keeps_its_layers_and_lengths(tmp_path):
    path = write_gguf(tmp_path / "v.gguf", {"direction.0": VECTOR, "direction.5": 2 * VECTOR})
    assert read_direction(path, MODEL) == Direction({0: VECTOR, 5: 2 * VECTOR}, model=MODEL)


def test_an_exported_control_vector_has_llama_cpps_layout_and_remembers_its_model(tmp_path):
    write_control_vector(direction(), tmp_path / "v.gguf")
    tensors = {
        t.name: (t.tensor_type.name, t.data.tolist()) for t in gguf.GGUFReader(tmp_path / "v.gguf").tensors
    }
    assert tensors == {"direction.2": ("F32", [3, 0, -4, 0]), "direction.5": ("F32", [0, 1, 0, 0])}
    assert read_direction(tmp_path / "v.gguf") == direction()
    with pytest.raises(SteerscopeError, match="another model"):
        read_direction(tmp_path / "v.gguf", OTHER_MODEL)
    assert read_direction(tmp_path / "v.gguf", OTHER_MODEL, transfer=True).model == OTHER_MODEL


def test_layer_0_is_never_exported(tmp_path):
    with pytest.raises(SteerscopeError, match="cannot steer layer 0"):
        write_control_vector(Direction({0: VECTOR}), tmp_path / "v.gguf")


@pytest.mark.parametrize(
    ("tensors", "architecture", "message"),
    [
        ({"direction.1": VECTOR}, "llama", "not a control vector"),
        ({"direction.1": VECTOR[:3]}, "controlvector", "wrong width"),
        ({"direction.6": VECTOR}, "controlvector", "no layer 6"),
        ({"direction.1": VECTOR * np.nan}, "controlvector", "NaN"),
        ({"direction.1": VECTOR * 0}, "controlvector", "all zeros"),
    ],
)
def test_a_wrong_control_vector_says_what_is_wrong(tmp_path, tensors, architecture, message):
    with pytest.raises(SteerscopeError, match=message):
        read_direction(write_gguf(tmp_path / "v.gguf", tensors, architecture), MODEL)


@pytest.mark.parametrize("name", ["v.gguf", "v.npy", "v.direction"])
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    write_control_vector(Direction({2: np.ones(8)}), tmp_path / "v.gguf")
    np.save(tmp_path / "v.npy", VECTOR)
    direction().save(tmp_path / "v.direction")
    whole = (tmp_path / name).read_bytes()
    for size in range(0, len(whole), 4):
        (tmp_path / "cut").write_bytes(whole[:size])
        with pytest.raises(SteerscopeError):
            read_direction(tmp_path / "cut", layer=2)


def test_plain_arrays_are_placed_by_option_name_or_row(tmp_path):
    np.save(tmp_path / "bare.npy", VECTOR.astype(np.float64)[None])
    np.save(tmp_path / "rows.npy", np.eye(6)[3][:, None] * VECTOR)
    save_file({"layer_3": VECTOR.astype(ml_dtypes.bfloat16)}, tmp_path / "named.safetensors")
    (tmp_path / "named.json").write_text(json.dumps({"3": VECTOR.tolist()}))
    expected = Direction({3: VECTOR}, model=MODEL)
    assert read_direction(tmp_path / "bare.npy", MODEL, layer=3) == expected
    for name in ("rows.npy", "named.safetensors", "named.json"):
        assert read_direction(tmp_path / name, MODEL) == expected
    with pytest.raises(SteerscopeError, match="which layer"):
        read_direction(tmp_path / "bare.npy", MODEL)


def test_pickles_are_not_opened(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "vector.pt").write_bytes(b"PK\3\4")
    for name, message in (("objects.npy", "array of numbers"), ("vector.pt", "numpy.save")):
        with pytest.raises(SteerscopeError, match=message):
            read_direction(tmp_path / name, MODEL, layer=1)


def test_a_file_the_size_of_a_model_is_refused_unread(tmp_path):
    with (tmp_path / "model.gguf").open("wb") as file:
        file.truncate(300 * 2**20)
    with pytest.raises(SteerscopeError, match="300 MiB, and the limit is 256"):
        read_direction(tmp_path / "model.gguf")


def test_a_probe_is_a_direction(tmp_path):
    probe().save(tmp_path / "risk.probe")
    assert read_direction(tmp_path / "risk.probe", MODEL) == probe().direction


@pytest.mark.parametrize(
    ("folder", "config", "file"),
    [
        ("a", {"metadata": {"hook_name": "blocks.3.hook_resid_post"}}, "sae_weights.safetensors"),
        ("a", {"hook_name": "blocks.4.hook_resid_pre"}, "sae_weights.safetensors"),
        ("a", {"hook_point": "blocks.3.hook_resid_post"}, "sae_weights.safetensors"),
        ("layers.3", {"k": 2}, "sae.safetensors"),
    ],
)
def test_a_feature_is_its_decoder_row_at_the_dictionarys_layer(tmp_path, folder, config, file):
    feature = read_direction(write_dictionary(tmp_path / folder, config, file), MODEL, feature=8)
    assert feature == Direction({3: WEIGHTS["W_dec"][8]}, model=MODEL)
    assert feature.steer(1).edits[0].feature == 8


@pytest.mark.parametrize(
    ("hook", "feature", "message"),
    [
        ("blocks.3.hook_mlp_out", 0, "not the residual stream"),
        ("blocks.0.hook_resid_pre", 0, "the embedding"),
        ("blocks.3.hook_resid_post", 9, "features 0 to 8"),
        ("blocks.3.hook_resid_post", -1, "features 0 to 8"),
        ("blocks.3.hook_resid_post", None, "--feature"),
    ],
)
def test_a_wrong_hook_or_feature_is_refused(tmp_path, hook, feature, message):
    with pytest.raises(SteerscopeError, match=message):
        read_direction(write_dictionary(tmp_path, {"hook_name": hook}), MODEL, feature=feature)


@pytest.mark.parametrize("architecture", ["standard", "jumprelu", "gated", "topk", "sparsify"])
def test_top_features_follow_each_architectures_definition(tmp_path, architecture):
    w, rows = WEIGHTS, np.random.default_rng(1).normal(size=(20, 4))
    projected = (rows - w["b_dec"]) @ w["W_enc"]
    plain = np.maximum(projected + w["b_enc"], 0)
    expected = {
        "standard": plain,
        "jumprelu": plain * (plain > w["threshold"]),
        "gated": np.maximum(projected * np.exp(w["r_mag"]) + w["b_mag"], 0) * (projected + w["b_gate"] > 0),
    }.get(architecture, plain * (plain >= np.sort(plain)[:, -2:-1]))
    if architecture == "sparsify":
        weights = w | {"encoder.weight": w["W_enc"].T.copy(), "encoder.bias": w["b_enc"].copy()}
        write_dictionary(tmp_path, {"k": 2}, "sae.safetensors", weights)
    else:
        write_dictionary(tmp_path, {"architecture": architecture, "k": 2})
    listed = SparseAutoencoder.load(tmp_path, layer=3).top_features(rows, 3)
    assert listed == [
        [(i, pytest.approx(r[i], abs=1e-5)) for i in np.argsort(-r)[:3] if r[i]] for r in expected
    ]


@pytest.mark.parametrize(
    ("k", "count", "message"), [(None, 3, "k = None"), (10, 3, "k = 10 of 9"), (2, -1, "count must be 1")]
)
def test_features_that_cannot_be_listed_are_refused(tmp_path, k, count, message):
    dictionary = SparseAutoencoder.load(write_dictionary(tmp_path, {"architecture": "topk", "k": k}), layer=3)
    with pytest.raises(SteerscopeError, match=message):
        dictionary.top_features(np.ones((1, 4)), count)
