"""Common mistakes get a message about their cause, whichever reader meets them."""

import shutil

import pytest

import steerscope as ss
from steerscope.methods.sources import read_direction
from tests.methods.test_sources import write_dictionary
from tests.support.tiny import make_adapter, make_tiny

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
PULL = "Git LFS pointer.*git lfs pull"


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("pairs.csv", lambda path: ss.read_pairs(path)),
        ("pairs.xlsx", lambda path: ss.read_pairs(path)),
        ("prompts.txt", lambda path: ss.read_prompts(path)),
        ("vector.gguf", read_direction),
        ("a.capture", ss.Capture.load),
        ("a.probe", lambda path: ss.Probe.from_bytes(path.read_bytes())),
        ("lens.safetensors", ss.TunedLens.load),
        ("cfg.json", lambda path: ss.SparseAutoencoder.load(path.parent)),
        ("sae_weights.safetensors", lambda path: read_direction(path.parent, feature=0)),
    ],
)
def test_a_git_lfs_pointer_is_named(tmp_path, name, read):
    (write_dictionary(tmp_path, {}) / name).write_text(POINTER)
    with pytest.raises(ss.SteerscopeError, match=PULL):
        read(tmp_path / name)


@pytest.mark.parametrize(
    "name",
    ["config.json", "tokenizer.json", "model.safetensors", "pytorch_model.bin", "adapter_model.safetensors"],
)
def test_a_git_lfs_pointer_in_a_checkpoint_is_named(tiny_llama, tmp_path, name):
    folder = tmp_path / "model"
    if name.startswith("adapter"):
        make_adapter(folder, tiny_llama)
    else:
        shutil.copytree(tiny_llama, folder)
    if name.endswith(".bin"):
        (folder / "model.safetensors").unlink()
    (folder / name).write_text(POINTER)
    with pytest.raises(ss.SteerscopeError, match=f"{name} is a {PULL}"):
        ss.load(folder)


def test_a_git_lfs_pointer_among_shards_is_named(tmp_path):
    (make_tiny(tmp_path, shards=2) / "model-00002-of-00002.safetensors").write_text(POINTER)
    with pytest.raises(ss.SteerscopeError, match=PULL):
        ss.load(tmp_path)


@pytest.mark.parametrize(
    "read",
    [
        lambda file: ss.SparseAutoencoder.load(file),
        lambda file: ss.SparseAutoencoder.load(file.parent),
        lambda file: read_direction(file, feature=3),
        lambda file: read_direction(file),
    ],
)
def test_a_pickled_autoencoder_is_named_whatever_its_size(tmp_path, read):
    with (tmp_path / "ae.pt").open("wb") as file:
        file.truncate(300 * 2**20)
    with pytest.raises(ss.SteerscopeError, match=r"is a pickle.*SAELens"):
        read(tmp_path / "ae.pt")


@pytest.mark.parametrize(
    ("prompts", "replies", "message"),
    [
        ("Hi", "Hello", r"prompts as lists of token ids, not text.*model\.encode"),
        (["Hi"], ["Hello"], "prompts as lists of token ids, not text"),
        ([[5, 6]], [""], "replies as lists of token ids, not text"),
        ([5, 6], [7, 8], r"prompts as lists of token ids, not \[5, 6\]"),
    ],
)
def test_score_says_that_it_takes_token_ids(tiny_model, prompts, replies, message):
    with pytest.raises(ss.SteerscopeError, match=message):
        tiny_model.score(prompts, replies)
