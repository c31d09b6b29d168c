"""The model as visitors get it, and the stages that make it. torch is loaded only if one has to run."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING

from pydantic import BaseModel

from steerscope import quantise
from steerscope.core import Word
from steerscope.core.files import file_digest
from steerscope.methods.lenses.fitted import COUNTERWEIGHT_DATA, FittedLens
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.methods.lenses.logit import LogitLens
from steerscope.methods.lenses.translator import Translator
from steerscope.model.checkpoint import Checkpoint
from steerscope.quantise import Corpus, Fidelity, QuantisationSettings, QuantisedWeights
from steerscope.site.cache import Stage, run_stage
from steerscope.site.lenses import FITTED_LENSES, JACOBIAN, RAW
from steerscope.source import code_digest

if TYPE_CHECKING:
    from steerscope.api import Model

_WEIGHTS_FILE, _LENS_FILE = "weights.safetensors", "fitted.lens"
# What every stage that runs the model depends on.
MODEL_CODE = ("api.py", "core", "families", "backends", "model", "methods", "quantise", "site/shipped.py")


class Quantised(BaseModel):
    """The hash of the quantised weights' file, and how close they are to the original."""

    sha256: str
    fidelity: Fidelity


class ShippedModel:
    """`checkpoint` quantised with `settings`, and its `lenses`, which are names of `FITTED_LENSES`.

    It also has those lenses of `if_packaged` that need no fit.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        settings: QuantisationSettings,
        lenses: Sequence[str] = (),
        if_packaged: Sequence[str] = (),
    ) -> None:
        self.checkpoint = checkpoint
        self.settings = settings
        self._wanted, self._if_packaged = lenses, if_packaged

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

    @property
    def lens_names(self) -> list[str]:
        """The raw lens's first."""
        return [RAW, *self._lens_files]

    @property
    def default_lens(self) -> str:
        """The one that the page opens with, and that every recording has."""
        return JACOBIAN if JACOBIAN in self._lens_files else RAW

    @cached_property
    def fitted_lenses(self) -> dict[str, FittedLens]:
        """By name."""
        return {name: FITTED_LENSES[name].load(file) for name, file in self._lens_files.items()}

    @property
    def lenses(self) -> dict[str, Translator]:
        """The fitted ones and the raw one, by name."""
        return {RAW: LogitLens(), **self.fitted_lenses}

    @cached_property
    def lens_digests(self) -> dict[str, str]:
        """Stand for the fitted lenses among a stage's inputs."""
        return {name: file_digest(file) for name, file in self._lens_files.items()}

    @property
    def jacobian(self) -> JacobianLens | None:
        """The Jacobian lens, if the site has it."""
        lens = self.fitted_lenses.get(JACOBIAN)
        return lens if isinstance(lens, JacobianLens) else None

    def word(self, text: str) -> Word:
        """The direction of `text`, through the site's own Jacobian lens."""
        assert self.jacobian
        return self.model.word(text, self.jacobian)

    @cached_property
    def _lens_files(self) -> dict[str, Path]:
        files = {}
        for name, kind in FITTED_LENSES.items():
            if name in (*self._wanted, *self._if_packaged) and (
                file := kind.packaged(self.checkpoint.identity)
            ):
                files[name] = file
            elif name in self._wanted:
                files[name] = self._fit_lens(name)
        return files

    def _fit_lens(self, name: str) -> Path:
        def make(folder: Path) -> None:
            kind.fit(self.model, self.corpus).save(folder / _LENS_FILE)

        code = code_digest("site/lenses.py", *COUNTERWEIGHT_DATA)
        kind, inputs = FITTED_LENSES[name], [self.key, self.corpus, name, code]
        return run_stage("lens", inputs, NoneType, make, f"Fitted the {name} lens").folder / _LENS_FILE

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
