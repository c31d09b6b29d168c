"""Calibrations on disk. A file is found by a key of all that it depends on, so a stale one never is."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from pydantic import ValidationError
from pydantic_core import to_json

from steerscope.core.files import first_problem, reading, replacing
from steerscope.errors import SteerscopeError
from steerscope.evaluation.results import Calibration
from steerscope.evaluation.subject import Part, Subject, easy_questions, ordinary_requests
from steerscope.source import code_digest

SHIPPED = Path(__file__).parent / "shipped"
# The code that decides what is measured. How results are shown, and how files are read, is no part of it.
_METHOD = (
    "evaluation",
    *(f"core/{name}.py" for name in ("direction", "edits", "intervention", "random_control", "rows")),
    *(f"core/{name}.py" for name in ("forward", "sites", "vectors")),
    *(
        f"backends/{name}.py"
        for name in ("plain", "packed/edits", "loop_guard", "sampling", "teacher_forcing")
    ),
    *(f"model/{name}.py" for name in ("chat", "pinned_date", "text")),
    *(f"methods/{name}.py" for name in ("directions", "means", "scoring", "transferring")),
    *(f"methods/{name}.py" for name in ("training", "repetition", "facts")),
    "methods/facts.toml",
)
_NOT_METHOD = (
    "evaluation/words",
    *(f"evaluation/{name}.py" for name in ("__init__", "check", "report", "store")),
)


def calibration_key(subject: Subject, fingerprint: str, quantisation: Mapping[str, object] | None) -> str:
    """The slider's name and end labels are no part of it. `quantisation` is None for the original weights."""
    direction, behaviour, judge = subject.direction, subject.behaviour, subject.given_judge
    inputs = {
        "code": code_digest(*_METHOD, without=_NOT_METHOD),
        "checkpoint": fingerprint,
        "quantisation": quantisation and sorted(quantisation.items()),
        "pairs": list(subject.pairs),
        "direction": direction and [direction.steer(sign).digest for sign in (-1, 1)],
        "layer": subject.layer,
        "method": subject.method,
        "judge": judge and judge.digest,
        "prompts": list(subject.prompts),
        "behaviour": behaviour and behaviour.model_dump(exclude={"low", "high"}),
        "requests": [(ordinary_requests(part), easy_questions(part)) for part in get_args(Part)],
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
