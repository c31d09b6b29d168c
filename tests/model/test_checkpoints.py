import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import steerscope as ss
from steerscope.model import open_checkpoint
from tests.support.tiny import make_adapter, make_tiny

PAIRS = [ss.Pair("Well?", f"Yes, number {n} is lovely.", f"No, {n} is awful.") for n in range(8)]


@pytest.fixture
def folder(tiny_llama, tmp_path):
    return shutil.copytree(tiny_llama, tmp_path / "copy")


def change_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_the_fingerprint_ignores_sharding_file_format_and_widening(tmp_path):
    whole = make_tiny(tmp_path / "whole", dtype="bfloat16")
    sharded = make_tiny(tmp_path / "sharded", dtype="bfloat16", shards=3)
    model = ss.load(sharded, device="cpu")
    pickled = shutil.copytree(whole, tmp_path / "pickled", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(model.network.state_dict(), pickled / "pytorch_model.bin")
    assert model.network.dtype == torch.float32
    fingerprints = [open_checkpoint(path).fingerprint for path in (whole, sharded, pickled)]
    assert set(fingerprints) == {ss.load(model.network).identity.fingerprint}


def test_the_fingerprint_follows_a_file_that_is_overwritten(folder):
    def nudge(tensors):
        tensors["model.norm.weight"][0] += 1e-6

    before = open_checkpoint(folder).fingerprint
    assert open_checkpoint(make_tiny(folder, edit=nudge)).fingerprint != before


def test_a_known_checkpoint_opens_without_torch(tiny_llama):
    expected = open_checkpoint(tiny_llama).fingerprint
    code = (
        "import sys, steerscope; assert 'numpy' not in sys.modules;"
        "from steerscope.model import open_checkpoint;"
        "print(open_checkpoint(sys.argv[1]).identity.fingerprint, 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tiny_llama], text=True)
    assert output.split() == [expected, "False"]


def test_a_hub_name_opens_at_a_revision_with_its_licence():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    checkpoint = open_checkpoint(f"{name}@main")
    assert (checkpoint.name, len(checkpoint.revision), checkpoint.config["model_type"]) == (name, 40, "llama")
    assert checkpoint.licence.name == "apache-2.0"


def test_a_folders_licence_is_read(folder):
    assert open_checkpoint(folder).licence.name is None
    (folder / "README.md").write_bytes(
        b"\xef\xbb\xbf---\r\nlicense: other\r\nlicense_name: lab-1.0\r\n---\r\nA model."
    )
    (folder / "LICENSE.txt").write_text("Use it kindly.")
    licence = open_checkpoint(folder).licence
    assert (licence.name, licence.text, licence.url) == ("lab-1.0", "Use it kindly.", None)
    (folder / "README.md").write_text("---\nlicense: [mit\n---\n")
    with pytest.raises(ss.SteerscopeError, match="header of"):
        _ = open_checkpoint(folder).licence


def test_an_adapter_is_merged_and_takes_its_bases_directions_only_by_transfer(
    tiny_model, tiny_llama, tmp_path
):
    from peft import PeftModel

    adapter = make_adapter(tmp_path / "adapter", tiny_llama)
    model = ss.load(adapter, device="cpu")
    unmerged = ss.load(PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny_llama), adapter))
    np.testing.assert_allclose(model.lens("Hi").probs, unmerged.lens("Hi").probs, atol=1e-4)
    assert model.generate("Hi", max_tokens=6) != tiny_model.generate("Hi", max_tokens=6)

    direction = tiny_model.direction(PAIRS, layer=1) * 0.5
    with pytest.raises(ss.SteerscopeError, match=r"another model.*transfer"):
        model.generate("Hi", direction.steer(1))
    moved = model.transfer(direction)
    assert moved.model == model.identity
    assert moved.norms[1] == pytest.approx(model.direction(PAIRS, layer=1).norms[1], rel=0.1)
    assert moved.norms[1] != pytest.approx(direction.norms[1], rel=0.02)
    np.testing.assert_allclose(
        moved.vectors[1] / moved.norms[1], direction.vectors[1] / direction.norms[1], atol=1e-6
    )


def test_added_tokens_are_read_and_written(tmp_path):
    model = ss.load(make_tiny(tmp_path, added_tokens=["<é tool>"]), device="cpu")
    [token] = model.encode("<é tool>", raw=True)
    assert model.generate("Hi", max_tokens=1, logit_bias={token: 100}) == model.label(token) == "<é tool>"


def test_remote_code_is_never_run(folder):
    (folder / "custom.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    change_config(folder, auto_map={"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"})
    assert ss.load(folder, device="cpu").generate("Hi", max_tokens=3)
    change_config(folder, model_type="home_made")
    with pytest.raises(ss.SteerscopeError, match="own code, which Steerscope never runs"):
        ss.load(folder)
    assert not (folder / "ran").exists()


def test_a_checkpoint_cannot_ask_for_kernels(folder):
    change_config(folder, attn_implementation="flash_attention_2")
    network = ss.load(folder).network
    assert (network.use_kernels, network.config._attn_implementation) == (False, "sdpa")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: shutil.rmtree(folder), "no folder"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "config.json").write_text("{}", "utf-8-sig"), "config.json.*BOM"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no weights"),
        (lambda folder: (folder / "model.safetensors").write_text("version git-lfs"), "damaged"),
        (lambda folder: [file.unlink() for file in folder.glob("tokenizer*")], "no usable tokenizer"),
        (lambda folder: change_config(folder, num_hidden_layers=4), "do not match its config"),
        (lambda folder: change_config(folder, intermediate_size=64), "do not match its config"),
        (lambda folder: change_config(folder, model_type="t5"), "not a decoder"),
    ],
)
def test_a_broken_checkpoint_is_explained(folder, spoil, message):
    spoil(folder)
    with pytest.raises(ss.SteerscopeError, match=message):
        ss.load(folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "no device"),
        ({"device": "cpu:x"}, "no device 'cpu:x'"),
        ({"dtype": "int4"}, "dtype"),
        ({"revision": "v2"}, "folder"),
    ],
)
def test_a_bad_option_is_explained(tiny_llama, options, message):
    with pytest.raises(ss.SteerscopeError, match=message):
        ss.load(tiny_llama, **options)
