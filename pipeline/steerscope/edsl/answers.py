"""Reads EDSL results as one record for each question asked, with what the model really wrote."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from edsl import Results

from steerscope.edsl.artifacts import Artifacts, References
from steerscope.errors import SteerscopeError
from steerscope.protocol import Record
from steerscope.steering import Capture, Intervention
from steerscope.steering.files import PathLike

Status = Literal["exact", "repaired", "malformed", "failed"]
"""The reply was the answer; EDSL found one in it ("not Risky" gives Risky); it found none; no reply came."""

_DECORATION = " \t\"'`*.!“”"


@dataclass(frozen=True)
class Answer:
    question: str
    value: Any
    """As EDSL gives it."""
    text: str | None
    status: Status
    result: Any = field(repr=False)
    """EDSL's `Result`, with its scenario, agent, model and iteration."""
    response: dict[str, Any] = field(repr=False)
    artifacts: Artifacts = field(repr=False)

    @property
    def record(self) -> Record | None:
        """The server's account of the reply: edits, seed, weights, precision, hardware and versions."""
        return Record.model_validate(self.response["steerscope"]) if "steerscope" in self.response else None

    @property
    def intervention(self) -> Intervention:
        return self.artifacts.intervention(References.of(self.response))

    @property
    def capture_file(self) -> Path | None:
        name = References.of(self.response).capture
        return self.artifacts.folder / Path(name).name if name else None

    @property
    def capture(self) -> Capture:
        if not self.capture_file:
            raise SteerscopeError(
                "These results have no captures. Use steerscope.edsl.run(jobs, capture=layers)."
            )
        return self.artifacts.capture(References.of(self.response))

    def column(self, name: str) -> Any:
        """A column of the results, such as "scenario.prize" or "agent.persona"."""
        kind, _, key = name.partition(".")
        columns = self.result.sub_dicts
        if key not in columns.get(kind, ()):
            known = [f"{kind}.{key}" for kind in ("scenario", "agent") for key in columns[kind]]
            raise SteerscopeError(
                f"The results have no column {name!r}. They have {', '.join(known)} and more."
            )
        return columns[kind][key]


def answers(results: Results, question: str | None = None, artifacts: PathLike | None = None) -> list[Answer]:
    """Leaves out what the model was not asked. `artifacts` is needed only if that folder has moved."""
    questions = results.survey.question_names_to_questions()
    if question is not None and question not in questions:
        raise SteerscopeError(f"The survey has no question {question!r}, only {', '.join(questions)}.")
    found = []
    for result in results:
        for name in [question] if question else questions:
            if response := result["raw_model_response"].get(f"{name}_raw_model_response"):
                value, text = (
                    result["answer"].get(name),
                    result["generated_tokens"].get(f"{name}_generated_tokens"),
                )
                status = "failed" if "error" in response else status_of(questions[name], value, text)
                folder = Path(artifacts or References.of(response).folder).expanduser()
                found.append(Answer(name, value, text, status, result, response, Artifacts(folder)))
    return found


def status_of(question: Any, value: Any, text: str | None) -> Status:
    if value is None:
        return "malformed"
    whole = (text or "").strip()
    line = whole.partition("\n")[0].strip()  # EDSL takes later lines as a comment
    plain = line.strip(_DECORATION).casefold()
    with suppress(ValueError):
        if json.loads(line) == value:
            return "exact"
    by_code = getattr(question, "use_code", False) or getattr(
        getattr(question, "enumeration", None), "is_enumerated", False
    )
    is_code = by_code and re.fullmatch(r"\d+|[a-z]", plain)
    said = is_code or whole == str(value).strip() or plain == str(value).strip(_DECORATION).casefold()
    return "exact" if said else "repaired"
