"""Sparse autoencoders saved by SAELens or sparsify: a feature's direction, and a token's features."""

import json
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steerscope.core import Reader, Site
from steerscope.core.arrays import TensorFile
from steerscope.core.capture import Capture
from steerscope.core.direction import Direction
from steerscope.core.files import PICKLE_SUFFIXES, PathLike, check_not_lfs_pointers, reading
from steerscope.core.identity import ModelIdentity
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.methods.autoencoders import sae_config
from steerscope.methods.autoencoders.feature_reader import FeatureReader

SAELENS_WEIGHTS = "sae_weights.safetensors"
SPARSIFY_WEIGHTS = "sae.safetensors"
DICTIONARY_FILES = ("cfg.json", SAELENS_WEIGHTS, SPARSIFY_WEIGHTS)
ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class SparseAutoencoder:
    """A dictionary of features that SAELens or sparsify saved. Open one with `load`.

    Weights are read when they are needed, so one feature's direction costs one row.

    Attributes:
        layer: The layer whose residual it reads.
        config: Its cfg.json.
        tensors: Its file of weights.

    Example:
        >>> sae = ss.SparseAutoencoder.load("saes/layers.10")
        >>> model.read(prompt, {"bridge": sae.feature(431)}, sae.direction(77).steer(20))
    """

    layer: int
    config: dict[str, Any]
    tensors: TensorFile

    @classmethod
    def load(cls, folder: PathLike, layer: int | None = None) -> Self:
        """Opens the dictionary in `folder`. `layer` is needed only where the folder does not say."""
        with reading(folder) as given:
            path = given.parent if given.name in DICTIONARY_FILES else given
            weights = _find_weights(path)
            check_not_lfs_pointers(path / "cfg.json", weights)
            try:
                config = dict(json.loads((path / "cfg.json").read_text(encoding="utf-8-sig")))
            except (ValueError, TypeError, RecursionError) as error:
                raise SteerscopeError(f"cfg.json is not a JSON object: {error}.") from None
            tensors = TensorFile(weights)
            if weights.name == SAELENS_WEIGHTS:
                found = sae_config.saelens_layer(config)
            else:
                found = sae_config.sparsify_layer(path, config)
            if len(tensors.shapes.get("W_dec", ())) != 2:
                raise SteerscopeError("The weights have no matrix W_dec.")
            if found is not None and layer not in (None, found):
                raise SteerscopeError(f"This dictionary was trained on layer {found}, not layer {layer}.")
            if (chosen := layer if found is None else found) is None:
                raise SteerscopeError(
                    "Neither cfg.json nor the folder's name (such as layers.10) says which layer this "
                    "dictionary reads. Give the layer."
                )
            return cls(chosen, config, tensors)

    @property
    def feature_count(self) -> int:
        """How many features it has."""
        return self.tensors.shapes["W_dec"][0]

    @property
    def hidden_size(self) -> int:
        """The width of the residual that it reads."""
        return self.tensors.shapes["W_dec"][1]

    @property
    def prepend_bos(self) -> bool | None:
        """Whether its training texts began with a BOS token. None if the folder does not say."""
        return sae_config.prepends_bos(self.config)

    def check(self, identity: ModelIdentity) -> None:
        """Refuses an `identity` that lacks its layer, or has another width."""
        identity.check_fits("dictionary", None, {self.layer: self.hidden_size})

    def direction(self, feature: int) -> Direction:
        """The decoder row of this `feature`, at its own length, to steer with."""
        self._check_feature(feature)
        provenance = {"method": "sae", "source": self.tensors.path.resolve().parent.name, "feature": feature}
        return Direction({self.layer: self.tensors.row("W_dec", feature)}, provenance=provenance)

    def feature(self, feature: int) -> Reader:
        """A reader of this `feature`'s activation, for `Model.read`, `Row.readers` and `when=`."""
        self._check_feature(feature)
        encoder = self.encoder
        columns, own = (slice(None), feature) if encoder.top_k else (slice(feature, feature + 1), 0)
        weights = encoder.weights[:, columns]
        bias = encoder.bias[columns] - np.broadcast_to(encoder.centre, self.hidden_size) @ weights
        if sae_config.reads_centred_residuals(self.config):
            weights = weights - weights.mean(axis=0)
        thresholds = np.broadcast_to(encoder.threshold, self.feature_count)[columns]
        return FeatureReader(
            Site(self.layer),
            weights,
            bias,
            lambda before: _activate(before, thresholds, encoder.top_k)[..., own],
            threshold=None if encoder.top_k else float(thresholds[0]),
            prepend_bos=self.prepend_bos,
        )

    def encode(self, activations: ArrayLike) -> Floats:
        """From `activations`, [rows, hidden] as transformers gives them, to [rows, features]."""
        rows = np.asarray(activations, dtype=np.float32)
        if rows.ndim != 2 or rows.shape[1] != self.hidden_size:
            raise SteerscopeError(f"The dictionary reads rows of width {self.hidden_size}, not {rows.shape}.")
        if sae_config.reads_centred_residuals(self.config):
            rows = rows - rows.mean(axis=1, keepdims=True)
        return self.encoder(rows)

    def top_features(self, activations: Capture | ArrayLike, count: int = 5) -> list[list[tuple[int, float]]]:
        """For each row of `activations`, up to `count` active features and their values, strongest first."""
        rows = self._rows_of(activations) if isinstance(activations, Capture) else np.asarray(activations)
        if count < 1:
            raise SteerscopeError(f"count must be 1 or more, not {count}.")
        count = min(count, self.feature_count)
        listed = []
        for start in range(0, len(rows), ROWS_AT_ONCE):
            for row in self.encode(rows[start : start + ROWS_AT_ONCE]):
                best = np.argpartition(-row, count - 1)[:count]
                listed.append([(int(i), float(row[i])) for i in best[np.argsort(-row[best])] if row[i] > 0])
        return listed

    @cached_property
    def encoder(self) -> "Encoder":
        """The encoder's weights, which are read on first use."""
        read = _sparsify_encoder if self.tensors.path.name == SPARSIFY_WEIGHTS else _saelens_encoder
        return read(self.config, self.tensors)

    def _check_feature(self, feature: int) -> None:
        if not (isinstance(feature, Integral) and 0 <= feature < self.feature_count):
            raise SteerscopeError(
                f"There is no feature {feature}: the dictionary has features 0 to {self.feature_count - 1}."
            )

    def _rows_of(self, capture: Capture) -> Floats:
        if capture.spec.point != "residual":
            raise SteerscopeError(f"The dictionary reads the residual, not the {capture.spec.point}.")
        if (wanted := self.prepend_bos) is not None and any(e.bos == (not wanted) for e in capture.examples):
            raise SteerscopeError(
                f"The dictionary was trained on texts {'with' if wanted else 'without'} a BOS token, unlike "
                f"these. Capture them with prepend_bos={wanted}, or use model.top_features."
            )
        return capture.after_steering(self.layer)


