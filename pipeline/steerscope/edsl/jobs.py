"""Runs an EDSL job on this machine, with captures if they are asked for."""

import copy
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import product
from typing import Any

from edsl import Jobs, Results
from edsl.jobs.data_structures import RunConfig, RunEnvironment, RunParameters
from edsl.tasks import TaskHistory

from steerscope import progress
from steerscope.core import CaptureSpec
from steerscope.edsl.answers import answers
from steerscope.edsl.served_model import ServedModel
from steerscope.errors import SteerscopeError

_LOCAL = {
    "disable_remote_inference": True,
    "disable_remote_cache": True,
    "offload_execution": False,
    "use_api_proxy": False,
    "use_remote_inference_endpoint": False,
}
# EDSL searches a whole job after each answer, so its time grows with the square of the job's size.
PART_REQUESTS = 400
_AXES = ("agent", "scenario", "model")


def run(jobs: Jobs, capture: CaptureSpec | Iterable[int] | int | None = None, **options: Any) -> Results:
    """Runs a job on this machine and its Steerscope server, and never on EDSL's hosted service.

    Args:
        jobs: An EDSL job with at least one model from `connect`.
        capture: A `CaptureSpec`, or the layers to capture at the last prompt token.
        **options: Those of `Jobs.run`, such as `n` and `cache`. One that EDSL would ignore is refused.

    Example:
        >>> results = run(question.by(scenarios).by(connect()), capture=[12, 16], n=10)
    """
    served = [model for model in getattr(jobs, "models", ()) if isinstance(model, ServedModel)]
    if not served:  # EDSL would fall back on a commercial model
        raise SteerscopeError(
            "The job has no Steerscope model. Add one: survey.by(steerscope.edsl.connect(url))."
        )
    _check_options(options)
    models = list(jobs.models)
    if capture is not None:
        if len(served) < len(jobs.models):
            raise SteerscopeError(
                "Only Steerscope models can be captured. Run the others in a job of their own."
            )
        spec = _as_spec(capture)
        models = [model.under(capture=spec) for model in served]
    models = [model.for_survey(jobs.survey) if isinstance(model, ServedModel) else model for model in models]
    jobs = _changed(jobs, models=models)
    at_once = min(PART_REQUESTS, *(model.capabilities.limits.queued_rows for model in served))
    options = {"max_concurrency": at_once} | options | _LOCAL

    parts, failures = [], []
    for part, offsets in progress.track(list(_parts(jobs, options.get("n", 1))), "Asking"):
        results = part.run(**options)
        if not isinstance(results, Results):  # the job ends in a method such as to_pandas
            return results
        failures += _mark_failures(results)
        _clear_malformed(results)
        for result in results:
            result.indices = {axis: result.indices[axis] + offsets[axis] for axis in _AXES}
        parts.append(results)
    if failures:
        warnings.warn(
            f"{len(failures)} requests failed, and their answers are None: {failures[0]}", stacklevel=2
        )
    return _joined(parts)


def _changed(jobs: Jobs, **components: Any) -> Jobs:
    changed = copy.copy(jobs)
    environment = RunEnvironment(cache=jobs.run_config.environment.cache)  # from jobs.using(cache)
    changed.run_config = RunConfig(environment=environment, parameters=RunParameters())
    for name, members in components.items():
        setattr(changed, name, members)
    return changed


def _parts(jobs: Jobs, repeats: int) -> Iterator[tuple[Jobs, dict[str, int]]]:
    """Jobs of about `PART_REQUESTS`, each with where its agents, scenarios and models begin in the whole."""
    if _runs_whole(jobs):
        yield _changed(jobs), dict.fromkeys(_AXES, 0)
        return
    room = PART_REQUESTS // max(1, repeats * len(jobs.survey.questions))
    cuts = {}
    for axis in reversed(_AXES):  # models first: one prompt's conditions share its prefill on the server
        members = list(getattr(jobs, f"{axis}s"))
        size = max(1, min(room, len(members)))
        cuts[axis] = [(start, members[start : start + size]) for start in range(0, len(members) or 1, size)]
        room //= size
    for part in product(*(cuts[axis] for axis in _AXES)):
        chosen = dict(zip(_AXES, part, strict=True))
        components = {f"{axis}s": members for axis, (_, members) in chosen.items()}
        yield _changed(jobs, **components), {axis: start for axis, (start, _) in chosen.items()}


def _runs_whole(jobs: Jobs) -> bool:
    """Whether it follows another job, ends in chained methods, or asks only some combinations."""
    # Reading the plan fills in a default agent and scenario, hence the copy.
    return (
        jobs.head_job is not jobs
        or jobs.has_post_run_methods
        or _changed(jobs).assignment_plan.mode != "cross"
    )


def _joined(parts: list[Results]) -> Results:
    if len(parts) == 1:
        return parts[0]
    interviews = [entry for part in parts for entry in part.task_history.to_dict()["interviews"]]
    history = TaskHistory.from_dict({"interviews": interviews})
    return Results(parts[0].survey, [result for part in parts for result in part], task_history=history)


def _mark_failures(results: Results) -> list[str]:
    """EDSL leaves a failed request as blank as a skipped one. This puts the error in its reply's place."""
    errors = defaultdict(list)
    for interview in results.task_history.to_dict()["interviews"]:
        for question, entries in interview["exceptions"].items():
            if entries[-1]["exception"]["type"] != "validation_error":
                errors[question].append(entries[-1]["exception"]["message"])
    for question, messages in errors.items():
        field = f"{question}_raw_model_response"
        blank = [result for result in results if not result["raw_model_response"].get(field)]
        doubt = (
            ""
            if len(blank) == len(messages)
            else " (Or it was skipped: EDSL does not say which rows failed.)"
        )
        for result in blank:
            result["raw_model_response"][field] = {"error": messages[0] + doubt}
    return [message for messages in errors.values() for message in messages]


def _clear_malformed(results: Results) -> None:
    """Takes misread numbers out of EDSL's own columns, and puts back text that was kept from its repair."""
    for answer in answers(results):
        if answer.status == "malformed":
            answer.result["answer"][answer.question] = None
            answer.result["generated_tokens"][f"{answer.question}_generated_tokens"] = answer.text


def _as_spec(capture: CaptureSpec | Iterable[int] | int) -> CaptureSpec:
    if isinstance(capture, CaptureSpec):
        return capture
    if isinstance(capture, bool):
        raise SteerscopeError("Say which layers to capture, such as capture=[12, 16, 20].")
    return CaptureSpec.of(layers=tuple(capture) if isinstance(capture, Iterable) else (capture,))


def _check_options(options: dict[str, Any]) -> None:
    known = {option.name for kind in (RunParameters, RunEnvironment) for option in fields(kind)}
    for name, value in options.items():
        if name not in known:  # EDSL would drop it in silence
            raise SteerscopeError(f"Jobs.run has no option {name}. Sampling is set with model.using(...).")
        if name == "fresh" and value:  # only the hosted service heeds it
            raise SteerscopeError("fresh=True would still give cached answers. Pass cache=Cache() instead.")
        if name in _LOCAL and value != _LOCAL[name]:
            raise SteerscopeError(
                f"{name}={value} would involve EDSL's hosted service. These jobs stay local."
            )
