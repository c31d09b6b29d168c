"""What every family provides, and how the family of a config.json is found."""

import pkgutil
import sys
from abc import abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any, ClassVar

from steerscope.errors import SteerscopeError
from steerscope.families.architecture import Architecture
from steerscope.families.fields import Fields


class UnsupportedModel(SteerscopeError):
    """No family describes the model. The message is a clause, such as "its activation is 'gelu'"."""


class Family(Fields):
    """The fields of config.json that decide a family's arithmetic, with transformers' defaults.

    A subclass that sets `model_type`, in any file of this folder, is found without being listed anywhere.
    Its class name is the family's name in messages.
    """

    model_type: ClassVar[str]

    @abstractmethod
    def architecture(self) -> Architecture:
        """The model that these fields make. Raises `UnsupportedModel` if an `Architecture` cannot say it."""


def known_families() -> dict[str, type[Family]]:
    """Each family in this folder, by its `model_type`."""
    files = pkgutil.iter_modules(sys.modules[__package__].__path__, f"{__package__}.")
    values = [value for file in files for value in vars(import_module(file.name)).values()]
    classes: list[Any] = [value for value in values if isinstance(value, type(Family))]
    return {cls.model_type: cls for cls in classes if issubclass(cls, Family) and hasattr(cls, "model_type")}


def family_names() -> str:
    """For messages: "Llama, Qwen2 or Qwen3"."""
    *others, last = sorted(family.__name__ for family in known_families().values())
    return f"{', '.join(others)} or {last}"


def describe(config: Mapping[str, Any]) -> Architecture:
    """The architecture of a checkpoint.

    Args:
        config: The content of its config.json.

    Raises:
        UnsupportedModel: If no family has its `model_type`, or it asks for an operation that none has.

    Example:
        >>> describe(open_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct").config).blocks[0].query
        Linear(name='model.layers.0.self_attn.q_proj', bias=False)
    """
    family = known_families().get(config.get("model_type", ""))
    if family is None:
        raise UnsupportedModel(f"its architecture is {config.get('model_type')!r}")
    if fault := family.fault(config):
        raise UnsupportedModel(f"in its config.json, {fault}")
    for name, field in family.model_fields.items():
        if field.is_required() and name not in config:
            raise UnsupportedModel(f"its config.json has no {name!r}")
    return family.model_validate(config).architecture()
