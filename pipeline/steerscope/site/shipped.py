"""The model as visitors get it, and the stages that make it. torch is loaded only if one has to run."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from steerscope import quantise
from steerscope.core.files import file_digest
from steerscope.methods.lenses.tuned import TunedLens
from steerscope.model.checkpoint import Checkpoint
from steerscope.quantise import Corpus, Fidelity, QuantisationSettings, QuantisedWeights
from steerscope.site.cache import Stage, run_stage
from steerscope.site.lenses import FITTED_LENSES, RAW
from steerscope.source import code_digest

if TYPE_CHECKING:
    from steerscope.api import Model

_WEIGHTS_FILE = "weights.safetensors"
# What every stage that runs the model depends on.
MODEL_CODE = ("api.py", "core", "families", "backends", "model", "methods", "quantise", "site/shipped.py")


class Quantised(BaseModel):
    """The hash of the quantised weights' file, and how close they are to the original."""

    sha256: str
    fidelity: Fidelity


class MeasuredLenses(BaseModel):
    """Both are by name. The raw lens has an agreement, and no file."""

    sha256: dict[str, str]
    agreement: dict[str, list[float]]


class ShippedModel:
    """`checkpoint` quantised with `settings`, and the `lenses`, of `FITTED_LENSES`, that are fitted to it."""

    def __init__(
        self, checkpoint: Checkpoint, settings: QuantisationSettings, lenses: Sequence[str] = ()
    ) -> None:
        self.checkpoint = checkpoint
        self.settings = settings
        self._lens_names = list(lenses)

    @cached_property
    def original(self) -> "Model":
        """Runs the checkpoint's own weights."""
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
        """How close the shipped weights are to the original."""
        return self._quantised.value.fidelity

    def weights(self) -> QuantisedWeights:
        """The 4-bit weights, from the build's cache."""
        return QuantisedWeights.load(self._quantised.folder / _WEIGHTS_FILE)

    @cached_property
    def lens_stage(self) -> Stage[MeasuredLenses]:
        """Fits the lenses, and measures them and the raw lens on held-out text."""

        def make(folder: Path) -> MeasuredLenses:
            from steerscope.methods.lenses.tuned_fitting import lens_agreement

            found = MeasuredLenses(sha256={}, agreement={})
            for name in names:
                lens = FITTED_LENSES[name].fit(self.model, self.corpus)
                lens.save(folder / f"{name}.lens")
                found.sha256[name] = file_digest(folder / f"{name}.lens")
                measured = lens_agreement(self.model, self.corpus, lens)
                found.agreement |= {RAW: measured.raw, name: measured.tuned or []}
            if not names:
                found.agreement[RAW] = lens_agreement(self.model, self.corpus).raw
            return found

        names = self._lens_names
        done = f"Fitted the {' and the '.join(names)} lens" if names else "Measured the lens"
        inputs = [self.key, self.corpus, names, code_digest("site/lenses.py")]
        return run_stage("lens", inputs, MeasuredLenses, make, done)

    @cached_property
    def lenses(self) -> dict[str, TunedLens]:
        """The fitted ones, by name."""
        return {name: TunedLens.load(self.lens_stage.folder / f"{name}.lens") for name in self._lens_names}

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
        """The text on which weights and lenses are fitted and measured."""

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
