"""Reads config.json, and names the field that is at fault.

What Steerscope reads itself is checked without transformers, which is slow to import. transformers judges
the rest, but its errors seldom name a field, so `blaming_config` looks for one.
"""

import json
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from steerscope.errors import SteerscopeError


class _Kind(NamedTuple):
    words: str
    fits: Callable[[Any], bool]

    def or_null(self) -> "_Kind":
        return _Kind(f"{self.words} or null", lambda value: value is None or self.fits(value))


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


_COUNT = _Kind("a whole number above zero", lambda value: type(value) is int and value > 0)
_NUMBER = _Kind("a finite number", _is_number)
_POSITIVE = _Kind("a finite number above zero", lambda value: _is_number(value) and value > 0)
_FLAG = _Kind("true or false", lambda value: isinstance(value, bool))
_TEXT = _Kind("a string", lambda value: isinstance(value, str))
_TEXTS = _Kind("a list of strings", lambda value: isinstance(value, list) and all(map(_TEXT.fits, value)))
_OBJECT = _Kind("an object", lambda value: isinstance(value, dict))
# Some architectures have a list or null in a number's place.
_WHOLE_IF_ANY = _Kind("a whole number", lambda value: not isinstance(value, str | float))
_FINITE_IF_ANY = _Kind("a finite number", lambda value: _is_number(value) or _WHOLE_IF_ANY.fits(value))

_SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "max_position_embeddings",
)
_DERIVABLE_SIZES = ("num_key_value_heads", "head_dim")
_ANY_MODEL = {
    "model_type": _TEXT,
    "architectures": _TEXTS.or_null(),
    "is_encoder_decoder": _FLAG.or_null(),
    "quantization_config": _OBJECT.or_null(),
    **dict.fromkeys((*_SIZES, *_DERIVABLE_SIZES, "sliding_window"), _WHOLE_IF_ANY),
    **dict.fromkeys(("rope_theta", "rms_norm_eps"), _FINITE_IF_ANY),
}
LLAMA_LIKE_TYPES = ("llama", "qwen2", "qwen3")
_LLAMA_LIKE = {
    **dict.fromkeys(_SIZES, _COUNT),
    **dict.fromkeys(_DERIVABLE_SIZES, _COUNT.or_null()),
    **dict.fromkeys(("rope_scaling", "rope_parameters"), _OBJECT.or_null()),
    "sliding_window": _Kind("a whole number", lambda value: isinstance(value, int)).or_null(),
    "hidden_act": _TEXT,
    "rms_norm_eps": _Kind("a finite number, zero or above", lambda value: _is_number(value) and value >= 0),
    "tie_word_embeddings": _FLAG,
}
_ROPE = {
    "rope_theta": _POSITIVE,
    **dict.fromkeys(("original_max_position_embeddings", "low_freq_factor", "high_freq_factor"), _POSITIVE),
    **dict.fromkeys(
        ("attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim"), _NUMBER.or_null()
    ),
}


def read_config(file: Path) -> dict[str, Any]:
    config = read_json(file)
    _check(file, config, _ANY_MODEL)
    if config.get("model_type") in LLAMA_LIKE_TYPES:
        _check(file, config, _LLAMA_LIKE)
        _check_rope(file, config)
    return config


def read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_text("utf-8"))  # as transformers will, which takes no BOM
    except ValueError as error:
        raise SteerscopeError(f"{file} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise SteerscopeError(f"{file} must hold a JSON object.")
    return content


@contextmanager
def blaming_config(file: Path) -> Iterator[None]:
    """A failure inside is put down to the file, if transformers cannot make a network from it."""
    try:
        yield
    except Exception as error:
        config = read_json(file)
        if (complaint := _complaint(config)) is None:
            raise
        left = {field: _complaint(rest) for field, rest in _without_each(config)}
        # With several faults no one field is the cure, but leaving out the first changes the complaint.
        suspects = [field for field, other in left.items() if other is None] or [
            field for field, other in left.items() if other != complaint
        ]
        named = [field for field in suspects if not any(other.startswith(f"{field}.") for other in suspects)]
        raise SteerscopeError(
            f"In {file}, transformers cannot use {' or '.join(named) or 'the fields as they are'}. "
            f"({complaint})"
        ) from error


def _check_rope(file: Path, config: Mapping[str, Any]) -> None:
    """Of two spellings of one thing, only the one that transformers prefers counts."""
    place = "rope_scaling" if config.get("rope_scaling") else "rope_parameters"
    rope = config.get(place) or {}
    type_field = "rope_type" if "rope_type" in rope else "type"
    factor = _POSITIVE.or_null() if rope.get(type_field) in ("yarn", "default", None) else _POSITIVE
    _check(file, rope, {type_field: _TEXT, "factor": factor} | _ROPE, f"{place}.")
    if "rope_theta" not in rope:
        _check(file, config, {"rope_theta": _POSITIVE})


def _check(file: Path, fields: Mapping[str, Any], kinds: Mapping[str, _Kind], prefix: str = "") -> None:
    for name, kind in kinds.items():
        if name in fields and not kind.fits(fields[name]):
            raise SteerscopeError(
                f"In {file}, {prefix}{name} must be {kind.words}, not {json.dumps(fields[name])}."
            )


def _without_each(fields: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each field's dotted name, and everything but that field."""
    for name, value in fields.items():
        if name not in ("model_type", "rope_type", "type"):  # These give the others their meaning.
            yield name, {key: kept for key, kept in fields.items() if key != name}
        if isinstance(value, dict) and name.endswith(("_config", "_scaling", "_parameters")):
            for inner, rest in _without_each(value):
                yield f"{name}.{inner}", {**fields, name: rest}


def _complaint(config: Mapping[str, Any]) -> str | None:
    """Why transformers cannot make a network of this shape. No memory is taken for its weights."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        try:
            parsed = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            with torch.device("meta"):
                AutoModelForCausalLM.from_config(
                    parsed,
                    dtype=torch.float32,
                    trust_remote_code=False,
                    attn_implementation=None,
                    experts_implementation=None,
                )
        except Exception as error:
            return " ".join(f"{type(error).__name__}: {error}".replace(folder, ".").split())
        finally:
            logging.set_verbosity(verbosity)
    return None
