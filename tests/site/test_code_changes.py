"""Steerscope's own code is an input of all that it stores. These tests run an edited copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import steerscope
from tests.site.test_build import REFUSAL, SMALL
from tests.support.sites import build_site

KEY = """
from steerscope.site.project import open_project
from steerscope.site.sliders import _key
from pathlib import Path
project = open_project(Path("site.toml"))
print(_key(project.subjects[0], project.shipped))
"""


@pytest.fixture
def edited(tmp_path):
    """Adds a line to a file of the copy, and runs Python on it."""
    package = shutil.copytree(Path(steerscope.__file__).parent, tmp_path / "copy/steerscope")

    def run(name, line, *arguments):
        with (package / name).open("a") as file:
            file.write(f"{line}\n")
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


def test_a_changed_judge_search_or_steering_needs_a_new_calibration(tiny_llama, tmp_path, edited):
    (tmp_path / "site.toml").write_text(f"model = {str(tiny_llama)!r}\n{REFUSAL}")
    changed = ("evaluation/rules.py", "evaluation/search.py", "core/intervention.py")
    keys = [edited(name, "CHANGED = 1", "-c", KEY) for name in changed]
    assert len(set(keys)) == len(keys)
    assert edited("evaluation/rules.py", '"A docstring"  # and a comment', "-c", KEY) == keys[-1]
    assert edited("display/calibration_plot.py", "CHANGED = 1", "-c", KEY) == keys[-1]


def test_changed_steering_code_redoes_the_stages_that_steer(tiny_llama, tmp_path, edited):
    build_site(tiny_llama, tmp_path / "dist", SMALL + REFUSAL)
    command = ("-c", "from steerscope.cli import main; main()", "site", "--quick")
    assert "Recorded" not in edited("core/intervention.py", "# A comment", *command)
    assert "Recorded the refusal slider" in edited("core/intervention.py", "CHANGED = 1", *command)
