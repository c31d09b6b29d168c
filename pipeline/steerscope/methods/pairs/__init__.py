"""Contrasting pairs and lists of prompts, and the files that people keep them in."""

from steerscope.methods.pairs.pairs import Pair, builtin_names, check_pairs, read_pairs
from steerscope.methods.pairs.prompts import read_prompts
from steerscope.methods.pairs.writing import write_pairs

__all__ = ["Pair", "builtin_names", "check_pairs", "read_pairs", "read_prompts", "write_pairs"]
