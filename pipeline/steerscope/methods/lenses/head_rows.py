"""The head's rows, as directions in the last residual."""

from collections.abc import Sequence

import torch
from torch import Tensor

from steerscope.families import UnsupportedModel, describe
from steerscope.model.model import LanguageModel

FINAL_NORMS = ("norm", "ln_f", "norm_f", "final_layer_norm", "final_layernorm")


@torch.no_grad()
def head_rows(model: LanguageModel, tokens: Sequence[int] | range) -> Tensor:
    """[tokens, hidden]: each token's row of the head, times the final norm's gains."""
    hidden = model.identity.hidden_size
    weight = model.network.get_output_embeddings().weight
    if weight.shape[1] == hidden and weight.is_floating_point() and not weight.is_meta:
        return weight[list(tokens)].float() * _final_gains(model)
    # The head is quantised, offloaded or behind a projection, so it is measured. The signs cancel any bias.
    probes = torch.eye(hidden) * hidden**0.5
    parts = [(model.logits(some) - model.logits(-some))[:, list(tokens)] for some in probes.split(256)]
    return torch.cat(parts).T / (2 * hidden**0.5)


def _final_gains(model: LanguageModel) -> Tensor | float:
    """Some architectures have none."""
    try:
        norm = model.network.get_submodule(describe(model.network.config.to_dict()).final_norm)
    except UnsupportedModel:
        norms = (getattr(model.network.get_decoder(), name, None) for name in FINAL_NORMS)
        norm = next((norm for norm in norms if getattr(norm, "weight", None) is not None), None)
    if norm is None:
        return 1.0
    # Measured, because Gemma's gain is 1 + weight. These signs have mean 0 and RMS 1, and a bias cancels.
    signs = torch.ones_like(norm.weight)
    signs[::2] = -1
    return (norm.forward(signs).float() - norm.forward(-signs).float()) * signs / 2
