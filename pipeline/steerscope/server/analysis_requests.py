"""The bodies of `/v1/read`, `/v1/lens` and `/v1/trace`. Their fields follow `Model`'s methods."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, JsonValue, StrictInt, Tag

from steerscope.core import Intervention, Point
from steerscope.methods.lenses.readout import MAX_POSITIONS, MAX_TRACKED
from steerscope.protocol import Readers
from steerscope.server.chat_request import Message
from steerscope.server.settings import MAX_MESSAGES


def _form(value: Any) -> str:
    if isinstance(value, list):
        return "messages" if value and isinstance(value[0], dict) else "list"
    return "text" if isinstance(value, str) else "number"


def _either(forms: str) -> Discriminator:
    """So that an error describes only the form that was meant."""
    return Discriminator(_form, custom_error_type="form", custom_error_message=f"Give {forms}")


Prompt = Annotated[
    Annotated[str, Tag("text")]
    | Annotated[list[Message], Field(max_length=MAX_MESSAGES, fail_fast=True), Tag("messages")]
    | Annotated[list[StrictInt], Field(min_length=1, fail_fast=True), Tag("list")],
    _either("text, a list of messages or a list of token ids"),
]
Token = Annotated[
    Annotated[str, Field(max_length=256), Tag("text")] | Annotated[StrictInt, Tag("number")],
    _either("a token's text or its id"),
]
Position = Annotated[
    Annotated[Literal["all"], Tag("text")]
    | Annotated[StrictInt, Tag("number")]
    | Annotated[list[StrictInt], Field(max_length=MAX_POSITIONS, fail_fast=True), Tag("list")],
    _either('an index, a list of them or "all"'),
]


class AnalysisRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(None, max_length=1000, description="By default, the unsteered model.")
    raw: bool = Field(False, description="Takes text as it is, without the chat template.")
    chat_template_kwargs: dict[str, JsonValue] = {}


class ReadRequest(AnalysisRequest):
    prompt: Prompt
    readers: Readers = {}
    intervention: Intervention = Intervention()
    prepend_bos: bool | None = Field(None, description="Whether raw text starts with a BOS token.")


class LensRequest(AnalysisRequest):
    prompt: Prompt
    intervention: Intervention = Intervention()
    position: Position = -1
    track: list[Token] = Field([], max_length=MAX_TRACKED, fail_fast=True)
    top: int = Field(10, ge=1)
    lens: str = Field("logit", max_length=100, description="One of the capabilities' `lenses`.")


class TraceRequest(AnalysisRequest):
    clean: Prompt
    corrupt: Prompt
    answer: Token
    rival: Token | None = None
    point: Point = "residual"
    layers: list[StrictInt] | None = Field(None, max_length=1024)
