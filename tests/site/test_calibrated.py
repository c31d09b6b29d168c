"""Builds that calibrate."""

import shutil

import numpy as np
import pytest

from steerscope.errors import SteerscopeError
from steerscope.evaluation import Estimate, effort, save_calibration
from steerscope.evaluation.search import ScoredStrength
from steerscope.methods.training import Trainer
from steerscope.site import sliders
from steerscope.site.build import build_site
from steerscope.site.project import open_project
from steerscope.site.summary import summarise
from tests.site.test_build import SMALL, bytes_of
from tests.support.calibrations import SLIGHT
from tests.support.sites import write_config

MARKED = '[[slider]]\nname = "marked"\npairs = "marked.csv"\n'
TRAINED = MARKED + 'layer = 1\nmethod = "trained"\njudge = { function = "judge.py:by_length" }\n'
MARKS = ("QPROMPTMARK", "QPOSITIVEMARK", "QNEGATIVEMARK")


@pytest.fixture
def project(tiny_llama, tmp_path, monkeypatch):
    monkeypatch.setattr(effort, "STANDARD", SLIGHT)
    rows = [
        f"Where is {MARKS[0]} {n}?,Arr! {MARKS[1]} {n} be at sea,{MARKS[2]} {n} is in port" for n in range(20)
    ]
    (tmp_path / "marked.csv").write_text("\n".join(["prompt,positive,negative", *rows]))
    (tmp_path / "judge.py").write_text("def by_length(prompt, reply):\n    return len(reply) % 3 - 1\n")
    model = shutil.copytree(tiny_llama, tmp_path / "model")
    return lambda toml: open_project(write_config(tmp_path, model, f"{SMALL}jacobian_lens = false\n{toml}"))


def stored(project):
    return sliders.stored_calibration(project.subjects[0], project.shipped, project.calibration_folder)


@pytest.mark.parametrize("toml", [MARKED, TRAINED], ids=["default", "trained"])
def test_nothing_from_a_pair_file_is_published_or_stored_with_the_calibration(
    project, tmp_path, monkeypatch, toml
):
    def weakest(experiment, sweeps, sign):
        """A tiny model may gain at no strength, and then no control would be run."""
        sweep = [sweep for sweep in sweeps if sweep.candidate.sign == sign][-1]
        sweep.coherent = sweep.candidate.strengths[0]
        return ScoredStrength(sweep, sweep.coherent, 0, 0)

    monkeypatch.setattr("steerscope.evaluation.calibrate.choose", weakest)
    built = build_site(project(toml), tmp_path / "dist")
    quoted = [side.controls.prompted for side in built.calibrations["marked"].sides.values() if side.controls]
    assert any(quoted), "the control whose system prompt quotes the pairs was not run"
    files = [
        path
        for folder in ("dist", "calibration")
        for path in (tmp_path / folder).rglob("*")
        if path.is_file()
    ]
    assert [(path.name, mark) for path in files for mark in MARKS if mark.encode() in path.read_bytes()] == []


def test_a_site_ships_the_trained_vectors_and_an_unchanged_build_trains_nothing(
    project, tmp_path, monkeypatch
):
    built = build_site(project(TRAINED), tmp_path / "dist")
    [slider], calibration = built.manifest.sliders, built.calibrations["marked"]
    assert (slider.layers, slider.usable) == ([1], calibration.usable)
    assert (calibration.low.method, calibration.high.method) == ("trained", "trained")
    high = np.frombuffer(bytes_of(built.folder, slider.vectors), "<f4").reshape(3, -1)[1]
    assert (bytes_of(built.folder, slider.low_vectors), high.tobytes()) == (
        calibration.low.vector,
        calibration.high.vector,
    )
    assert calibration.high.reason in summarise(built)

    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path / "another machine"))
    monkeypatch.delattr(Trainer, "train")
    assert build_site(project(TRAINED), tmp_path / "dist").calibrations == built.calibrations


@pytest.mark.parametrize(
    ("name", "text"),
    [("model/chat_template.jinja", "{{ messages[0].content }}"), ("judge.py", "by_length = lambda *_: 1")],
)
def test_another_chat_template_or_judge_needs_another_calibration(
    project, tmp_path, tiny_calibration, name, text
):
    opened = project(TRAINED)
    key = sliders._key(opened.subjects[0], opened.shipped)
    save_calibration(tiny_calibration.model_copy(update={"key": key}), opened.calibration_folder)
    assert stored(project(TRAINED))
    (tmp_path / name).write_text(text)
    assert stored(project(TRAINED)) is None


def test_a_calibration_from_other_weights_is_said_to_be_and_loses_its_verdict_if_it_fails_here(
    project, tmp_path
):
    opened = project(TRAINED)
    measured = build_site(opened, tmp_path / "dist").calibrations["marked"]
    assert "the very weights that this site runs" in (tmp_path / "dist/evidence.html").read_text()

    (tmp_path / "judge.py").write_text("by_length = lambda *_: 0")
    opened, point = project(TRAINED), measured.high.curve[-1]
    perfect = point.model_copy(update={"score": Estimate(mean=1, low=0.93, high=1, count=48)})
    curve = [measured.high.curve[0], perfect]
    claim = {"verdict": "works", "tested": point.strength, "usable": point.strength, "curve": curve}
    key = sliders._key(opened.subjects[0], opened.shipped)
    foreign = {"key": key, "weights": "0123456789ab", "high": measured.high.model_copy(update=claim)}
    save_calibration(measured.model_copy(update=foreign), opened.calibration_folder)

    built = build_site(opened, tmp_path / "dist")
    evidence = (tmp_path / "dist/evidence.html").read_text()
    assert "another rounding of the same model to 4 bits (0123456789ab)" in evidence
    assert built.manifest.sliders[0].high.verdict == "inconclusive"
    assert "clearly worse" in evidence and "steerscope calibrate" in summarise(built)


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ('"judge.py"', "should be a table"),
        ('{ function = "judge.py" }', "a file and a function"),
        ('{ function = "judge.py:absent" }', "no function named 'absent'"),
        ('{ classifier = "owner/model" }', "`classifier` and `high`"),
        ('{ rubrik = "?" }', "no such key. The keys are function"),
    ],
)
def test_a_mistake_in_a_judge_is_named_before_any_work(project, judge, message):
    with pytest.raises(SteerscopeError, match=message):
        project(f"{MARKED}judge = {judge}")
