import numpy as np
import pytest

from steerscope.core import Capture, Direction, Intervention
from steerscope.errors import SteerscopeError
from steerscope.methods.probes import Probe
from tests.core import examples
from tests.core.examples import GOLDEN, MODEL


def test_a_version_1_direction_opens():
    direction = Direction.load(GOLDEN / "v1.direction")
    assert direction == examples.direction()
    assert (direction.model, direction.norms) == (MODEL, {2: 5.0})


def test_a_version_1_capture_opens():
    capture = Capture.load(GOLDEN / "v1.capture")
    assert np.array_equal(capture[2], np.arange(48).reshape(12, 4))
    assert (capture.prompts[3], capture.spec.source) == ("prompt 3", "prompt")
    assert (capture.tokens, capture.examples[3].cut_off) == ([None] * 12, None)


def test_a_version_1_capture_with_tokens_opens():
    capture = Capture.load(GOLDEN / "v1-tokens.capture")
    assert (capture.token_ids.tolist(), capture.tokens) == ([7, 8, 9], ["Hi", " the", "re"])
    assert capture.examples[0].cut_off


def test_a_version_2_direction_opens_with_its_low_side():
    direction = Direction.load(GOLDEN / "v2.direction")
    assert direction.side(1) == examples.direction()
    assert direction.side(-1).vectors[2].tolist() == [0, 5, 0, 0]


def test_a_version_1_probe_opens_and_scores():
    probe = Probe.load(GOLDEN / "v1.probe")
    low, high = probe.score(examples.capture())[[0, -1]]
    assert low < 0.5 < high
    assert probe.report.held_out.auc == 1


def test_a_version_1_intervention_keeps_its_hash():
    intervention = Intervention.from_json((GOLDEN / "v1.intervention.json").read_text())
    assert intervention == examples.intervention()
    assert intervention.digest.startswith("7a839f230a07f806")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b'version\\": 1', b'version\\": 9'), "version 9.*Upgrade"),
        (lambda data: data[:-3], "cut short"),
        (lambda data: b"", "not a Steerscope file"),
        (lambda data: examples.capture().to_bytes(), "Expected a direction, but this is a capture"),
        (lambda data: data.replace(b"layer.5", b"layer.4"), "no tensor layer.5"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, damage, message):
    (tmp_path / "bad").write_bytes(damage(examples.direction().to_bytes()))
    with pytest.raises(SteerscopeError, match=f"bad: .*{message}"):
        Direction.load(tmp_path / "bad")


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(SteerscopeError, match="Cannot write"):
        examples.direction().save(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
