"""Sites built by the real pipeline, in a cache that lasts for one test run."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from steerscope.site import build
from steerscope.site.project import open_project

TINY_SITE = """
examples = ["What is the capital of France?", "Tell me about the sea."]
context_length = 512
slider = [{ name = "refusal" }, { name = "sentiment" }]
"""


def write_config(folder, model, toml=""):
    path = Path(folder) / "site.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"model = {json.dumps(str(model))}\n{toml}", encoding="utf-8")
    return path


def build_site(model, out, toml="", quick=True):
    """No slider is calibrated. Without `quick`, the weights are, and there is a tuned lens.

    site.toml is written beside `out`, so paths in `toml` are relative to that folder.
    """
    project = open_project(write_config(Path(out).parent, model, toml), quick)
    return build.build_site(replace(project, quick=True), Path(out)).folder


@pytest.fixture(scope="session", autouse=True)
def build_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEERSCOPE_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def tiny_site(tiny_llama, tmp_path_factory):
    """Shared: copy it before changing it."""
    return build_site(tiny_llama, tmp_path_factory.mktemp("tiny-site") / "dist", TINY_SITE, quick=False)
