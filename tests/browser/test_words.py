"""Words as sliders, removals and swaps in the browser, against the numpy reference."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from playwright.sync_api import Error

from steerscope.reference import JacobianReference, sum_sliders
from steerscope.site.lenses import FITTED_LENSES
from tests.support.parity import (
    assert_scores_match,
    open_model,
    open_without_fallback,
    read_manifest,
    reference_of,
    shipped_model,
)
from tests.support.sites import build_site, with_word_arrays
from tests.support.tiny import make_tiny

PROMPT, FORCED = list(range(40, 52)), [60, 61]
IDS, START = PROMPT + FORCED[:-1], len(PROMPT) - 1
RUN = {"promptIds": PROMPT, "forceTokens": FORCED, "lens": "jacobian"}
LAYERS, HIDDEN = 12, 64
SMALL = 'examples = ["Hi"]\ncontext_length = 128\ntuned_lens = false'
on_cpu = pytest.mark.parametrize("model", ["cpu"], indirect=True)

COUNT_PREPARATIONS = """() => {
  self.prepared = 0;
  for (const name of ["createShaderModule", "createBindGroup"]) {
    const create = GPUDevice.prototype[name];
    GPUDevice.prototype[name] = function (descriptor) {
      self.prepared++;
      return create.call(this, descriptor);
    };
  }
}"""


@dataclass
class Expected:
    lens: JacobianReference
    words: object
    layer: int
    encode: object

    @classmethod
    def of(cls, site):
        shipped = shipped_model(site)
        lens = JacobianReference(reference_of(site), vars(shipped.jacobian))
        manifest = read_manifest(site)
        return cls(lens, manifest.words, manifest.network.default_layer, shipped.model.vocabulary.tokenize)

    def tokenize(self, text):
        return self.encode(f"The {text}")[len(self.encode("The")) :]

    def is_split(self, text):
        return len(self.tokenize(text)) > len(text.split())

    def slider(self, text):
        split = self.is_split(text)
        neighbours = self.lens.neighbours(self.encode(f"The {text}"), self.layer) if split else None
        return self.lens.slider(self.tokenize(text), self.words.layers, neighbours)

    def removal(self, text):
        return self.lens.removal(self.tokenize(text), self.words.swap_layers, len(IDS))

    def swap(self, *texts):
        return self.lens.swap(*map(self.tokenize, texts), self.words.swap_layers, len(IDS))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Deep enough for several word layers, with a head of its own, whose zero points take a byte a row."""
    sizes = {"num_hidden_layers": LAYERS, "hidden_size": HIDDEN, "intermediate_size": 64}
    model = make_tiny(tmp_path_factory.mktemp("deep"), "qwen2", **sizes)
    kind = FITTED_LENSES["jacobian"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            FITTED_LENSES, "jacobian", replace(kind, fit=lambda *given: with_word_arrays(kind.fit(*given)))
        )
        out = tmp_path_factory.mktemp("deep-site") / "dist"
        return build_site(model, out, f"slider = []\n{SMALL}", quick=False)


@pytest.fixture(scope="module")
def expected(site):
    return Expected.of(site)


@pytest.fixture(scope="module", params=["cpu", "webgpu"])
def model(request, browser, site):
    with open_without_fallback(browser, site, request.param, lens="jacobian") as opened:
        if request.param == "webgpu":
            opened.generate(**RUN, rows=[{}, {}])
            opened.page.workers[-1].evaluate(COUNT_PREPARATIONS)
        opened.host.requests.clear()
        opened.call("addSlider", {"name": "whole", "word": "of the"})
        opened.generate(**RUN, rows=[{}, {"whole": 0.7}])
        opened.first_word = preparations(opened)
        opened.call("addSlider", {"name": "city", "word": "New York"})
        opened.call("addSlider", {"name": "sea", "word": "ocean"})
        yield opened


def preparations(model):
    return model.page.workers[-1].evaluate("self.prepared ?? 0"), len(model.host.requests)


def assert_direction_matches(direction, vectors):
    assert list(direction["vectors"]) == list(map(str, vectors))
    for layer, vector in vectors.items():
        np.testing.assert_allclose(
            direction["vectors"][str(layer)], vector, atol=1e-5 * np.linalg.norm(vector)
        )


def lenses_of(steps, row):
    return [step["rows"][row]["lens"] for step in steps]


@pytest.mark.parametrize(
    ("typed", "text", "split"),
    [("the", "the", False), ("of the", "of the", False), (" naïve \n 海 ", "naïve 海", True)],
)
def test_a_words_direction_matches_the_reference(model, expected, typed, text, split):
    assert expected.is_split(text) == split and len(expected.words.layers) > 1
    assert_direction_matches(model.call("addSlider", {"name": "mine", "word": typed}), expected.slider(text))
    info = model.page.evaluate("model.sliders.find(({ name }) => name === 'mine')")
    assert info == {"name": "mine", "word": text, "layers": expected.words.layers, "usable": None}


def test_even_the_first_word_needs_no_shader_session_or_download(model):
    assert model.first_word == (0, 0)


