import csv
from dataclasses import replace

import pytest

from steerscope.core import write_control_vector
from steerscope.errors import SteerscopeError
from steerscope.evaluation import Calibration, effort
from steerscope.methods.pairs import write_pairs
from steerscope.methods.sources import read_direction
from tests.support.calibrations import PIRATE, PIRATE_PAIRS, SLIGHT
from tests.support.commands import run
from tests.support.sites import write_config


@pytest.fixture(autouse=True)
def slight_effort(monkeypatch):
    monkeypatch.setattr(effort, "STANDARD", replace(SLIGHT, strengths=(0.1, 3.0), development=2, test=2))


def read_report(folder):
    with (folder / "sweep.csv").open(encoding="utf-8") as file:
        return Calibration.model_validate_json((folder / "sweep.json").read_bytes()), list(
            csv.DictReader(file)
        )


def test_sweep_writes_json_csv_and_charts_for_a_control_vector(tiny_llama, tiny_model, tmp_path):
    write_control_vector(tiny_model.directions(PIRATE.pairs[:8]).at(1, 2), tmp_path / "arr.gguf")
    out = tmp_path / "new/out"
    printed = run("sweep", tiny_llama, tmp_path / "arr.gguf", "--out", out, "--pairs", PIRATE_PAIRS)
    found, rows = read_report(out)
    assert "arr: layers 1, 2" in printed and found.high.reason in printed
    curve = [(float(row["strength"]), float(row["score"])) for row in rows if row["setting"] == "direction"]
    assert curve == [
        (point.strength, point.score.mean) for point in (*found.low.curve[::-1], *found.high.curve)
    ]
    usable = [row for row in rows if row["usable"] == "True"]
    assert (float(usable[0]["strength"]), float(usable[-1]["strength"])) == found.usable
    assert all(row["coherent"] == "True" for row in usable)
    assert sum(row["setting"].startswith("random") for row in rows) == 10
    assert (out / "sweep.png").read_bytes().startswith(b"\x89PNG") and b"<svg" in (
        out / "sweep.svg"
    ).read_bytes()


def test_a_direction_from_built_in_pairs_gets_their_judge(tiny_llama, tiny_model, tmp_path):
    tiny_model.direction("refusal").save(tmp_path / "mine.safetensors")
    run("sweep", tiny_llama, tmp_path / "mine.safetensors", "--out", tmp_path)
    assert "cannot or will not" in read_report(tmp_path)[0].measure.method


def test_another_models_direction_is_swept_only_if_transferred(tiny_llama, padded_model, tmp_path):
    padded_model.direction(PIRATE.pairs).save(tmp_path / "other.safetensors")
    command = ("sweep", tiny_llama, tmp_path / "other.safetensors", "--out", tmp_path / "out")
    with pytest.raises(SteerscopeError, match="--transfer"):
        run(*command)
    assert not (tmp_path / "out").exists()
    printed = run(*command, "--transfer")
    assert "only coherence was measured" in printed


def test_calibrate_replaces_what_is_stored_for_the_named_slider(tiny_llama, tmp_path):
    config = write_config(tmp_path, tiny_llama, 'slider = [{ name = "formality" }, { name = "refusal" }]')
    with pytest.raises(SteerscopeError, match="only formality, refusal"):
        run("calibrate", config, "--slider", "pirate")
    run("calibrate", config, "--slider", "formality")
    [stored] = (tmp_path / "calibration").iterdir()
    measured = stored.read_bytes()
    stored.write_text("{}")
    run("calibrate", config, "--slider", "formality")
    assert stored.read_bytes() == measured


def test_a_trained_direction_is_fitted_and_exported_with_both_sides(tiny_llama, tmp_path):
    write_pairs(PIRATE.pairs[:4], tmp_path / "few.csv")
    run("direction", "fit", tiny_llama, tmp_path / "few.csv", "--method", "trained", "--out", tmp_path / "d")
    run("direction", "export", tmp_path / "d", "--out", tmp_path / "arr.gguf")
    trained, low, high = (read_direction(tmp_path / name) for name in ("d", "arr-low.gguf", "arr.gguf"))
    assert (low, high) == (trained.side(-1), trained.side(1)) and low != high
