import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from steerscope.site.cache import UNUSED_DAYS, forget_unused, run_stage

KILLED_MIDWAY = """
import os, signal
from steerscope.site.cache import run_stage

def make(folder):
    (folder / "public/half").write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)

run_stage("test", "inputs", int, make)
"""


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """Its value counts how often any stage has been made."""
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path))
    made = []

    def make(folder):
        made.append(folder)
        time.sleep(0.02)
        (folder / "public/file").write_text("whole")
        return len(made)

    return lambda inputs="inputs": run_stage("test", inputs, int, make)


def test_a_stage_runs_again_only_for_other_inputs(stage, tmp_path):
    assert [stage(inputs).value for inputs in ("a", "b", "a")] == [1, 2, 1]
    assert stage().folder.is_relative_to(tmp_path)


def test_two_builds_at_once_share_one_run(stage):
    with ThreadPoolExecutor() as builds:
        assert [result.value for result in builds.map(stage, ["a", "a"])] == [1, 1]


def test_a_killed_stage_is_made_again_from_nothing(stage):
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY]).returncode == -signal.SIGKILL
    assert [path.name for path in stage().public.iterdir()] == ["file"]


@pytest.mark.parametrize("name", ["public/file", "value.json", "stage.json"])
def test_a_damaged_stage_is_made_again_though_no_size_has_changed(stage, name):
    path = stage().folder / name
    path.write_bytes(b"7" * path.stat().st_size)
    assert stage().value == 2


def test_only_stages_that_nothing_uses_are_forgotten(stage):
    unused, used = stage("a").folder, stage("b").folder
    long_ago = time.time() - (UNUSED_DAYS + 1) * 86_400
    for folder in (unused, used):
        os.utime(folder, (long_ago, long_ago))
    stage("b")
    forget_unused()
    assert (unused.exists(), used.exists()) == (False, True)
