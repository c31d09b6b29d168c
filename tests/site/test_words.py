"""Where a site's word calibration comes from, and what the manifest makes of it."""

from steerscope.evaluation.intervals import share
from steerscope.evaluation.words import calibrate, store
from steerscope.site.config import SiteConfig
from steerscope.site.words import describe_words, word_calibration
from tests.support.parity import shipped_model


def test_words_are_measured_unless_that_is_shipped_or_the_site_is_a_draft(tiny_site, tmp_path, monkeypatch):
    shipped, config = shipped_model(tiny_site), SiteConfig(model="owner/model")
    monkeypatch.setattr(calibrate, "STANDARD", calibrate.WordEffort((0.2, 0.9), 200, 40))
    monkeypatch.setattr(store, "SHIPPED", tmp_path)
    assert word_calibration(shipped, measure=False) is None

    measured = word_calibration(shipped, measure=True)
    words = describe_words(config, shipped, measured)
    assert (measured.weights, words.limit, words.evidence) == (shipped.digest, 0.9, "evidence.html#words")

    good = measured.model_copy(update={"result": share([True] * 4), "weights": "other"})
    (tmp_path / f"words-{good.key}.json").write_text(good.model_dump_json())
    found = word_calibration(shipped, measure=True)
    assert (found.weights, describe_words(config, shipped, found).usable) == ("other", (0, good.tested))
