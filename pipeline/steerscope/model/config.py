"""Reads config.json, and names the field that is at fault.

Fields that Steerscope reads itself are checked here, because transformers is slow to import. transformers
judges the rest, but not all of its errors name a field, so `blaming_config` looks for one.
"""

import json
import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator
from pydantic_core import PydanticKnownError

from steerscope.errors import SteerscopeError
from steerscope.families import known_families
from steerscope.families.fields import Fields


def _finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        raise PydanticKnownError("finite_number")
    return value


class _AnyModel(Fields):
    """The fields that are read before transformers sees them, and two in which it would accept a NaN."""

    model_type: str = ""
    architectures: list[str] | None = None
    is_encoder_decoder: bool | None = None
    quantization_config: dict[str, Any] | None = None
    rope_theta: Annotated[Any, AfterValidator(_finite)] = None
    rms_norm_eps: Annotated[Any, AfterValidator(_finite)] = None


def read_config(file: Path) -> dict[str, Any]:
    """The content of the config.json `file`. If it is of a known family, that family's fields are checked."""
    config = read_json(file)
    fault = _AnyModel.fault(config)
    if not fault and (family := known_families().get(config.get("model_type", ""))):
        fault = family.fault(config)
    if fault:
        raise SteerscopeError(f"In {file}, {fault}.")
    return config


def read_json(file: Path) -> dict[str, Any]:
    """The JSON object in `file`."""
    try:
        content = json.loads(file.read_text("utf-8"))  # as transformers will, which takes no BOM
    except ValueError as error:
        raise SteerscopeError(f"{file} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise SteerscopeError(f"{file} must hold a JSON object.")
    return content


@contextmanager
def blaming_config(file: Path) -> Iterator[None]:
    """Turns a failure inside into an error that names a field of `file`, if transformers cannot use that.

    The field is found by leaving out each in turn.
    """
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
