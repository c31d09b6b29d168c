"""Reads EDSL results as one record for each question asked, with what the model really wrote."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edsl import Results

from steerscope.core import Capture, Intervention
from steerscope.core.files import PathLike
from steerscope.edsl.artifacts import ArtifactFolder, References
from steerscope.edsl.statuses import Status, status_of
from steerscope.errors import SteerscopeError
from steerscope.protocol import ReplyRecord


@dataclass(frozen=True)
class Answer:
    """What one model gave to one question, for one agent, scenario and iteration.

    Attributes:
        question: The question's name.
        text: What the model wrote.
        status: How far `value` can be trusted: "exact", "repaired", "cut_off", "malformed" or "failed".
        response: The server's whole reply.
    """

    question: str
    value: Any
    """As EDSL gives it, or None if that is a number which the model did not write."""
    text: str | None
    status: Status
    result: Any = field(repr=False)
    """EDSL's `Result`, with its scenario, agent, model and iteration."""
    response: dict[str, Any] = field(repr=False)
    artifacts: ArtifactFolder = field(repr=False)

    @property
    def cut_off(self) -> bool:
        """Whether the reply reached `max_tokens` or the context's end, in its answer or after it."""
        return _is_cut_off(self.response)

    @property
    def record(self) -> ReplyRecord | None:
        """The server's account of the reply: edits, seed, weights, precision, hardware and versions."""
        return (
            ReplyRecord.model_validate(self.response["steerscope"]) if "steerscope" in self.response else None
        )

    @property
    def readings(self) -> dict[str, list[float]]:
        """For each of the model's `readers`, its value at each token of the reply."""
        found = self.record.choices[0].readings if self.record else None
        return found.values if found else {}

    @property
    def intervention(self) -> Intervention:
        """The edits that it was given under, read from the artifacts folder."""
        return self.artifacts.intervention(References.of(self.response))

    @property
    def capture_file(self) -> Path | None:
        """Where its capture is kept, if it has one."""
        name = References.of(self.response).capture
        return self.artifacts.folder / Path(name).name if name else None

    @property
    def capture(self) -> Capture:
        """The activations that `run(capture=...)` asked for."""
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
    """One `Answer` for each question that the model was asked.

    Args:
        results: From `run`, or loaded from a file.
        question: Only the question with this name.
        artifacts: The folder of captures and interventions, if it has moved.

    Example:
        >>> choices = [answer.value for answer in answers(results, "choice") if answer.status == "exact"]
    """
    questions = results.survey.question_names_to_questions()
    if question is not None and question not in questions:
        raise SteerscopeError(f"The survey has no question {question!r}, only {', '.join(questions)}.")
    found = []
    for result in results:
        for name in [question] if question else questions:
            if response := result["raw_model_response"].get(f"{name}_raw_model_response"):
                value, reply = result["answer"].get(name), _reply(response)
                cut_off = _is_cut_off(response)
                if reply is None:  # The request failed, or went to a model of another kind.
                    reply = result["generated_tokens"].get(f"{name}_generated_tokens")
                status = (
                    "failed" if "error" in response else status_of(questions[name], value, reply, cut_off)
                )
                value, text = None if status == "malformed" else value, reply and reply.strip()
                folder = Path(artifacts or References.of(response).folder).expanduser()
                found.append(Answer(name, value, text, status, result, response, ArtifactFolder(folder)))
    return found


def _reply(response: dict[str, Any]) -> str | None:
    return _choice(response).get("message", {}).get("content")


def _is_cut_off(response: dict[str, Any]) -> bool:
    return _choice(response).get("finish_reason") == "length"


def _choice(response: dict[str, Any]) -> dict[str, Any]:
    return response["choices"][0] if "steerscope" in response else {}
