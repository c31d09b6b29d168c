"""What the server adds to OpenAI's API. The server and its clients both import these shapes."""

from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    NonNegativeInt,
    Tag,
    model_validator,
)

from steerscope.core import CaptureSpec, Intervention, ModelIdentity, Point, Reader, Scope, Site
from steerscope.core.capture import Stage
from steerscope.core.vectors import Vector
from steerscope.methods.probes import Probe

Item = TypeVar("Item")


class FeatureSteering(BaseModel):
    """Adds `strength` times a feature's decoder row, from the server's sparse autoencoder."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    feature: NonNegativeInt
    strength: FiniteFloat
    scope: Scope = "generated_tokens"


class WordEdit(BaseModel):
    """`model.word(word)`, from the server's Jacobian lens: steered towards, removed, or swapped for `other`.

    By default, `scope` is "generated_tokens" for "add", and "all" for the other kinds.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    word: str
    kind: Literal["add", "project_out", "swap"] = "add"
    other: str | None = None
    strength: FiniteFloat = 1.0
    scope: Scope | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.kind == "swap") != (self.other is not None):
            raise ValueError('the kind "swap" needs the `other` word, and no other kind takes one')
        return self


class LinearReading(BaseModel):
    """A `Reader` as JSON: `function(h · vector + bias)`, after the edits at that layer and point."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    layer: NonNegativeInt
    point: Point = "residual"
    vector: Vector
    bias: FiniteFloat = 0.0
    function: Literal["sigmoid", "relu"] | None = None
    model: ModelIdentity | None = None

    @property
    def reader(self) -> Reader:
        return Reader(Site(self.layer, self.point), self.vector, self.bias, self.function, self.model)


class FeatureReading(BaseModel):
    """The activation of one feature of the server's sparse autoencoder."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    feature: NonNegativeInt


def _as_reading(source: Any) -> Any:
    """Lets Python callers give a probe, a direction or a `Reader`."""
    if not isinstance(reader := getattr(source, "reader", source), Reader):
        return source
    if callable(reader.function):
        raise ValueError(
            'code cannot be sent. For a feature of the server\'s dictionary, give {"feature": N}'
        )
    fields = {
        "vector": reader.weights,
        "bias": reader.bias,
        "function": reader.function,
        "model": reader.model,
    }
    return reader.site._asdict() | fields


def _reading_kind(reading: Any) -> str:
    is_feature = "feature" in reading if isinstance(reading, dict) else isinstance(reading, FeatureReading)
    return "sae" if is_feature else "linear"


Name = Annotated[str, Field(max_length=100)]
Reading = Annotated[
    Annotated[LinearReading, Tag("linear")] | Annotated[FeatureReading, Tag("sae")],
    Discriminator(_reading_kind),
    BeforeValidator(_as_reading),
]
Readers = Annotated[dict[Name, Reading], Field(max_length=64, fail_fast=True)]


class Condition(BaseModel):
    """The body of `POST /v1/models`: what to do to every request that names the model it returns.

    Args:
        intervention: The edits to make.
        capture: Which activations to store, for download.
        probes: By name. Each is scored once a reply has ended.
        features: Features of the server's sparse autoencoder to steer with.
        top_features: How many of its most active features to list.
        readers: By name: probes, directions, `Reader`s or `{"feature": N}`. Each is read at every token.
        words: Words to steer towards, remove or swap, after the other edits.

    Example:
        >>> condition = Condition(intervention=cheer.clamp(high=0.0), readers={"risk": probe})
        >>> name = httpx.post(f"{url}/models", json=condition.model_dump(mode="json")).json()["id"]
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    intervention: Intervention = Intervention()
    capture: CaptureSpec | None = None
    # Scored after steering, at the capture's tokens or, without a capture, where the probes were fitted.
    probes: Annotated[dict[Name, Probe], Field(max_length=64, fail_fast=True)] = {}
    features: Annotated[tuple[FeatureSteering, ...], Field(max_length=64, fail_fast=True)] = ()
    # How many of the autoencoder's most active features to list for each of those rows.
    top_features: Annotated[int, Field(ge=0, le=100)] = 0
    readers: Readers = Field(default={}, exclude_if=lambda readers: not readers)
    words: Annotated[tuple[WordEdit, ...], Field(max_length=32, fail_fast=True)] = Field(
        default=(), exclude_if=lambda words: not words
    )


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
    """A request for anything else is refused with the code `unsupported_capability`."""

    generation: bool
    capture: bool
    probe_scoring: bool
    vector_steering: bool
    sae_features: bool
    words: bool = False
    read: bool = False
    trace: bool = False
    lenses: list[str] = []
    # The kinds of edit, the points and the options that the back end runs, as in `Intervention.needs`.
    features: list[str] = []


class ServerLimits(BaseModel):
    """`read_tokens` bounds the prompt of `/v1/read` and `/v1/lens`, and `trace_tokens` of `/v1/trace`."""

    context_tokens: int
    choices: int
    body_bytes: int
    capture_bytes: int
    batch_rows: int
    queued_rows: int
    read_tokens: int = 0
    trace_tokens: int = 0


class Capabilities(BaseModel):
    """`GET /v1/capabilities`. `baseline` is the unsteered model's name, with the hash of its weights."""

    baseline: str
    model: ModelIdentity
    precision: str
    hardware: str
    backend: str | None = None
    supports: Supported
    limits: ServerLimits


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


class ReplyReadings(BaseModel):
    """For each token of a reply, with any end token, each reader's value at the position that chose it."""

    ids: list[int]
    tokens: list[str]
    values: dict[str, list[float]]


class ChoiceRecord(BaseModel):
    """What was observed while one choice was generated. Scores and features have one entry for each row."""

    seed: int
    capture: CaptureReference | None = None
    probe_scores: dict[str, list[float]] = {}
    probe_logits: dict[str, list[float]] = {}
    top_features: list[list[tuple[int, float]]] = []
    scored: ScoredRows | None = None
    readings: ReplyReadings | None = None


class Provenance(BaseModel):
    """How a result came about."""

    # The intervention's digest and its edits, each with a hash in place of its vector. Unsteered: None, [].
    intervention: str | None
    edits: list[dict[str, Any]]
    weights: ModelIdentity
    precision: str
    hardware: str
    versions: dict[str, str]
    replica: str
    chat_template_kwargs: dict[str, Any] = {}


class ReplyRecord(Provenance):
    """The `steerscope` field of a completion, or of a stream's last chunk."""

    capture: CaptureSpec | None
    seed: int
    choices: list[ChoiceRecord]


AnalysisKind = Literal["readings", "lens", "trace"]


class AnalysisReply(BaseModel):
    """From `/v1/read`, `/v1/lens` or `/v1/trace`. `result` is the Python result's `to_dict()`."""

    object: AnalysisKind
    model: str
    result: dict[str, Any]
    usage: dict[str, int]
    steerscope: Provenance
