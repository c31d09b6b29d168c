"""What the server adds to OpenAI's API. The server and its clients both import these shapes."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt

from steerscope.core import CaptureSpec, Intervention, ModelIdentity, Scope
from steerscope.core.capture import Stage
from steerscope.methods.probes import Probe

Item = TypeVar("Item")


class FeatureSteering(BaseModel):
    """Adds `strength` times a feature's decoder row, from the server's sparse autoencoder."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    feature: NonNegativeInt
    strength: FiniteFloat
    scope: Scope = "generated_tokens"


class Condition(BaseModel):
    """The body of `POST /v1/models`: what to do to every request that names the model it returns."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    intervention: Intervention = Intervention()
    capture: CaptureSpec | None = None
    # Scored after steering, at the capture's tokens or, without a capture, where the probes were fitted.
    probes: Annotated[
        dict[Annotated[str, Field(max_length=100)], Probe], Field(max_length=64, fail_fast=True)
    ] = {}
    features: Annotated[tuple[FeatureSteering, ...], Field(max_length=64, fail_fast=True)] = ()
    # How many of the autoencoder's most active features to list for each of those rows.
    top_features: Annotated[int, Field(ge=0, le=100)] = 0


class ModelCard(BaseModel):
    """`id` carries the hashes of the weights and of the condition, and is the `model` of a chat request."""

    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "steerscope"
    # Given only by `GET /v1/models/{name}`.
    condition: Condition | None = None


class Listing(BaseModel, Generic[Item]):
    object: Literal["list"] = "list"
    data: list[Item]


class Deleted(BaseModel):
    id: str
    object: Literal["model", "capture"]
    deleted: bool = True


class Usage(BaseModel):
    """`GET /v1/usage`. A quota of None is no limit."""

    key: str
    tokens: int
    token_quota: int | None
    bytes: int
    storage_quota: int | None


class Supported(BaseModel):
    generation: bool
    capture: bool
    probe_scoring: bool
    vector_steering: bool
    sae_features: bool


class Limits(BaseModel):
    context_tokens: int
    choices: int
    body_bytes: int
    capture_bytes: int
    batch_rows: int
    queued_rows: int


class Capabilities(BaseModel):
    """`GET /v1/capabilities`. `baseline` is the unsteered model's name, with the hash of its weights."""

    baseline: str
    model: ModelIdentity
    precision: str
    hardware: str
    supports: Supported
    limits: Limits


class CaptureReference(BaseModel):
    """`GET /v1/captures/{id}` gives the file, which `Capture.from_bytes` reads; `id` is its SHA-256."""

    id: str
    bytes: int


class ScoredRows(BaseModel):
    """What each probe score and list of features is of. A mean has position -1, token id -1 and no token."""

    stage: Stage
    positions: list[int]
    token_ids: list[int]
    tokens: list[str | None]
    # Whether the reply ran into its length limit. None where only the prompt was read.
    cut_off: bool | None


class ChoiceRecord(BaseModel):
    """What was observed while one choice was generated. Scores and features have one entry for each row."""

    seed: int
    capture: CaptureReference | None = None
    probe_scores: dict[str, list[float]] = {}
    probe_logits: dict[str, list[float]] = {}
    top_features: list[list[tuple[int, float]]] = []
    scored: ScoredRows | None = None


class Record(BaseModel):
    """The `steerscope` field of a completion, or of a stream's last chunk: how the reply came about."""

    # The intervention's digest and its edits, each with a hash in place of its vector. Unsteered: None, [].
    intervention: str | None
    edits: list[dict[str, Any]]
    capture: CaptureSpec | None
    seed: int
    weights: ModelIdentity
    precision: str
    hardware: str
    versions: dict[str, str]
    replica: str
    chat_template_kwargs: dict[str, Any] = {}
    choices: list[ChoiceRecord]
