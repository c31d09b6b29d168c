"""A whole checkpoint as it is shipped, and its file."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from steerscope.core.files import reading
from steerscope.errors import SteerscopeError
from steerscope.families import Architecture, describe
from steerscope.quantise.packed import PackedTensor

if TYPE_CHECKING:
    from steerscope.model.model import LanguageModel


@dataclass(frozen=True, eq=False)
class QuantisedWeights:
    """Tensors keep the checkpoint's names. A tied head is stored once, as the embedding."""

    config: dict[str, Any]
    """config.json, with transformers' defaults filled in."""
    token_count: int
    """The tokenizer's size. The embedding may have more rows."""
    packed: dict[str, PackedTensor]
    """The matrices."""
    floats: dict[str, np.ndarray]
    """Norm weights and biases, as float32."""

    @cached_property
    def architecture(self) -> Architecture:
        """What the family makes of `config`."""
        return describe(self.config)

    @property
    def nbytes(self) -> int:
        """The size of the download, in which floats take two bytes."""
        return sum(p.nbytes for p in self.packed.values()) + sum(2 * f.size for f in self.floats.values())

    def array(self, name: str) -> np.ndarray:
        """The tensor `name`, as float32."""
        return self.floats[name] if name in self.floats else self.packed[name].dequantise()

    def arrays(self) -> dict[str, np.ndarray]:
        """Every tensor, as float32."""
        return {name: self.array(name) for name in self}

    def __iter__(self) -> Iterator[str]:
        return iter([*self.packed, *self.floats])

    def apply(self, model: "LanguageModel") -> None:
        """Overwrites the weights of `model`, so that it runs what a visitor's browser runs."""
        for name in self:
            parameter = model.network.get_parameter(name).detach()
            parameter.copy_(parameter.new_tensor(self.array(name)))

    def save(self, path: str | Path) -> None:
        """Writes a safetensors file at `path`."""
        parts = {
            f"{name}:{field}": array
            for name, tensor in self.packed.items()
            for field, array in vars(tensor).items()
            if array is not None
        }
        about = {"format": "weights", "version": 1, "config": self.config, "token_count": self.token_count}
        save_file(parts | self.floats, path, {"steerscope": json.dumps(about)})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Reads the file that `save` wrote at `path`."""
        with reading(path) as file:
            try:
                return cls._read(file)
            except (SafetensorError, json.JSONDecodeError) as error:
                raise SteerscopeError(f"It is damaged or cut short ({error}). Delete it.") from None

    @classmethod
    def _read(cls, path: Path) -> Self:
        parts: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        floats = {}
        with safe_open(path, "numpy") as file:
            about = json.loads((file.metadata() or {}).get("steerscope", "{}"))
            if (about.get("format"), about.get("version")) != ("weights", 1):
                raise SteerscopeError("These are not quantised weights that this release can read.")
            for key in file.keys():  # noqa: SIM118
                name, _, field = key.partition(":")
                if field:
                    parts[name][field] = file.get_tensor(key)
                else:
                    floats[name] = file.get_tensor(key)
        packed = {name: PackedTensor(**fields) for name, fields in parts.items()}
        return cls(about["config"], about["token_count"], packed, floats)
