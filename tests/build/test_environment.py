import subprocess
import sys

import pytest

from build.environment import ROOT, once


def test_the_tasks_need_only_the_standard_library():
    usage = subprocess.check_output([sys.executable, "-S", "-m", "build", "--help"], cwd=ROOT, text=True)
    assert "site" in usage


def test_a_step_is_repeated_when_its_inputs_change_or_it_failed(tmp_path):
    stamp, lock, runs = tmp_path / "stamp", tmp_path / "lock", []
    for version in "112":
        lock.write_text(version)
        once(stamp, [lock], lambda: runs.append(lock.read_text()))
    lock.write_text("3")
    with pytest.raises(ZeroDivisionError):
        once(stamp, [lock], lambda: 1 / 0)
    lock.write_text("2")
    once(stamp, [lock], lambda: runs.append(lock.read_text()))
    assert runs == ["1", "2", "2"]