def _find_weights(path: Path) -> Path:
    for name in (SAELENS_WEIGHTS, SPARSIFY_WEIGHTS):
        if (path / name).is_file():
            return path / name
    expected = f"cfg.json and either {SAELENS_WEIGHTS} (SAELens) or {SPARSIFY_WEIGHTS} (sparsify)"
    for file in [path] if path.is_file() else sorted(path.iterdir()):
        if file.is_file() and file.suffix.lower() in PICKLE_SUFFIXES:
            raise SteerscopeError(
                f"{file.name} is a pickle, which can run code and is never opened. If you trust it, load it "
                f"yourself and save a folder with {expected}, as SAELens' save_model does."
            )
    raise SteerscopeError(f"A sparse autoencoder is a folder with {expected}.")


@dataclass(frozen=True)
class Encoder:
    """The form that the standard, JumpReLU, gated and top-k encoders all reduce to."""

    centre: Floats | float
    weights: Floats  # [hidden, features]
    bias: Floats
    # A feature is active where its pre-activation is over the threshold, or among the `top_k` largest.
    threshold: Floats | float = 0.0
    top_k: int | None = None

    def __call__(self, rows: Floats) -> Floats:
        return _activate((rows - self.centre) @ self.weights + self.bias, self.threshold, self.top_k)


def _activate(before: Floats, threshold: Floats | float, top_k: int | None) -> Floats:
    active = (before > threshold) & (before > 0)
    if top_k:
        active &= before >= np.partition(before, -top_k, axis=-1)[..., -top_k, None]
    return np.where(active, before, np.float32(0))


def _saelens_encoder(config: dict[str, Any], tensors: TensorFile) -> Encoder:
    if (scaling := config.get("normalize_activations")) not in (None, False, "none"):
        raise _cannot_encode(f"normalize_activations = {scaling}")
    centre = tensors.read("b_dec") if config.get("apply_b_dec_to_input", True) else 0.0
    weights, kind = tensors.read("W_enc"), config.get("architecture", "standard")
    if kind == "gated":
        gain, magnitude_bias = np.exp(tensors.read("r_mag")), tensors.read("b_mag")
        gate = (magnitude_bias - gain * tensors.read("b_gate")).astype(np.float32)
        return Encoder(centre, weights * gain, magnitude_bias, threshold=gate)
    if kind not in ("standard", "jumprelu", "topk"):
        raise _cannot_encode(f"architecture = {kind}")
    function = config.get("activation_fn_str", config.get("activation_fn", "relu"))
    if function not in ("relu", "topk"):
        raise _cannot_encode(f"activation function {function}")
    gain = np.ones(1, np.float32)
    if config.get("rescale_acts_by_decoder_norm"):
        gain = np.linalg.norm(tensors.read("W_dec"), axis=1)
    threshold = tensors.read("threshold") if kind == "jumprelu" else 0.0
    top_k = None
    if "topk" in (kind, function):
        top_k = _top_k(config.get("k") or (config.get("activation_fn_kwargs") or {}).get("k"), weights)
    return Encoder(centre, weights * gain, tensors.read("b_enc") * gain, threshold, top_k)


def _sparsify_encoder(config: dict[str, Any], tensors: TensorFile) -> Encoder:
    if (function := config.get("activation", "topk")) != "topk":
        raise _cannot_encode(f"activation = {function}")
    weights, bias = tensors.read("encoder.weight").T, tensors.read("encoder.bias")
    return Encoder(tensors.read("b_dec"), weights, bias, top_k=_top_k(config.get("k"), weights))


def _top_k(stated: Any, weights: Floats) -> int:
    if not (isinstance(stated, int) and 0 < stated <= weights.shape[1]):
        raise _cannot_encode(f"k = {stated} of {weights.shape[1]}")
    return stated


def _cannot_encode(setting: str) -> SteerscopeError:
    return SteerscopeError(f"Features of a dictionary with {setting} can be steered with, but not listed.")
