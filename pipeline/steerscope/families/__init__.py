"""One file for each model family. It turns a config.json into an `Architecture`, without torch."""

from steerscope.families.architecture import Architecture, Block, Linear
from steerscope.families.family import Family, UnsupportedModel, describe, family_names, known_families
from steerscope.families.rope import Rope

__all__ = [
    "Architecture",
    "Block",
    "Family",
    "Linear",
    "Rope",
    "UnsupportedModel",
    "describe",
    "family_names",
    "known_families",
]
