"""OpenAI's chat request. A parameter is honoured, or ignored if it cannot change the reply, or refused."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from steerscope.core import Intervention
from steerscope.protocol import Readers
from steerscope.server.settings import MAX_CHOICES, MAX_MESSAGES, MAX_PARTS

# Labels, and hints about billing, caching or speed. Tools are refused, so how to call them does not matter.
IGNORED = frozenset(
    {"user", "metadata", "safety_identifier", "store", "service_tier", "parallel_tool_calls", "prediction"}
    | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "prompt_cache_breakpoint"}
    | {"cache_control", "include_obfuscation"}
)

# Parameters that are not supported, with the values that ask for nothing. Many clients always send these.
NEUTRAL: dict[str, list[Any]] = {
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
    "tools": [[]],
    "tool_choice": ["none", "auto"],
    "functions": [[]],
    "function_call": ["none", "auto"],
    "tool_calls": [[]],
    "annotations": [[]],
    "reasoning_effort": ["none"],
    "verbosity": ["medium"],
}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_what_asks_nothing(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {
            name: value
            for name, value in fields.items()
            if name not in IGNORED and value not in (None, *NEUTRAL.get(name, ()))
        }


class TextPart(_Strict):
    type: Literal["text"]
    text: str


class Message(_Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: list[TextPart] = Field(max_length=MAX_PARTS, fail_fast=True)
    name: str | None = Field(
        None, max_length=256, description="Given to the chat template, which may use it."
    )

    @field_validator("content", mode="before", json_schema_input_type=str | list[TextPart])
    @classmethod
    def _as_parts(cls, content: Any) -> Any:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def plain(self) -> dict[str, str]:
        role = "system" if self.role == "developer" else self.role
        message = {"role": role, "content": "\n".join(part.text for part in self.content)}
        return message | {"name": self.name} if self.name else message


class StreamOptions(_Strict):
    include_usage: bool = False


class ChatRequest(_Strict):
    model: str = Field(max_length=1000)
    messages: list[Message] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    max_completion_tokens: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    temperature: float = Field(1.0, ge=0, le=2)
    top_p: float = Field(1.0, ge=0, le=1)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    stop: list[Annotated[str, Field(min_length=1, max_length=256)]] = Field(
        default_factory=list, max_length=16
    )
    frequency_penalty: float = Field(0.0, ge=-2, le=2)
    presence_penalty: float = Field(0.0, ge=-2, le=2)
    logit_bias: dict[int, Annotated[float, Field(ge=-100, le=100)]] = Field(
        default_factory=dict, max_length=1024, fail_fast=True
    )
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    stream: bool = False
    stream_options: StreamOptions = Field(default_factory=StreamOptions)
    repetition_penalty: float = Field(1.0, ge=0.1, le=10, description="As in transformers; not OpenAI's.")
    loop_guard: bool = Field(False, description="Bans a token that would take an exact loop further.")
    chat_template_kwargs: dict[str, JsonValue] = Field(
        default_factory=dict,
        description='Variables for the chat template, such as {"enable_thinking": true}.',
    )
    intervention: Intervention = Field(Intervention(), description="Edits to make after the model's own.")
    readers: Readers = Field({}, description="What to read at each token, beside the model's own readers.")

    @field_validator("stop", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _as_list(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.top_logprobs and not self.logprobs:
            raise ValueError("top_logprobs needs logprobs to be true")
        if len({self.max_tokens, self.max_completion_tokens} - {None}) > 1:
            raise ValueError("max_tokens and max_completion_tokens disagree; give one of them")
        return self

    def sampling(self) -> dict[str, Any]:
        """The fields that a `Row` takes as they are."""
        penalties = {"repetition_penalty", "frequency_penalty", "presence_penalty", "logit_bias"}
        return self.model_dump(include={"temperature", "top_p", "stop", "loop_guard", *penalties})

    @property
    def reply_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens
