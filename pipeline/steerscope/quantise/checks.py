"""What is refused before any rounding or fitting starts."""

import math
from collections.abc import Sized
from typing import Any

from steerscope.errors import SteerscopeError
from steerscope.quantise.figures import FLOAT16_MAX
from steerscope.quantise.packed import BLOCK
from steerscope.quantise.settings import ROLES


def check_values(network: Any) -> None:
    for name, parameter in network.named_parameters():
        if not math.isfinite(_largest(parameter)):
            raise SteerscopeError(f"The checkpoint is damaged: {name} holds values that are not finite.")


def check_packable(network: Any) -> None:
    check_values(network)
    for name, parameter in network.named_parameters():
        if parameter.ndim != 1 and name.removesuffix(".weight").rpartition(".")[2] not in ROLES:
            raise SteerscopeError(
                f"{name} cannot be quantised: that takes a Llama, Qwen2 or Qwen3 model, "
                "with any adapter merged."
            )
        if parameter.ndim == 2 and (width := parameter.shape[1]) % BLOCK:
            raise SteerscopeError(f"{name} has {width} columns, and quantising needs a multiple of {BLOCK}.")
        if (largest := _largest(parameter)) > FLOAT16_MAX:
            raise SteerscopeError(
                f"{name} reaches {largest:.3g}, but scales, norms and biases are stored in float16, "
                f"which ends at {FLOAT16_MAX:,}. The checkpoint may be damaged."
            )


def check_enough(samples: Sized, least: int, work: str) -> None:
    if len(samples) < least:
        raise SteerscopeError(
            f"The corpus has too few texts to fit on: {len(samples)}, and {work} needs {least}. "
            "Gather it with more `replies` or `passages`."
        )


def _largest(parameter: Any) -> float:
    low, high = parameter.detach().aminmax()
    return float(high.maximum(-low))
