"""From a loaded model to the weights that are shipped."""

import json
from typing import TYPE_CHECKING

import torch

from steerscope import progress
from steerscope.quantise.grid import round_plainly
from steerscope.quantise.settings import QuantisationSettings
from steerscope.quantise.weights import HEAD, QuantisedWeights

if TYPE_CHECKING:
    from steerscope.model import Model


@torch.no_grad()
def quantise(model: "Model", settings: QuantisationSettings, corpus: object = None) -> QuantisedWeights:
    """The model itself is left as it is."""
    parameters = dict(model.network.named_parameters())
    floats = {name: p.float().cpu().numpy().copy() for name, p in parameters.items() if p.ndim == 1}
    matrices = [name for name in parameters if name not in floats]
    packed = {
        name: round_plainly(parameters[name], settings.has_zero_points(name))
        for name in progress.track(matrices, "Rounding weights")
    }
    config = json.loads(model.network.config.to_json_string(use_diff=False))
    config = {key: value for key, value in config.items() if not key.startswith("_")}
    return QuantisedWeights(
        config | {"tie_word_embeddings": HEAD not in packed}, model.token_count, packed, floats
    )
