"""The reference's lenses and words against the package's own, which share no code with them."""

import numpy as np
import pytest

from steerscope.export.plain_run import terms_of
from steerscope.reference import JacobianReference, TunedReference, top_tokens
from tests.support.parity import read_manifest, reference_of, shipped_model
from tests.support.sites import with_word_arrays

IDS = list(range(40, 60))


@pytest.fixture(scope="module")
def shipped(tiny_site):
    return shipped_model(tiny_site)


@pytest.fixture(scope="module")
def reference(tiny_site):
    return reference_of(tiny_site)


@pytest.mark.parametrize(("name", "kind"), [("jacobian", JacobianReference), ("tuned", TunedReference)])
def test_a_fitted_lens_gives_the_packages_scores(shipped, reference, name, kind):
    lens, residuals = shipped.fitted_lenses[name], reference.forward(IDS)[1:]
    _, scores = top_tokens(kind(reference, vars(lens)).scores(residuals))
    np.testing.assert_allclose(shipped.model.readout(residuals, lens).scores, scores, atol=1e-3)


@pytest.mark.parametrize(("text", "split"), [("the", False), ("of the", False), ("trombone", True)])
def test_a_word_is_pushed_as_the_package_does_it(tiny_site, shipped, reference, text, split):
    fitted, tokenize = with_word_arrays(shipped.jacobian), shipped.model.vocabulary.tokenize
    lens, ids = JacobianReference(reference, vars(fitted)), tokenize(f" {text}")
    assert (len(ids) > len(text.split())) == split
    layer = read_manifest(tiny_site).network.default_layer
    neighbours = lens.neighbours(tokenize(f"The {text}"), layer) if split else None
    vectors, word = lens.slider(ids, fitted.word_layers, neighbours), shipped.model.word(text, fitted)
    assert list(vectors) == list(word.vectors)
    np.testing.assert_allclose([*word.vectors.values()], [*vectors.values()], atol=1e-4)


def test_a_word_is_removed_and_swapped_as_the_package_does_it(shipped, reference):
    fitted = with_word_arrays(shipped.jacobian)
    lens = JacobianReference(reference, vars(fitted))
    sea, city = (shipped.model.word(text, fitted) for text in ("ocean", "New York"))
    sea_ids, city_ids = (shipped.model.vocabulary.tokenize(text) for text in (" ocean", " New York"))
    where = (shipped.jacobian.swap_layers, len(IDS))
    for intervention, terms in [
        (sea.project_out(), lens.removal(sea_ids, *where)),
        (sea.swap(city), lens.swap(sea_ids, city_ids, *where)),
    ]:
        edited = reference.forward(IDS, terms=terms)
        assert np.abs(edited - reference.forward(IDS)).max() > 0.01, "the edit had nothing to act on"
        found = reference.forward(IDS, terms=terms_of(intervention, len(IDS), len(IDS)))
        np.testing.assert_allclose(found, edited, atol=1e-4)
