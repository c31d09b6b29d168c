"""Which checkpoints can become a browser graph, told from config.json alone."""

import math
from collections.abc import Mapping
from typing import Any

from steerscope.errors import SteerscopeError
from steerscope.families import Architecture, UnsupportedModel, describe, family_names
from steerscope.quantise.packed import BLOCK
from steerscope.reference import ROPE_SCALINGS

# At 4 bits this is 1.2 GB, which still fits WebAssembly's memory beside the KV cache.
MAX_PARAMETERS = 2_100_000_000


def check_exportable(config: Mapping[str, Any]) -> Architecture:
    """The architecture of `config`, a config.json's content, or an error that says why no site can run it."""
    try:
        architecture = describe(config)
        if config.get("quantization_config"):
            raise UnsupportedModel("it is quantised already, and the original weights are needed")
        _check_limits(architecture)
    except UnsupportedModel as reason:
        raise SteerscopeError(
            f"This model cannot run in a browser: {reason}. A site needs a {family_names()} model of at most "
            f"{MAX_PARAMETERS / 1e9:g} billion parameters, such as HuggingFaceTB/SmolLM2-360M-Instruct. "
            "The Python library and the server take any decoder."
        ) from None
    return architecture


def _check_limits(model: Architecture) -> None:
    if (scaling := model.rope.rope_type) not in ROPE_SCALINGS:
        raise UnsupportedModel(f"its RoPE scaling is {scaling!r}, not one of {', '.join(ROPE_SCALINGS)}")
    widths = (model.hidden_size, model.intermediate_size, model.heads * model.head_size)
    if any(width % BLOCK for width in widths) or model.head_size % 16:
        raise UnsupportedModel(
            f"its widths {widths} must be multiples of {BLOCK}, "
            f"and its head size ({model.head_size}) a multiple of 16"
        )
    if (parameters := sum(map(math.prod, model.tensor_shapes().values()))) > MAX_PARAMETERS:
        raise UnsupportedModel(f"it is too large, with {parameters / 1e9:.1f} billion parameters")
