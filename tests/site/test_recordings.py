"""What a site records, held to the numpy reference and to the Python package on the shipped weights."""

import numpy as np
import pytest

from steerscope.site.highlight import best_position
from steerscope.site.manifest import Lens, RecordedLens, Recording
from tests.site.test_build import bytes_of, manifest_of
from tests.support.parity import reference_of, shipped_model


def recording(site, run, lens="jacobian"):
    return Recording.model_validate_json((site / run.paths[lens]).read_bytes())


@pytest.fixture(scope="module")
def manifest(tiny_site):
    return manifest_of(tiny_site)


@pytest.fixture(scope="module")
def shown(tiny_site, manifest):
    """The sentiment slider's showcase, the reference's residuals at each step, and the slider's vector."""
    showcase, example, slider = manifest.page.showcases[0], manifest.page.examples[1], manifest.sliders[1]
    [run] = [run for run in example.steered[slider.name] if run.strength == showcase.strength]
    prompt, reply = recording(tiny_site, example.prompt_run).ids, recording(tiny_site, run).ids
    assert reply != recording(tiny_site, example.unsteered).ids
    vectors = np.frombuffer(bytes_of(tiny_site, slider.vectors), "<f4").reshape(manifest.network.layers, -1)
    steering = np.zeros_like(vectors)
    steering[slider.layers] = run.strength * vectors[slider.layers]
    residuals = reference_of(tiny_site).forward(prompt + reply[:-1], steering, steer_from=len(prompt) - 1)
    return run, residuals[len(prompt) - 1 :], vectors[slider.layers[0]]


def test_a_recording_is_what_the_reference_computes_from_the_shipped_weights(tiny_site, manifest, shown):
    run, residuals, vector = shown
    raw, (_, expected) = recording(tiny_site, run, "raw"), reference_of(tiny_site).lens(residuals)
    assert np.abs(expected[..., : raw.lens.guesses].ravel() - raw.lens.values).max() < 1e-3
    assert recording(tiny_site, run, "tuned").lens != raw.lens

    along = residuals[:, manifest.sliders[1].layers[0] + 1] @ vector / np.linalg.norm(vector)
    assert set(raw.readings) == {"refusal", "sentiment", "ocean"}
    assert np.allclose(raw.readings["sentiment"], along, rtol=0.006, atol=1e-3)


def test_the_jacobian_lens_records_scores_and_follows_the_written_token(tiny_site, shown):
    run, residuals, _ = shown
    found, shipped = recording(tiny_site, run), shipped_model(tiny_site)
    full = shipped.model.readout(residuals, shipped.jacobian, top=shipped.model.token_count)
    written = full.ids == np.array(found.ids)[:, None, None]
    shape = written.shape[:2]
    values = np.reshape(found.lens.values, (*shape, -1))
    chosen, ranks = np.reshape(found.lens.chosen_values, shape), np.reshape(found.lens.chosen_ranks, shape)

    assert np.abs(values - full.scores[..., : found.lens.guesses])[:, :-1].max() < 0.051
    assert np.abs(values - full.probs[..., : found.lens.guesses])[:, -1].max() < 1e-3
    assert np.abs(chosen - full.scores[written].reshape(shape))[:, :-1].max() < 0.051
    assert np.mean(ranks == written.argmax(-1) + 1) > 0.95  # near ties may fall either way


def test_every_run_has_the_default_lens_and_showcases_have_all(manifest):
    assert manifest.default_lens == "jacobian"
    france, sea = manifest.page.examples
    assert all("jacobian" in run.paths for e in (france, sea) for runs in e.steered.values() for run in runs)
    for run in (sea.prompt_run, sea.unsteered, sea.steered["ocean"][0], france.swaps[0].reply):
        assert set(run.paths) == set(manifest.lenses)


def test_a_prompt_tells_the_templates_tokens_from_its_own(tiny_site, manifest):
    for example in manifest.page.examples:
        found = recording(tiny_site, example.prompt_run)
        own = [text for position, text in enumerate(found.texts) if position not in found.template]
        assert "".join(own) == example.prompt and found.template and found.highlight not in found.template


def test_a_recorded_swap_is_the_packages_and_reaches_the_prompt(tiny_site, manifest):
    example, shipped = manifest.page.examples[0], shipped_model(tiny_site)
    [swap] = example.swaps
    edits = shipped.word("France").swap(shipped.word("Japan"))
    reply = recording(tiny_site, swap.reply)
    assert "".join(reply.texts) == shipped.model.generate(example.prompt, edits, max_tokens=len(reply.ids))
    assert recording(tiny_site, swap.prompt_run).lens != recording(tiny_site, example.prompt_run).lens


def test_the_highlight_is_a_word_that_reliable_layers_reach_by_way_of_others():
    ladders = [
        [" warm", " warm", " nice", " nice", " good", ","],
        [" odd", " lots", " good", " good", " good", " good"],
        ["ccording", "ccording", " tasty", " tasty", " meal", " meal"],
        [" noise", " noise", "ing", "ing", " good", " good"],
    ]
    labels = sorted({label for ladder in ladders for label in ladder})
    ids = [labels.index(label) for ladder in ladders for label in ladder]
    found = Recording.model_construct(
        ids=ids[5::6],
        template=[],
        labels=dict(enumerate(labels)),
        lens=RecordedLens.model_construct(guesses=1, ids=ids),
    )
    assert best_position(found, Lens.model_construct(reliability=[0, 0, 1, 1, 1, 1])) == 2
