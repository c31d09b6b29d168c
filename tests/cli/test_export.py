import pytest

from steerscope.errors import SteerscopeError
from tests.support.commands import run


def test_float16_is_refused_only_where_it_could_overflow(tiny_llama, tmp_path, monkeypatch):
    command = ("export", tiny_llama, "--quick", "--out")
    run(*command, tmp_path / "roomy", "--precision", "float16")
    assert (tmp_path / "roomy/model.onnx").exists()

    monkeypatch.setattr("steerscope.quantise.figures.FLOAT16_MAX", 0.01)
    with pytest.raises(SteerscopeError, match="--precision float32"):
        run(*command, tmp_path / "tight", "--precision", "float16")
    assert not (tmp_path / "tight/model.onnx").exists()
    run(*command, tmp_path / "tight", "--precision", "float32")
    assert (tmp_path / "tight/model.onnx").exists()
