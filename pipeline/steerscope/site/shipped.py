"""The model as visitors get it, and the stages that make it. torch is loaded only if one has to run."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from steerscope import quantise
from steerscope.methods.lenses.tuned import TunedLens
from steerscope.model.checkpoint import Checkpoint
from steerscope.quantise import Corpus, Fidelity, LensAgreement, QuantisationSettings, QuantisedWeights
from steerscope.site.cache import Stage, file_digest, run_stage
from steerscope.source import code_digest

if TYPE_CHECKING:
    from steerscope.api import Model

_WEIGHTS_FILE, _LENS_FILE = "weights.safetensors", "lens.safetensors"
# What every stage that runs the model depends on.
MODEL_CODE = ("api.py", "core", "backends", "model", "methods", "quantise", "site/shipped.py")


class Quantised(BaseModel):
    sha256: str
    fidelity: Fidelity


class FittedLens(BaseModel):
    sha256: str | None
    agreement: LensAgreement


class ShippedModel:
    def __init__(self, checkpoint: Checkpoint, settings: QuantisationSettings, tuned_lens: bool) -> None:
        self.checkpoint = checkpoint
        self.settings = settings
        self._wants_tuned_lens = tuned_lens

    @cached_property
    def original(self) -> "Model":
        from steerscope.api import load

        return load(self.checkpoint)

    @cached_property
    def model(self) -> "Model":
        """Runs the shipped weights. It takes the original's place in memory."""
        weights, model = self.weights(), self.original
        del self.original
        weights.apply(model)
        return model

    @property
    def key(self) -> list[str]:
        """Stands for the shipped weights, and the code that runs them, among a stage's inputs."""
        return [self._quantised.value.sha256, self.checkpoint.settings_digest, code_digest(*MODEL_CODE)]

    @property
    def digest(self) -> str:
        """Tells one run of the quantiser from another."""
        return self._quantised.value.sha256[:12]

    @property
    def fidelity(self) -> Fidelity:
        return self._quantised.value.fidelity

    def weights(self) -> QuantisedWeights:
        return QuantisedWeights.load(self._quantised.folder / _WEIGHTS_FILE)

    @cached_property
    def lens(self) -> Stage[FittedLens]:
        def make(folder: Path) -> FittedLens:
            from steerscope.methods.lenses import tuned_fitting

            lens = tuned_fitting.fit_tuned_lens(self.model, self.corpus) if self._wants_tuned_lens else None
            if lens:
                lens.save(folder / _LENS_FILE)
            agreement = tuned_fitting.lens_agreement(self.model, self.corpus, lens)
            return FittedLens(sha256=file_digest(folder / _LENS_FILE) if lens else None, agreement=agreement)

        news = "Fitted the tuned lens" if self._wants_tuned_lens else "Measured the lens"
        return run_stage("lens", [self.key, self.corpus, self._wants_tuned_lens], FittedLens, make, news)

    @cached_property
    def tuned_lens(self) -> TunedLens | None:
        return TunedLens.load(self.lens.folder / _LENS_FILE) if self.lens.value.sha256 else None

    @property
    def _recipe(self) -> list[str]:
        checkpoint = self.checkpoint
        return [
            checkpoint.fingerprint,
            checkpoint.settings_digest,
            self.settings.digest,
            code_digest(*MODEL_CODE),
        ]

    @cached_property
    def corpus(self) -> Corpus:
        def make(_: Path) -> Corpus:
            return quantise.gather_corpus(self.original, self.settings)

        return run_stage(
            "corpus", self._recipe, Corpus, make, "Gathered text to calibrate and measure on"
        ).value

    @cached_property
    def _quantised(self) -> Stage[Quantised]:
        def make(folder: Path) -> Quantised:
            weights = quantise.quantise(self.original, self.settings, corpus)
            weights.save(folder / _WEIGHTS_FILE)
            fidelity = quantise.measure_fidelity(self.original, weights, corpus)
            return Quantised(sha256=file_digest(folder / _WEIGHTS_FILE), fidelity=fidelity)

        corpus = self.corpus
        return run_stage("weights", [self._recipe, corpus], Quantised, make, "Quantised the weights")
