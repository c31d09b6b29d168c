"""`steerscope pairs` and `steerscope direction`."""

import json

import numpy as np
import pytest

from steerscope.core import Direction, ModelIdentity
from steerscope.errors import SteerscopeError
from tests.support.commands import run


@pytest.fixture(autouse=True)
def in_a_folder_with_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.csv").write_text("Positive;Negative\nTrès bien;Awful\nLovely;Grim\n", "utf-8")


def test_pairs_are_printed_as_they_were_understood():
    first, _ = map(json.loads, run("pairs", "pairs.csv").splitlines())
    assert first == {"prompt": None, "positive": "Très bien", "negative": "Awful"}


def test_a_fitted_direction_comes_back_from_gguf_unchanged(tiny_llama, tiny_qwen2):
    run("direction", "fit", tiny_llama, "pairs.csv", "--out", "fitted", "--layer", 1)
    run("direction", "export", "fitted", "--out", "fitted.gguf")
    run("direction", "import", tiny_llama, "fitted.gguf", "--out", "imported")
    fitted = Direction.load("fitted")
    assert Direction.load("imported") == fitted
    assert np.linalg.norm(fitted.vectors[1]) == pytest.approx(fitted.norms[1])
    with pytest.raises(SteerscopeError, match="another model"):
        run("direction", "import", tiny_qwen2, "fitted.gguf", "--out", "imported")


def test_an_import_with_transfer_measures_the_residual_again(tiny_llama):
    other = ModelIdentity("other", None, "0" * 64, 3, 128)
    Direction({1: np.ones(128)}, model=other).norm_matched({1: 1e6}).save("theirs")
    run("direction", "import", tiny_llama, "theirs", "--out", "mine", "--transfer")
    mine = Direction.load("mine")
    assert mine.norms[1] < 1e4
    assert np.linalg.norm(mine.vectors[1]) == pytest.approx(mine.norms[1])
    assert "other" in mine.provenance["transferred_from"]


def test_an_import_with_nothing_to_measure_loads_no_model(tiny_llama, monkeypatch):
    monkeypatch.setattr("steerscope.api.load", lambda _: pytest.fail("The model was loaded."))
    np.save("bare.npy", np.ones(128))
    run("direction", "import", tiny_llama, "bare.npy", "--layer", 1, "--out", "mine", "--transfer")
    assert (Direction.load("mine").vectors[1] == 1).all()


def test_the_input_is_never_overwritten(tiny_llama):
    with pytest.raises(SteerscopeError, match="which is the input"):
        run("direction", "fit", tiny_llama, "pairs.csv", "--out", "./pairs.csv")


def test_a_words_file_steers_as_the_word_does(tiny_llama, tiny_model, tiny_jacobian, jacobian_file, tmp_path):
    command = ("direction", "word", tiny_llama, "class name", "--jacobian-file", jacobian_file, "--out")
    run(*command, tmp_path / "word.direction")
    saved = Direction.load(tmp_path / "word.direction")
    assert saved.steer(0.7) == tiny_model.word("class name", tiny_jacobian).steer(0.7)
    assert saved.provenance["word"] == "class name"
    with pytest.raises(SteerscopeError, match="is the input"):
        run(*command, jacobian_file)
