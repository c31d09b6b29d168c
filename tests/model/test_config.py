import json
import shutil
import subprocess
import sys

import pytest

import steerscope as ss
from steerscope.export.architecture import check_exportable
from steerscope.model import open_checkpoint

LINEAR = {"rope_type": "linear", "factor": 2.0}


@pytest.fixture
def changed(tiny_llama, tmp_path):
    def change(fields):
        folder = shutil.copytree(tiny_llama, tmp_path / "copy")
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | fields))
        return folder

    return change


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rope_theta": None}, "rope_theta must be a valid number, not null"),
        ({"rope_theta": float("inf")}, "rope_theta must be a finite"),
        ({"hidden_size": "128"}, 'hidden_size must be a valid integer, not "128"'),
        ({"vocab_size": 1400.0}, "vocab_size must be a valid integer"),
        ({"num_hidden_layers": None}, "num_hidden_layers must"),
        ({"num_attention_heads": 0}, "num_attention_heads must be greater than 0"),
        ({"num_key_value_heads": True}, "num_key_value_heads must"),
        ({"max_position_embeddings": None}, "max_position_embeddings must"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers must be less than"),
        ({"attention_bias": None}, "attention_bias must"),
        ({"model_type": "mistral", "rms_norm_eps": float("nan")}, "rms_norm_eps must be a finite"),
        ({"rms_norm_eps": None}, "rms_norm_eps must"),
        ({"tie_word_embeddings": "false"}, "tie_word_embeddings must be a valid boolean"),
        ({"model_type": ["llama"]}, "model_type must be a valid string"),
        ({"architectures": [None]}, "architectures.0 must be a valid string"),
        ({"rope_scaling": "linear"}, "rope_scaling must be an object"),
        ({"rope_scaling": LINEAR | {"factor": None}}, "rope_scaling.factor must"),
        ({"rope_scaling": {"type": ["linear"]}}, "rope_scaling.type must"),
        ({"rope_parameters": LINEAR | {"rope_theta": None}}, "rope_parameters.rope_theta must"),
    ],
)
def test_a_field_that_a_site_reads_is_refused_from_the_file_alone(changed, fields, message):
    with pytest.raises(ss.SteerscopeError, match=f"config.json, {message}"):
        check_exportable(open_checkpoint(changed(fields)).config)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"attention_dropout": "none"}, "attention_dropout"),
        ({"auto_map": None}, "auto_map"),
        ({"dtype": "half precision"}, "dtype"),
        ({"hidden_act": "sliu"}, "hidden_act"),
        ({"id2label": {"first": "yes"}}, "id2label"),
        ({"use_cache": None, "pad_token_id": "0"}, "(use_cache|pad_token_id)"),
        ({"model_type": "mistral", "hidden_size": "128"}, "hidden_size"),
        ({"model_type": "mistral", "rope_theta": None}, "rope_theta"),
        ({"model_type": "mistral", "rope_scaling": LINEAR | {"factor": None}}, "rope_scaling"),
        ({"model_type": "mistral", "rope_parameters": {"rope_theta": None}}, "rope_parameters.rope_theta"),
    ],
)
def test_any_other_field_that_transformers_cannot_use_is_named(changed, fields, named):
    with pytest.raises(ss.SteerscopeError, match=rf"config.json, transformers cannot use {named}\. "):
        ss.load(changed(fields))


def test_a_size_under_an_architectures_own_name_is_named(changed):
    folder = changed({})
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2", "n_layer": None}))
    with pytest.raises(ss.SteerscopeError, match="cannot use n_layer"):
        _ = open_checkpoint(folder).identity


@pytest.mark.parametrize(
    "fields",
    [
        dict.fromkeys(["head_dim", "rope_scaling", "architectures", "quantization_config", "dtype"]),
        {"rope_theta": None, "rope_parameters": {"rope_theta": 10000}},
        {"return_dict": None},
        {"return_dict": False},
    ],
)
def test_a_null_that_transformers_understands_changes_nothing(changed, fields, tiny_model):
    folder = changed(fields)
    check_exportable(open_checkpoint(folder).config)
    model = ss.load(folder, device="cpu")
    assert model.generate("Hi", max_tokens=6) == tiny_model.generate("Hi", max_tokens=6)


def test_the_command_line_names_the_field_without_a_traceback(changed, tmp_path):
    command = ["export", changed({"rope_theta": None}), "--out", tmp_path / "out"]
    result = subprocess.run([sys.executable, "-m", "steerscope", *command], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("Error:")
    assert "rope_theta" in result.stderr
