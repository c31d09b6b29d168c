"""The shared cases through `steerscope.js`, on each back end, against the oracle on the site's weights."""

import numpy as np
import pytest
from playwright.sync_api import Error

from tests.conformance.cases import TOLERANCE, check_steps, make_model
from tests.support.graph_cases import each_refused_case, each_supported_case, expected_on, finish_reading
from tests.support.parity import open_without_fallback, shipped_model
from tests.support.sites import build_site

STEEP = 1e9


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    model = make_model(tmp_path_factory.mktemp("conformance"))
    toml = 'slider = []\nexamples = ["Hi"]\ncontext_length = 128'
    return build_site(model, tmp_path_factory.mktemp("conformance-site") / "dist", toml)


@pytest.fixture(scope="module")
def weights(site):
    return shipped_model(site).weights()


@pytest.fixture(scope="module", params=["cpu", "webgpu"])
def model(request, browser, site):
    with open_without_fallback(browser, site, request.param) as opened:
        yield opened


def as_slider(model, name, spec, key="vector"):
    model.call("addSlider", {"name": name, "direction": {"vectors": {str(spec["layer"]): spec[key]}}})
    return name


def browser_edit(model, name, edit):
    """What has no counterpart in the browser keeps its name, so that the browser can refuse it."""
    slider, kind, gate = as_slider(model, name, edit), edit["kind"], edit.get("when")
    if (
        gate
        and kind == "add"
        and (gate["layer"], gate.get("point", "residual")) == (edit["layer"], "residual")
    ):
        step = {"slope": STEEP, "offset": -STEEP * gate["threshold"], "low": 0, "high": 1}
        found = {"read": as_slider(model, f"{name} gate", gate), "write": slider, **step}
    else:
        operand = [slider, as_slider(model, f"{name} other", edit, "other")] if kind == "swap" else slider
        found = {kind.replace("project_out", "ablate"): operand}
        found |= {key: edit[key] for key in ("low", "high", "when") if key in edit}
    strength = np.multiply(edit["strength"], edit.get("profile", 1)).tolist()
    return found | point_of(edit) | {"strength": strength, "positions": edit.get("positions", edit["scope"])}


def point_of(spec):
    return {} if spec.get("point", "residual") == "residual" else {"point": spec["point"]}


def within(length, edit):
    """Without the reply's positions, which a run of the prompt alone refuses."""
    positions = edit["positions"]
    return edit if isinstance(positions, str) else edit | {"positions": [p for p in positions if p < length]}


def run(model, case):
    """The case's row, beside an unedited one, and its prompt's tokens."""
    edits = [browser_edit(model, f"edit {at}", edit) for at, edit in enumerate(case["edits"])]
    read = {
        name: {"slider": as_slider(model, name, spec), **point_of(spec)}
        for name, spec in case["readers"].items()
    }
    prompt = {"messages": [{"role": "user", "content": case["prompt"]}], "read": read}
    steps = model.generate(**prompt, rows=[[], edits], maxTokens=case["steps"], loopGuard=False)
    edits = [within(len(case["ids"]), edit) for edit in edits]
    return [step["rows"][1] for step in steps], model.call("readPrompt", {**prompt, "edits": edits})


@each_supported_case
def test_the_browser_runs_the_case(case, model, weights):
    expected = expected_on(weights, case)
    reply, prompt = run(model, case)
    assert [token["id"] for token in prompt] == case["ids"]
    check_steps(expected, [token["id"] for token in reply], np.log([t["lens"]["probs"][-10:] for t in reply]))
    for name, reader in case["readers"].items():
        wanted = expected["readings"][name]
        for tokens, part in ((prompt, wanted[: len(prompt)]), (reply, wanted[-len(reply) :])):
            products = np.linalg.norm(reader["vector"]) * np.array([t["readings"][name] for t in tokens])
            np.testing.assert_allclose(finish_reading(reader, products), part, atol=TOLERANCE)


@pytest.mark.parametrize("model", ["cpu"], indirect=True)
@each_refused_case
def test_any_other_case_is_refused_by_name(case, model):
    with pytest.raises(Error, match=r'An edit has patch|is "point"|is "when"'):
        run(model, case)
