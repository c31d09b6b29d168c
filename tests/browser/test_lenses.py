"""The fitted lenses in the browser, streamed and on demand, against the numpy reference."""

import numpy as np
import pytest
from playwright.sync_api import Error

from steerscope.reference import JacobianReference, TunedReference, softmax
from tests.support.hosts import html_instead, serve
from tests.support.parity import (
    assert_scores_match,
    load_from,
    read_manifest,
    reference_of,
    shipped_model,
)

PROMPT, FORCED, PINNED = list(range(40, 52)), [60, 61], [9, 1000]
RUN = {"promptIds": PROMPT, "forceTokens": FORCED}
each_lens = pytest.mark.parametrize("lens", ["raw", "jacobian", "tuned"])

# Only a translator multiplies float matrices. Replay keeps its pipelines, so the fault is in the shader.
BREAK_TRANSLATORS = """
const create = GPUDevice.prototype.createShaderModule;
GPUDevice.prototype.createShaderModule = function ({ code, ...rest }) {
  return create.call(this, { ...rest, code: code.replace(/mm_write\\(batch,/g, "mm_write(0,") });
};
"""


@pytest.fixture(scope="module")
def reference(tiny_site):
    return reference_of(tiny_site)


@pytest.fixture(scope="module")
def scorers(tiny_site, reference):
    lenses = shipped_model(tiny_site).fitted_lenses
    return {
        "raw": reference.logits,
        "jacobian": JacobianReference(reference, vars(lenses["jacobian"])).scores,
        "tuned": TunedReference(reference, vars(lenses["tuned"])).scores,
    }


def paths_of(site, lens):
    return [chunk.path for chunk in read_manifest(site).lenses[lens].translator.weights.asset.chunks]


def was_fetched(host, site, lens):
    return any(path in str(request) for path in paths_of(site, lens) for request in host.requests)


@each_lens
def test_a_streamed_lens_matches_the_reference_in_each_row_and_can_be_read_again(
    model, reference, scorers, lens
):
    steering = np.zeros((3, 128), np.float32)
    steering[1] = np.sin(np.arange(128))
    model.call("addSlider", {"name": "wave", "direction": {"vectors": {"1": steering[1].tolist()}}})
    steps = model.generate(**RUN, rows=[{}, {"wave": 1}], lens=lens)
    start = len(PROMPT) - 1
    for row in (0, 1):
        expected = scorers[lens](reference.forward(PROMPT + FORCED[:-1], row * steering, start)[start:])
        assert_scores_match([step["rows"][row]["lens"] for step in steps], expected)
    where = {"run": steps[0]["run"], "row": 1, "steps": [0, 1]}
    assert_scores_match(model.call("readLens", where | {"lens": lens}), expected)


@each_lens
def test_the_prompts_lens_and_its_pins_match_the_reference(model, reference, scorers, lens):
    scores = scorers[lens](reference.forward(PROMPT)[[1, 7]])
    choice = {} if lens == "raw" else {lens: True}
    readings = model.call(
        "readPromptLens", {"promptIds": PROMPT, "positions": [1, 7], "pinned": PINNED, **choice}
    )
    assert_scores_match(readings, scores)
    found, probs = (
        np.reshape([r[part] for r in readings], (2, -1, 2)) for part in ("pinnedScores", "pinned")
    )
    np.testing.assert_allclose(found, scores[..., PINNED], atol=1e-3)
    np.testing.assert_allclose(probs, softmax(scores)[..., PINNED], rtol=1e-3, atol=1e-12)


def test_a_lens_comes_with_the_model_only_if_it_is_named_and_the_plan_counts_it(page, tiny_site):
    sizes = """async (options) => {
      const { plan, load } = await import("./steerscope.js");
      const planned = await plan(options);
      let last;
      await load({ ...options, onProgress: (progress) => (last = progress) });
      return [planned.totalBytes, last.loadedBytes];
    }"""
    translator = read_manifest(tiny_site).lenses["jacobian"].translator
    with serve(tiny_site) as host:
        page.goto(host.blank_url)
        planned, loaded = page.evaluate(sizes, {"backend": "cpu"})
        assert planned == loaded and not was_fetched(host, tiny_site, "jacobian")
        with_lens = planned + translator.graph.size + translator.weights.asset.size
        assert page.evaluate(sizes, {"backend": "cpu", "lens": "jacobian"}) == [with_lens] * 2
        assert was_fetched(host, tiny_site, "jacobian") and not was_fetched(host, tiny_site, "tuned")
        with pytest.raises(Error, match='no lens "other"'):
            page.evaluate(sizes, {"lens": "other"})


def test_a_lens_that_did_not_arrive_is_tried_again_and_a_newer_reply_wins_over_its_wait(page, tiny_site):
    overtaken = """async (run) => {
      const replies = [generate({ ...run, lens: "jacobian" }), generate(run)];
      return (await Promise.all(replies)).map((steps) => steps.length);
    }"""
    with serve(tiny_site) as host:
        model = load_from(page, host, backend="cpu")
        host.fail("assets/*", html_instead)
        with pytest.raises(Error, match="Could not download"):
            model.generate(**RUN, lens="jacobian")
        host.mend()
        assert page.evaluate(overtaken, RUN) == [0, 2]
        assert len(model.generate(**RUN, lens="jacobian")) == 2


def test_a_gpu_that_translates_wrongly_shows_no_wrong_lens(page, tiny_site, reference, scorers):
    with serve(tiny_site) as host:
        model = load_from(page, host, precision="float32")
        page.workers[-1].evaluate(f"() => {{ {BREAK_TRANSLATORS} }}")
        with pytest.raises(Error, match="its jacobian lens was off"):
            model.call("readPromptLens", {"promptIds": PROMPT, "positions": [1], "jacobian": True})
        [step, _] = model.generate(**RUN, lens="jacobian")
        assert model.status["backend"] == "cpu" and "its jacobian lens was off" in model.status["notices"][0]
        assert_scores_match([step["rows"][0]["lens"]], scorers["jacobian"](reference.forward(PROMPT)[-1:]))


@pytest.mark.parametrize("model", ["cpu"], indirect=True)
def test_an_unclear_choice_of_lens_is_refused(model):
    with pytest.raises(Error, match="tuned lens and the jacobian lens were both"):
        model.call("readPromptLens", {"promptIds": PROMPT, "positions": [0], "tuned": True, "jacobian": True})
    with pytest.raises(Error, match=r'lens is "Jacobian", but must be one of .*"jacobian"'):
        model.generate(**RUN, lens="Jacobian")
