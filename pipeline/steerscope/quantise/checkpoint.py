"""From a loaded model to the weights that are shipped."""

import json
from typing import TYPE_CHECKING, Any

import torch

from steerscope import progress
from steerscope.quantise.calibrated import round_with_calibration
from steerscope.quantise.checks import check_enough, check_packable
from steerscope.quantise.corpus import Corpus, gather_corpus
from steerscope.quantise.grid import round_plainly
from steerscope.quantise.settings import QuantisationSettings, matrix_roles
from steerscope.quantise.weights import QuantisedWeights

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel


@torch.no_grad()
def quantise(
    model: "LanguageModel", settings: QuantisationSettings, corpus: Corpus | None = None
) -> QuantisedWeights:
    """Rounds a model's matrices to four bits. The model itself is left as it is.

    Args:
        model: Of a known family, with any adapter merged.
        settings: The method, and which matrices get zero points.
        corpus: The calibration data for GPTQ. By default it is gathered as `settings` says.

    Example:
        >>> weights = quantise(model, QuantisationSettings())
        >>> weights.apply(model)
    """
    config = _config_of(model.network)
    roles = matrix_roles(check_packable(model.network, config))
    parameters = dict(model.network.named_parameters())
    floats = {name: p.float().cpu().numpy().copy() for name, p in parameters.items() if name not in roles}
    if settings.method == "gptq":
        samples = (corpus or gather_corpus(model, settings)).fit.samples
        check_enough(samples, 1, "calibration")
        packed = round_with_calibration(model.network, roles, settings, samples)
    else:
        names = progress.track(list(roles), "Rounding weights")
        packed = {
            name: round_plainly(parameters[name], roles[name] in settings.zero_points) for name in names
        }
    return QuantisedWeights(config, model.token_count, packed, floats)


def _config_of(network: Any) -> dict[str, Any]:
    config = json.loads(network.config.to_json_string(use_diff=False))
    # transformers leaves a head untied if the checkpoint has a different one, whatever config.json says.
    tied = network.get_output_embeddings().weight is network.get_input_embeddings().weight
    public = {key: value for key, value in config.items() if not key.startswith("_")}
    return public | {"tie_word_embeddings": tied}
