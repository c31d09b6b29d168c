"""The word calibrations that come with Steerscope, found by a key of all that they depend on."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from pydantic_core import to_json

from steerscope.evaluation.words.results import WordCalibration
from steerscope.source import code_digest

SHIPPED = Path(__file__).parent / "shipped"
_METHOD = (
    *(f"evaluation/words/{name}" for name in ("calibrate.py", "cases.py", "words.toml", "swaps.toml")),
    *("evaluation/conduct.py", "evaluation/rules.py", "methods/repetition.py", "backends/loop_guard.py"),
    *("core/direction.py", "core/edits.py", "core/word.py", "model/chat.py"),
    *(f"methods/lenses/{name}.py" for name in ("words", "jacobian", "head_rows")),
)


def words_key(lens_sha256: str, fingerprint: str, quantisation: Mapping[str, object] | None) -> str:
    """`lens_sha256` is of the lens's file. `quantisation` is None for the original weights."""
    inputs = [code_digest(*_METHOD), lens_sha256, fingerprint, quantisation and sorted(quantisation.items())]
    return hashlib.sha256(to_json(inputs)).hexdigest()[:16]


def shipped_path(key: str) -> Path:
    return SHIPPED / f"words-{key}.json"


def shipped_words(key: str) -> WordCalibration | None:
    path = shipped_path(key)
    return WordCalibration.model_validate_json(path.read_bytes()) if path.is_file() else None
