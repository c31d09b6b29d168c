"""What is refused before any rounding or fitting starts."""

import math
from collections.abc import Mapping, Sized
from typing import Any

from steerscope.errors import SteerscopeError
from steerscope.families import Architecture, UnsupportedModel, describe, family_names
from steerscope.quantise.figures import FLOAT16_MAX
from steerscope.quantise.packed import BLOCK


def check_values(network: Any) -> None:
    """Refuses a `network` with a weight that is offloaded, NaN or infinite."""
    for name, parameter in network.named_parameters():
        if parameter.is_meta:
            raise SteerscopeError(
                f"{name} is offloaded, and quantising or fitting a lens needs every weight in memory. "
                "Load the model without offloading."
            )
        if not math.isfinite(_largest(parameter)):
            raise SteerscopeError(f"The checkpoint is damaged: {name} holds values that are not finite.")


def check_packable(network: Any, config: Mapping[str, Any]) -> Architecture:
    """The architecture of `config`, if `network` has just those tensors and the format can hold them."""
    check_values(network)
    parameters = dict(network.named_parameters())
    try:
        architecture = describe(config)
        _check_tensors(parameters, architecture)
    except UnsupportedModel as reason:
        raise SteerscopeError(
            f"This model cannot be quantised: {reason}. That takes a {family_names()} model, "
            "with any adapter merged."
        ) from None
    for name, parameter in parameters.items():
        if parameter.ndim == 2 and (width := parameter.shape[1]) % BLOCK:
            raise SteerscopeError(f"{name} has {width} columns, and quantising needs a multiple of {BLOCK}.")
        if (largest := _largest(parameter)) > FLOAT16_MAX:
            raise SteerscopeError(
                f"{name} reaches {largest:.3g}, but scales, norms and biases are stored in float16, "
                f"which ends at {FLOAT16_MAX:,}. The checkpoint may be damaged."
            )
    return architecture


def check_enough(samples: Sized, least: int, work: str) -> None:
    """Refuses fewer than `least` `samples`. `work` says in the message what needs them."""
    if len(samples) < least:
        raise SteerscopeError(
            f"The corpus has too few texts to fit on: {len(samples)}, and {work} needs {least}. "
            "Gather it with more `replies` or `passages`."
        )


def _check_tensors(parameters: Mapping[str, Any], architecture: Architecture) -> None:
    expected = architecture.tensor_shapes()
    for name, parameter in parameters.items():
        if name not in expected:
            raise UnsupportedModel(f"its family has no tensor {name}")
        if (shape := tuple(parameter.shape)) != expected[name]:
            raise UnsupportedModel(f"{name} has the shape {shape}, and its config says {expected[name]}")
    if missing := expected.keys() - parameters.keys():
        raise UnsupportedModel(f"it lacks its family's {min(missing)}")


def _largest(parameter: Any) -> float:
    low, high = parameter.detach().aminmax()
    return float(high.maximum(-low))
