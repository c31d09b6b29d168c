"""An EDSL model that is answered by a Steerscope server.

EDSL's own OpenAI client cannot send a seed, fetches prices from its hosted service and reports errors there,
so this is a model class of its own. In saved results it reads back as EDSL's plain `openai_compatible` model.
"""

import copy
import hashlib
import json
import os
import traceback
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from edsl import Survey
from edsl.jobs import remote_inference
from edsl.language_models import LanguageModel, ModelList
from edsl.language_models.price_manager import ResponseCost

from steerscope.core import Direction, Intervention, Positions
from steerscope.core.files import PathLike
from steerscope.edsl.artifacts import DEFAULT_FOLDER, FIELD, ArtifactFolder, References
from steerscope.edsl.connection import Connection, RefusedError, wait_for
from steerscope.edsl.numbers import read_number
from steerscope.errors import SteerscopeError
from steerscope.methods.probes import Probe
from steerscope.protocol import Capabilities, Condition, ReplyRecord

_UNLIMITED = 10**9  # the server says when it is busy
# EDSL's cache key holds every parameter, so these count as parameters only once they are set.
_OPTIONAL = ("loop_guard", "chat_template_kwargs")

_iteration: ContextVar[int] = ContextVar("iteration", default=0)


def connect(
    url: str = "http://127.0.0.1:8000",
    *,
    api_key: str | None = None,
    artifacts: PathLike = DEFAULT_FOLDER,
    timeout: float = 1800,
    **parameters: Any,
) -> "ServedModel":
    """The server's unsteered model, as an EDSL model.

    Args:
        url: Where `steerscope serve` listens.
        api_key: For a server with keys. The default is `$STEERSCOPE_API_KEY`. It is never saved.
        artifacts: The local folder for captures and interventions.
        timeout: Seconds for one request, including any wait that a busy server asks for.
        **parameters: Sampling parameters, such as `temperature`, `max_tokens` and `seed`.

    Example:
        >>> baseline = connect("http://127.0.0.1:8000", temperature=1, max_tokens=6, seed=0)
        >>> steered = baseline.steer(probe.steer(0.3))
    """
    if not url.startswith(("http://", "https://")):
        raise SteerscopeError(f"A server's address begins with http:// or https://, unlike {url!r}.")
    key = api_key or os.environ.get("STEERSCOPE_API_KEY")
    connection = Connection(url.rstrip("/").removesuffix("/v1"), timeout, key)
    return ServedModel(connection, wait_for(connection.capabilities()), Path(artifacts)).using(**parameters)


