"""From a loaded model to the weights that are shipped."""

import json
from typing import TYPE_CHECKING

import torch

from steerscope import progress
from steerscope.quantise.calibrated import round_with_calibration
from steerscope.quantise.checks import check_enough, check_packable
from steerscope.quantise.corpus import Corpus, gather_corpus
from steerscope.quantise.grid import round_plainly
from steerscope.quantise.settings import QuantisationSettings
from steerscope.quantise.weights import HEAD, QuantisedWeights

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel


@torch.no_grad()
def quantise(
    model: "LanguageModel", settings: QuantisationSettings, corpus: Corpus | None = None
) -> QuantisedWeights:
    """The model itself is left as it is."""
    check_packable(model.network)
    parameters = dict(model.network.named_parameters())
    floats = {name: p.float().cpu().numpy().copy() for name, p in parameters.items() if p.ndim == 1}
    if settings.method == "gptq":
        samples = (corpus or gather_corpus(model, settings)).fit.samples
        check_enough(samples, 1, "calibration")
        packed = round_with_calibration(model.network, settings, samples)
    else:
        matrices = progress.track([name for name in parameters if name not in floats], "Rounding weights")
        packed = {name: round_plainly(parameters[name], settings.has_zero_points(name)) for name in matrices}
    config = json.loads(model.network.config.to_json_string(use_diff=False))
    config = {key: value for key, value in config.items() if not key.startswith("_")}
    config["tie_word_embeddings"] = HEAD not in packed
    return QuantisedWeights(config, model.token_count, packed, floats)