def test_a_split_word_needs_nothing_that_a_reply_to_it_does_not(model, expected):
    assert expected.is_split("trombone")
    model.generate(promptIds=expected.encode("The trombone"), rows=[{}, {}], maxTokens=1, lens="jacobian")
    before = preparations(model)
    model.call("addSlider", {"name": "brass", "word": "trombone"})
    assert preparations(model) == before


def test_a_word_steers_and_is_read_at_its_last_layer(model, expected):
    steps = model.generate(**RUN, rows=[{}, {"city": 0.7}], read={"city": {"slider": "city"}})
    steering = sum_sliders([(0.7, expected.slider("New York"))], LAYERS, HIDDEN).astype(np.float32)
    residuals = expected.lens.model.forward(IDS, steering, START)[START:]
    assert_scores_match(lenses_of(steps, 1), expected.lens.scores(residuals))
    last = expected.words.layers[-1]
    along = residuals[:, last + 1] @ steering[last] / np.linalg.norm(steering[last])
    np.testing.assert_allclose([step["rows"][1]["readings"]["city"] for step in steps], along, atol=1e-3)


def test_a_removal_and_a_swap_match_the_reference_over_prompt_and_reply(model, expected):
    rows = [[{"ablate": "city"}], [{"swap": ["sea", "city"]}]]
    steps = model.generate(**RUN, rows=rows)
    forward, scores = expected.lens.model.forward, expected.lens.scores
    for row, terms in enumerate([expected.removal("New York"), expected.swap("ocean", "New York")]):
        edited = scores(forward(IDS, terms=terms))
        assert np.abs(edited - scores(forward(IDS)))[START:].max() > 0.02, "the edit had nothing to act on"
        assert_scores_match(lenses_of(steps, row), edited[START:])
        where = {"promptIds": PROMPT, "positions": list(range(len(PROMPT))), "edits": rows[row]}
        assert_scores_match(model.call("readPromptLens", where | {"jacobian": True}), edited[: len(PROMPT)])


@on_cpu
def test_a_redirected_swap_pushes_as_far_along_another_direction(model, expected):
    way = np.full(HIDDEN, HIDDEN**-0.5, np.float32)
    vectors = {str(layer): (5 * way).tolist() for layer in range(LAYERS)}
    model.call("addSlider", {"name": "control", "direction": {"vectors": vectors}})
    steps = model.generate(**RUN, rows=[[{"swap": ["sea", "city"], "write": "control"}]])
    terms = [replace(t, write=-np.linalg.norm(t.write) * way) for t in expected.swap("ocean", "New York")]
    residuals = expected.lens.model.forward(IDS, terms=terms)[START:]
    assert_scores_match(lenses_of(steps, 0), expected.lens.scores(residuals))


@on_cpu
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"word": " \n"}, "The word is empty"),
        ({"word": 7}, "must be a string, not number"),
        ({"word": "🌊" * 61}, "at most 60 characters, not 61"),
        ({"word": "🌊" * 60}, "The word, after .The., has 24. tokens, and this site's limit is 128"),
        ({"word": "sea", "layers": [1]}, 'name is "layers"'),
        ({"word": "sea", "name": ""}, "needs a name"),
    ],
)
def test_a_bad_word_is_refused(model, source, message):
    with pytest.raises(Error, match=message):
        model.call("addSlider", {"name": "bad", **source})


@on_cpu
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"swap": ["city", "plain"]}, '"plain" is not one'),
        ({"swap": ["city", "city"]}, "point the same way"),
        ({"swap": ["city", "typo"]}, 'no slider "typo"'),
        ({"ablate": "city", "layers": [0]}, 'layer of "city" is 0'),
    ],
)
def test_a_bad_edit_of_a_word_is_refused(model, edit, message):
    model.call("addSlider", {"name": "plain", "direction": {"vectors": {"6": [1] * HIDDEN}}})
    with pytest.raises(Error, match=message):
        model.generate(**RUN, rows=[[edit]])


def test_a_sites_word_slider_is_that_word_and_fetches_the_lens_only_to_be_removed(page, tiny_llama, tmp_path):
    # A draft's tied head has no zero points.
    site = build_site(
        tiny_llama, tmp_path / "dist", f'slider = [{{ name = "sea", word = "ocean" }}]\n{SMALL}'
    )
    expected = Expected.of(site)
    with open_model(page, site, backend="cpu") as model:
        assert_direction_matches(model.call("direction", "sea"), expected.slider("ocean"))
        [chunk] = read_manifest(site).lenses["jacobian"].translator.weights.asset.chunks
        assert not any(chunk.path in str(request) for request in model.host.requests)
        steps = model.generate(**RUN | {"lens": True}, rows=[[{"ablate": "sea"}]])
    reference = expected.lens.model
    residuals = reference.forward(IDS, terms=expected.removal("ocean"))[START:]
    assert_scores_match(lenses_of(steps, 0), reference.logits(residuals))


def test_a_site_without_the_lens_says_why_it_has_no_words(page, tiny_llama, tmp_path):
    site = build_site(tiny_llama, tmp_path / "dist", f"slider = []\n{SMALL}")
    with (
        open_model(page, site, backend="cpu") as model,
        pytest.raises(Error, match="without the Jacobian lens"),
    ):
        model.call("addSlider", {"name": "sea", "word": "ocean"})
