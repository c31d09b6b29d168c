import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from steerscope.core import Direction
from steerscope.errors import SteerscopeError
from steerscope.evaluation import (
    ClassifierJudge,
    Endpoint,
    RubricJudge,
    Subject,
    calibration_key,
    find_calibration,
    save_calibration,
)
from tests.support.calibrations import PIRATE


def key(subject=PIRATE, fingerprint="abc", quantisation=(("method", "gptq"),)):
    return calibration_key(subject, fingerprint, quantisation and dict(quantisation))


def test_everything_that_changes_the_result_changes_the_key():
    direction = Direction({1: np.ones(4)})
    subjects = [
        replace(PIRATE, pairs=PIRATE.pairs[1:]),
        replace(PIRATE, pairs=[replace(PIRATE.pairs[0], negative="Fine."), *PIRATE.pairs[1:]]),
        replace(PIRATE, layer=0),
        replace(PIRATE, method="means"),
        replace(PIRATE, judge=lambda prompt, reply: 1),
        replace(PIRATE, judge=lambda prompt, reply: -1),
        replace(PIRATE, judge=ClassifierJudge("owner/model", "glad")),
        replace(PIRATE, judge=RubricJudge("Is it glad?", Endpoint("http://127.0.0.1/v1"))),
        replace(PIRATE, direction=replace(direction, low_vectors={1: np.arange(4)})),
        replace(PIRATE, prompts=["Why?"]),
        replace(PIRATE, direction=direction),
        replace(PIRATE, direction=2 * direction),
        replace(PIRATE, direction=Direction({2: np.ones(4)})),
        replace(PIRATE, behaviour=Subject.builtin("refusal").behaviour),
    ]
    others = [key(fingerprint="abd"), key(quantisation={"method": "plain"}), key(quantisation=None)]
    keys = [key(), *map(key, subjects), *others]
    assert len(set(keys)) == len(keys)


def test_renaming_a_slider_keeps_its_calibration():
    assert key(replace(PIRATE, name="corsair", low="plain", high="arr!")) == key()


def test_a_calibration_is_found_by_its_key_alone(tiny_calibration, tmp_path):
    path = save_calibration(tiny_calibration.model_copy(update={"name": "../海賊"}), tmp_path)
    assert path.parent == tmp_path
    assert find_calibration(tiny_calibration.key, tmp_path).high.reason == tiny_calibration.high.reason
    path.rename(tmp_path / f"pirate-{key()}.json")
    assert find_calibration(key(), tmp_path) is None


def test_a_merge_conflict_is_reported_with_the_files_name(tiny_calibration, tmp_path):
    path = save_calibration(tiny_calibration, tmp_path)
    path.write_text("<<<<<<< HEAD\n" + path.read_text(encoding="utf-8"), encoding="utf-8")
    with pytest.raises(SteerscopeError, match=f"{path.name}.*damaged.*Delete it"):
        find_calibration(tiny_calibration.key, tmp_path)


def test_looking_up_a_calibration_needs_no_torch():
    code = "import sys, steerscope.evaluation; print({'torch', 'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
