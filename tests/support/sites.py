"""Sites built by the real pipeline, in a cache that lasts for one test run."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from steerscope.site import build
from steerscope.site.manifest import Showcase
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
    """No slider is calibrated. Without `quick`, the weights are, and there are fitted lenses.

    site.toml is written beside `out`, so paths in `toml` are relative to that folder.
    """
    project = open_project(write_config(Path(out).parent, model, toml), quick)
    return build.build_site(replace(project, quick=True), Path(out)).folder


def with_word_arrays(lens):
    """A tiny model's rough fit has trivial ones, which would hide a fault in their use."""
    random = np.random.default_rng(0)
    counterweight = 0.02 * lens.norms[:, None] * random.standard_normal(lens.mean.shape)
    return replace(lens, whitening=random.standard_normal(lens.whitening.shape), counterweight=counterweight)


@pytest.fixture(scope="session", autouse=True)
def build_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEERSCOPE_CACHE", str(folder))
        yield folder


def assumed_showcases(controls, recorder):
    """A tiny model's nonsense shows nothing, so its showcases are given: all but the swap's on one prompt."""
    france, sea = "What is the capital of France?", "Tell me about the sea."
    stops = {control.name: control.tracks[-1][0] for control in controls if control.tracks}
    return [
        Showcase(kind="slider", name="sentiment", other=None, strength=stops["sentiment"], prompt=sea),
        Showcase(kind="word", name="ocean", other=None, strength=stops["ocean"], prompt=sea),
        Showcase(kind="swap", name="France", other="Japan", strength=1, prompt=france),
    ]


@pytest.fixture(scope="session")
def tiny_site(tiny_llama, tmp_path_factory):
    """Shared: copy it before changing it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "choose_showcases", assumed_showcases)
        return build_site(tiny_llama, tmp_path_factory.mktemp("tiny-site") / "dist", TINY_SITE, quick=False)
