"""Holds a built site, running in a browser, to the numpy reference on the same 4-bit weights."""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from steerscope.reference import Reference, softmax, sum_sliders, top_tokens
from steerscope.site.manifest import Manifest
from steerscope.site.project import open_project
from tests.support.browser import new_visitor
from tests.support.hosts import serve

TOLERANCE = 1e-3
# Two tokens tie if their probabilities differ by less than this share.
TIE = 1e-3

# The steps see 62 to 66 positions, so they cross the end of attention's first tile.
PROMPT_TOKENS, FORCED_TOKENS = 62, 5

_OPEN = """async (options) => {
  globalThis.steerscope = await import("./steerscope.js");
  globalThis.model = await steerscope.load(options);
  const plain = (_key, value) => (ArrayBuffer.isView(value) ? Array.from(value) : value);
  globalThis.toPlain = (value) => JSON.parse(JSON.stringify(value, plain));
  globalThis.generate = async (options) => {
    const steps = [];
    for await (const step of model.generate(options)) steps.push(step);
    return toPlain(steps);
  };
}"""


@dataclass
class BrowserModel:
    """The page has `model`, `generate(options)` for all steps at once, and `toPlain(value)`."""

    page: object
    host: object

    def generate(self, **options):
        return self.page.evaluate("options => generate(options)", options)

    def call(self, method, argument):
        script = "async ([method, argument]) => toPlain(await model[method](argument))"
        return self.page.evaluate(script, [method, argument])

    @property
    def status(self):
        return {
            name: self.page.evaluate(f"model.{name}")
            for name in ("backend", "precision", "replay", "notices")
        }


def load_from(page, host, **options):
    page.goto(host.blank_url)
    page.evaluate(_OPEN, options)
    return BrowserModel(page, host)


@contextmanager
def open_model(page, site, **options):
    with serve(site) as host:
        yield load_from(page, host, **options)


@contextmanager
def open_without_fallback(browser, site, backend, **more):
    """In float32, for a new visitor. At the end the model must still run in the way that was asked for."""
    options = {"backend": backend, "precision": "float32"}
    with new_visitor(browser) as visitor, open_model(visitor.new_page(), site, **options, **more) as opened:
        yield opened
        assert opened.status == {**options, "replay": backend == "webgpu", "notices": []}


def read_manifest(site):
    return Manifest.model_validate_json((site / "manifest.json").read_bytes())


def shipped_model(site):
    """For a site from `build_site`. Only a draft's weights have no zero points."""
    quick = not any("zero_points" in tensor.name for tensor in read_manifest(site).network.weights.tensors)
    return open_project(site.parent / "site.toml", quick).shipped


def reference_of(site):
    weights = shipped_model(site).weights()
    return Reference(weights.config, weights.arrays(), weights.token_count)


@dataclass
class Run:
    prompt: list
    forced: list
    steering: list
    """For each row, [L, hidden]."""
    steps: list


def forced_run(model, reference, steered_rows=(False, True)):
    """The steered rows add two sliders of their own, at the first layer and the last but one."""
    layers, hidden = reference.config["num_hidden_layers"], reference.config["hidden_size"]
    random = np.random.default_rng(0)
    ids = random.integers(3, reference.token_count, PROMPT_TOKENS + FORCED_TOKENS).tolist()
    typical = np.abs(reference.forward(ids[:4])[1:]).mean(axis=(0, 2))
    strengths, sliders = {"early": 0.3, "late": -0.5}, []
    for (name, strength), layer in zip(strengths.items(), (0, layers - 2), strict=True):
        vector = (typical[layer + 1] * random.standard_normal(hidden)).astype(np.float32)
        model.call("addSlider", {"name": name, "direction": {"vectors": {str(layer): vector.tolist()}}})
        sliders.append((strength, {layer: vector}))
    steering = sum_sliders(sliders, layers, hidden).astype(np.float32)
    prompt, forced = ids[:PROMPT_TOKENS], ids[PROMPT_TOKENS:]
    rows = [strengths if steered else {} for steered in steered_rows]
    steps = model.generate(promptIds=prompt, forceTokens=forced, rows=rows)
    return Run(prompt, forced, [steering * steered for steered in steered_rows], steps)


def assert_run_matches(run, reference):
    assert len(run.steps) == len(run.forced)
    start = len(run.prompt) - 1
    for row, steering in enumerate(run.steering):
        residuals = reference.forward(run.prompt + run.forced[:-1], steering, steer_from=start)[start:]
        lenses = [step["rows"][row]["lens"] for step in run.steps]
        assert_lenses_match(lenses, reference.probabilities(residuals))


def assert_lenses_match(lenses, probabilities):
    """`probabilities` is [positions, levels, vocabulary]."""
    _, best = top_tokens(probabilities)
    ids, probs = (np.reshape([lens[part] for lens in lenses], best.shape) for part in ("ids", "probs"))
    np.testing.assert_allclose(probs, best, rtol=0, atol=TOLERANCE)
    np.testing.assert_allclose(np.take_along_axis(probabilities, ids, -1), best, rtol=TIE, atol=1e-12)
    assert (np.diff(np.sort(ids)) > 0).all(), "a token is listed twice"


def assert_scores_match(lenses, scores):
    """`scores` is [positions, levels, vocabulary]."""
    _, best = top_tokens(scores)
    ids, found, probs = (
        np.reshape([lens[p] for lens in lenses], best.shape) for p in ("ids", "scores", "probs")
    )
    np.testing.assert_allclose(found, best, rtol=0, atol=TOLERANCE)
    np.testing.assert_allclose(np.take_along_axis(scores, ids, -1), best, rtol=0, atol=TOLERANCE)
    np.testing.assert_allclose(probs, np.take_along_axis(softmax(scores), ids, -1), rtol=0, atol=TOLERANCE)
    assert (np.diff(np.sort(ids)) > 0).all(), "a token is listed twice"


def assert_parity(page, site, backend, steered_rows=(False, True)):
    reference = reference_of(site)
    with open_model(page, site, backend=backend, precision="float32", rows=len(steered_rows)) as model:
        assert_run_matches(forced_run(model, reference, steered_rows), reference)
        replay = backend == "webgpu"
        assert model.status == {"backend": backend, "precision": "float32", "replay": replay, "notices": []}
