"""Calibrations on disk. A file is found by a key of all that it depends on, so a stale one never is."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import to_json

from steerscope.errors import SteerscopeError
from steerscope.evaluation.results import Calibration
from steerscope.evaluation.subject import Subject, general
from steerscope.steering.files import first_problem, reading, replacing

SHIPPED = Path(__file__).parent / "shipped"
# Long enough for a loop to show.
REPLY_TOKENS = 96
# Rises when the same inputs would be measured or judged differently.
METHOD_REVISION = 1


def calibration_key(
    subject: Subject, fingerprint: str, quantisation: Mapping[str, object] | None, repetition_penalty: float
) -> str:
    """The slider's name and end labels are no part of it. `quantisation` is None for the original weights."""
    direction, behaviour = subject.direction, subject.behaviour
    inputs = {
        "method": METHOD_REVISION,
        "checkpoint": fingerprint,
        "quantisation": quantisation and sorted(quantisation.items()),
        "decoding": [REPLY_TOKENS, float(repetition_penalty)],
        "pairs": list(subject.pairs),
        "direction": direction and [edit.describe() for edit in direction.steer(1).edits],
        "layer": subject.layer,
        "prompts": list(subject.prompts),
        "behaviour": behaviour and behaviour.model_dump(exclude={"low", "high", "depth"}),
        "general": general(),
    }
    return hashlib.sha256(to_json(inputs)).hexdigest()[:16]


def find_calibration(key: str, folder: Path) -> Calibration | None:
    """Looks in `folder`, then among those that come with Steerscope."""
    for path in [*sorted(folder.glob(f"*-{key}.json")), *SHIPPED.glob(f"*-{key}.json")]:
        if (calibration := _read(path)).key == key:
            return calibration
    return None


def save_calibration(calibration: Calibration, folder: Path) -> Path:
    stem = re.sub(r"[^a-z0-9]+", "-", calibration.name.lower()).strip("-") or "slider"
    path = folder / f"{stem}-{calibration.key}.json"
    write_calibration(calibration, path)
    return path


def write_calibration(calibration: Calibration, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(calibration.model_dump_json(indent=1) + "\n", encoding="utf-8")


def _read(path: Path) -> Calibration:
    with reading(path) as file:
        try:
            return Calibration.model_validate_json(file.read_bytes())
        except ValidationError as error:
            raise SteerscopeError(
                f"This calibration is damaged ({first_problem(error)}). Delete it, and it is measured again."
            ) from None
