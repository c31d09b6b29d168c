"""Fits a direction to pairs, by whichever method is asked for."""

from collections.abc import Iterable, Sequence
from typing import get_args

from steerscope.core import Direction
from steerscope.core.files import PathLike
from steerscope.errors import SteerscopeError
from steerscope.methods.means import Method, Pooling, check_pooling, default_layer, read_activations
from steerscope.methods.pairs import Pair, read_pairs
from steerscope.methods.training import train_direction
from steerscope.model.model import LanguageModel


def fit_direction(
    model: LanguageModel,
    pairs: Sequence[Pair] | PathLike,
    layer: int | None,
    pooling: Pooling,
    method: Method,
) -> Direction:
    check_pooling(pooling)
    if method not in get_args(Method):
        raise SteerscopeError(f'The method is "means" or "trained", not {method!r}.')
    layer = default_layer(len(model.blocks)) if layer is None else layer
    activations = read_activations(model, list_pairs(pairs), [layer])
    means = activations.direction(pooling)
    if method == "means":
        return means
    return train_direction(model, activations.pairs, means)


def list_pairs(pairs: Sequence[Pair] | PathLike) -> list[Pair]:
    """From pairs, a file of them or a built-in's name."""
    return list(pairs) if isinstance(pairs, Iterable) and not isinstance(pairs, str) else read_pairs(pairs)
