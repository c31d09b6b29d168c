"""What a site knows of words as directions: their layers, and their usable range."""

from pathlib import Path

from steerscope import progress
from steerscope.evaluation.words.results import WordCalibration
from steerscope.evaluation.words.store import shipped_words, words_key
from steerscope.site.cache import run_stage
from steerscope.site.config import SiteConfig
from steerscope.site.evidence import WORDS_URL
from steerscope.site.lenses import JACOBIAN
from steerscope.site.manifest import Words
from steerscope.site.shipped import ShippedModel

# How far a word's track runs if nothing was measured.
UNCALIBRATED_REACH = 0.75


def word_calibration_key(shipped: ShippedModel) -> str:
    """For a site that has the Jacobian lens."""
    return words_key(
        shipped.lens_digests[JACOBIAN], shipped.checkpoint.fingerprint, shipped.settings.model_dump()
    )


def word_calibration(shipped: ShippedModel, measure: bool) -> WordCalibration | None:
    """The one that comes with Steerscope for this model and lens. Failing that, a new one if `measure`."""

    def make(_: Path) -> WordCalibration:
        from steerscope.evaluation.words import calibrate

        assert shipped.jacobian
        progress.say("Trying words and swaps. On a CPU this takes minutes; --quick skips it.")
        return calibrate.calibrate_words(
            shipped.model, shipped.jacobian, key, shipped.digest, calibrate.STANDARD
        )

    if JACOBIAN not in shipped.lens_names:
        return None
    key = word_calibration_key(shipped)
    if (found := shipped_words(key)) or not measure:
        return found
    return run_stage("words", [shipped.key, key], WordCalibration, make, "Measured the words").value


def describe_words(config: SiteConfig, shipped: ShippedModel, found: WordCalibration | None) -> Words | None:
    """The manifest's entry. A site without the Jacobian lens has none."""
    if not (lens := shipped.jacobian):
        return None
    return Words(
        layers=lens.word_layers,
        swap_layers=lens.swap_layers,
        usable=found.usable if found else None,
        coherent=(found.coherent or None) if found else None,
        limit=found.limit if found else UNCALIBRATED_REACH,
        evidence=WORDS_URL if found else None,
        examples=config.example_words,
    )
