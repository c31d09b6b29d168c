import re

import pytest
import yaml

from steerscope.errors import SteerscopeError
from steerscope.site import starter
from steerscope.site.config import read_config


def test_init_writes_a_valid_file_and_keeps_the_site_out_of_git(tmp_path):
    (tmp_path / ".gitignore").write_text("*.log")
    starter.start_project(tmp_path, github_pages=False)
    assert read_config(tmp_path / "site.toml").model == "HuggingFaceTB/SmolLM2-360M-Instruct"
    assert (tmp_path / ".gitignore").read_text().split()[:2] == ["*.log", "/dist/"]


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "site.toml").write_text("mine")
    with pytest.raises(SteerscopeError, match="exists already"):
        starter.start_project(tmp_path, github_pages=False)
    written = starter.start_project(tmp_path, github_pages=True)
    assert [path.name for path in written] == ["pages.yml", "requirements.txt"]
    assert (tmp_path / "site.toml").read_text() == "mine"


def test_the_workflow_is_pinned_and_cached(tmp_path):
    starter.start_project(tmp_path, github_pages=True)
    text = (tmp_path / ".github/workflows/pages.yml").read_text()
    steps = [step for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
    actions = [step["uses"] for step in steps if "uses" in step]
    assert all(re.fullmatch(r"actions/[a-z-]+@[0-9a-f]{40}", action) for action in actions)
    assert any(action.startswith("actions/cache@") for action in actions)
    assert "@{" not in text

    own, *others = (tmp_path / ".github/requirements.txt").read_text().splitlines()
    assert re.fullmatch(r"\./vendor/steerscope-.*\.whl", own)
    assert others and all(re.fullmatch(r"[\w-]+==[\w.]+", line) for line in others)


def test_an_install_from_a_public_repository_is_pinned_to_its_commit():
    origin = {"url": "https://example.org/steerscope", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    assert starter.own_requirement(origin) == "steerscope @ git+https://example.org/steerscope@abc123"