class ServedModel(LanguageModel):
    """An EDSL model that a Steerscope server answers. `connect` makes one.

    Its name holds the hashes of the weights and the intervention, so EDSL's cache keeps conditions apart.
    """

    # EDSL requires these two of every subclass.
    _inference_service_ = "openai_compatible"
    _parameters_: ClassVar = {
        "temperature": 0.5,
        "max_tokens": 128,
        "top_p": 1.0,
        "frequency_penalty": 0.0,
        "presence_penalty": 0.0,
        "repetition_penalty": 1.0,
        "logprobs": False,
        "top_logprobs": 3,
        "stop": None,
        "seed": None,
    }
    key_sequence = ("choices", 0, "message", "content")
    usage_sequence = ("usage",)
    api_token = "unused"

    def __init__(self, connection: Connection, capabilities: Capabilities, artifacts: Path) -> None:
        super().__init__(rpm=_UNLIMITED, tpm=_UNLIMITED, base_url=f"{connection.url}/v1")
        self.model = capabilities.baseline
        self.connection = connection
        self.capabilities = capabilities
        self.condition = Condition()
        self.questions: dict[str, Any] = {}
        self.artifacts = ArtifactFolder(artifacts.expanduser().resolve())

    def copy(self) -> Self:
        changed = copy.copy(self)
        changed.parameters = dict(self.parameters)
        return changed

    def using(self, **parameters: Any) -> Self:
        """A copy with other sampling `parameters`, which are those of `connect`."""
        known = [*self._parameters_, *_OPTIONAL]
        if unknown := sorted(parameters.keys() - known):
            raise SteerscopeError(f"There is no parameter {unknown[0]}. There are {', '.join(known)}.")
        changed = self.copy()
        changed.parameters |= parameters
        for name, value in parameters.items():
            setattr(changed, name, value)
            if name in _OPTIONAL and value is None:
                del changed.parameters[name]
        return changed

    def steer(self, intervention: Intervention) -> Self:
        """A copy that also applies `intervention`. This model is unchanged."""
        if not isinstance(intervention, Intervention):
            raise SteerscopeError("steer() takes an intervention, such as probe.steer(0.3).")
        return self.under(intervention=self.condition.intervention + intervention)

    def sweep(
        self,
        direction: Direction | Probe,
        strengths: Iterable[float],
        positions: Positions = "generated_tokens",
        **options: Any,
    ) -> ModelList:
        """One steered copy for each strength.

        Args:
            direction: What to add.
            strengths: Its multiples.
            positions: Where to add it, as for `Direction.steer`.
            **options: Its other arguments, such as `when`.
        """
        # An iterator would serve only the first strength.
        positions = list(positions) if isinstance(positions, Iterator) else positions
        return ModelList([self.steer(direction.steer(s, positions, **options)) for s in strengths])

    def under(self, **condition: Any) -> Self:
        """A copy with these fields of its `Condition` changed, such as `probes` or `readers`."""
        changed = self.copy()
        changed.condition = Condition(**dict(self.condition) | condition)
        changed.model = wait_for(self.connection.register(changed.condition))
        return changed

    def for_survey(self, survey: Survey) -> Self:
        """A copy that knows the questions, since EDSL tells a model only their names and types."""
        changed = self.copy()
        changed.questions = survey.question_names_to_questions()
        return changed

    # What EDSL calls

    async def async_get_response(
        self, user_prompt: str, system_prompt: str, cache: Any, iteration: int = 1, *args: Any, **options: Any
    ) -> Any:
        _iteration.set(iteration)
        cache = _UsableCache(cache, self.condition, self.artifacts)
        answer = await super().async_get_response(
            user_prompt, system_prompt, cache, iteration, *args, **options
        )
        # A cached reply may have been made from another folder.
        response = answer.model_outputs.response
        references = References.of(response)
        if self.condition.intervention.edits:
            references.intervention = self.artifacts.keep_intervention(self.condition.intervention)
        response[FIELD] = references.model_dump() | {"folder": str(self.artifacts.folder)}
        if options.get("question_type") == "numerical":
            question = self.questions.get(options.get("question_name", ""))
            return answer._replace(edsl_dict=_with_number(answer.edsl_dict, question))
        return answer

    async def async_execute_model_call(
        self, user_prompt: str, system_prompt: str = "", files_list: Any = None, **options: Any
    ) -> dict[str, Any]:
        if files_list or options.get("response_schema"):
            raise SteerscopeError("A Steerscope server takes only text: no files and no response schema.")
        request = self._request(user_prompt, system_prompt)
        try:
            response = await self.connection.chat(request)
        except RefusedError as error:
            # A server with new storage has forgotten the name. One with new weights gives another.
            if (
                error.code != "model_not_found"
                or await self.connection.register(self.condition) != self.model
            ):
                raise
            response = await self.connection.chat(request)
        if capture := ReplyRecord.model_validate(response["steerscope"]).choices[0].capture:
            response[FIELD] = self.artifacts.keep_capture(
                await self.connection.capture(capture.id)
            ).model_dump()
        return response

    def cost(self, raw_response: dict[str, Any]) -> ResponseCost:
        usage = raw_response["usage"]
        return ResponseCost(usage["prompt_tokens"], usage["completion_tokens"], 0.0, 0.0, 0.0)

    def to_dict(self, add_edsl_version: bool = True) -> dict[str, Any]:
        # No setting of a model keeps its job local, and uploading, saving and running it locally all make
        # this same call. Only the caller tells them apart. If EDSL moves that module, its import fails.
        if any(frame.f_globals is vars(remote_inference) for frame, _ in traceback.walk_stack(None)):
            raise SteerscopeError(
                "jobs.run() was about to upload this survey to EDSL's hosted service, which cannot reach "
                "your server. Use steerscope.edsl.run(jobs), which stays local."
            )
        return super().to_dict(add_edsl_version) | (
            {"edsl_class_name": "LanguageModel"} if add_edsl_version else {}
        )

    def _compute_timeout(self, files_list: Any = None) -> None:
        """The connection keeps time. The public EDSL_API_TIMEOUT would change it for every other model."""

    def _request(self, user_prompt: str, system_prompt: str) -> dict[str, Any]:
        turns = {"system": system_prompt, "user": user_prompt}
        messages = [{"role": role, "content": text} for role, text in turns.items() if text]
        given = {name: value for name, value in self.parameters.items() if value is not None}
        request = {"model": self.model, "messages": messages, **given}
        if not request["logprobs"]:
            del request["top_logprobs"]
        if "seed" in request:
            # Not the model's name, so that conditions share their draws and can be compared in pairs.
            draw = json.dumps([request["seed"], messages, _iteration.get()])
            request["seed"] = int.from_bytes(hashlib.sha256(draw.encode()).digest()[:6])
        return request


def _with_number(parsed: Any, question: Any) -> Any:
    """Reads the number before EDSL does, so that later questions and skip rules get the right one."""
    if (number := read_number(parsed.generated_tokens)) is not None and _is_in_range(number, question):
        return parsed._replace(answer=number)
    # EDSL's repair would take any digits that it finds in these.
    return parsed._replace(answer=None, generated_tokens=None, comment=None)


def _is_in_range(number: float, question: Any) -> bool:
    if question is None or question.permissive:
        return True
    low, high = question.min_value, question.max_value  # None, a number or a template
    return not (isinstance(low, int | float) and number < low) and not (
        isinstance(high, int | float) and number > high
    )


@dataclass(frozen=True)
class _UsableCache:
    """EDSL's cache, less the replies that must be asked for again."""

    cache: Any
    condition: Condition
    artifacts: ArtifactFolder

    def fetch(self, **request: Any) -> tuple[str | None, str]:
        cached, key = self.cache.fetch(**request)
        return (cached if cached and self._is_usable(json.loads(cached)) else None), key

    def store(self, **entry: Any) -> str:
        return self.cache.store(**entry)

    def _is_usable(self, response: dict[str, Any]) -> bool:
        if self.condition.capture and not self.artifacts.has_capture(References.of(response)):
            return False
        if "chat_template_kwargs" in response["steerscope"]:
            return True
        # A server of release 0.1.0 scored before steering, and let reasoning models think.
        thought = "think>" in response["choices"][0]["message"]["content"]
        return not (self.condition.probes or self.condition.top_features or thought)
