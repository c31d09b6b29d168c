"""Activations taken from chosen layers at chosen positions, with a record of how they were taken."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, field_validator

from steerscope.core.edits import list_positions
from steerscope.core.files import Stored, first_problem, pack, unpack
from steerscope.core.identity import ModelIdentity, common_model
from steerscope.core.intervention import Intervention
from steerscope.core.sites import Point, Site
from steerscope.core.vectors import Floats
from steerscope.display import Plotted
from steerscope.errors import SteerscopeError

NamedPosition = Literal["last_prompt_token", "prompt_mean", "last_reply_token", "reply_mean", "all"]
Position = NamedPosition | Annotated[tuple[int, ...], Field(min_length=1, max_length=1024)]
Source = Literal["prompt", "generation", "replay"]
Stage = Literal["before_steering", "after_steering"]

POOLED = -1
NO_TOKEN = -1


class CaptureSpec(BaseModel):
    """What to capture.

    Args:
        layers: Which layers.
        position: A name, or token indices. Negative ones count from the end.
        source: The prompt alone, the prompt and reply as they were generated, or a transcript run again.
        stage: Whether a layer is read before or after the edits at that layer.
        point: The place in each layer, as in `Site`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    layers: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, fail_fast=True)]
    position: Position = "last_prompt_token"
    source: Source = "prompt"
    stage: Stage = "before_steering"
    point: Point = Field("residual", exclude_if=lambda point: point == "residual")

    @field_validator("layers")
    @classmethod
    def _in_order(cls, layers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(layers)))

    @field_validator("position", mode="before")
    @classmethod
    def _name_or_indices(cls, position: Any) -> Any:
        if isinstance(position, str) and position not in (names := get_args(NamedPosition)):
            raise ValueError(f"give token indices or one of {', '.join(names)}")
        return (position,) if isinstance(position, Integral) else position

    def model_post_init(self, _context: Any) -> None:
        self.sites[-1].check()
        if self.source == "prompt" and self.position in ("last_reply_token", "reply_mean"):
            raise ValueError(f'position "{self.position}" needs source "generation" or "replay"')

    @classmethod
    def of(cls, **settings: Any) -> Self:
        """The constructor, with any mistake in the `settings` raised as a SteerscopeError."""
        try:
            return cls(**settings)
        except ValidationError as error:
            raise SteerscopeError(f"Cannot capture: {first_problem(error)}.") from None

    @property
    def sites(self) -> list[Site]:
        """What is read, for each layer."""
        return [Site(layer, self.point) for layer in self.layers]

    @property
    def one_row_each(self) -> bool:
        """Whether each text gives exactly one row."""
        return self.position != "all" if isinstance(self.position, str) else len(self.position) == 1

    def check_positions(self, total: int) -> None:
        """Refuses indices that a text of up to `total` tokens cannot have."""
        indices = () if isinstance(self.position, str) else self.position
        if outside := [index for index in indices if not -total <= index < total]:
            raise SteerscopeError(f"Cannot capture position {outside[0]} of {total} tokens.")

    def token_indices(self, prompt_length: int, total: int) -> list[int]:
        """The tokens that are read, of `total` whose first `prompt_length` are the prompt.

        A prompt's mean leaves out position 0, whose residual dwarfs the rest.
        """
        if not isinstance(self.position, str):
            self.check_positions(total)
            return [index % total for index in self.position]
        prompt, reply = range(prompt_length), range(prompt_length, total)
        indices = {
            "last_prompt_token": prompt[-1:],
            "prompt_mean": prompt[1:] or prompt,
            "last_reply_token": reply[-1:],
            "reply_mean": reply,
            "all": range(total),
        }[self.position]
        if not indices:
            raise SteerscopeError(f'Cannot capture "{self.position}": the reply is empty.')
        return list(indices)


class Example(BaseModel):
    """One captured text. `norms` has its median residual length at each captured layer."""

    model_config = ConfigDict(frozen=True)

    prompt: str
    reply: str | None = None
    cut_off: bool | None = None
    """Whether a generated reply ran into `max_tokens` or the context's end. None if that is not known."""
    bos: bool | None = None
    """Whether plain text began with a BOS token. None after a chat template, or if that is not known."""
    intervention: str | None = None
    steered_layers: list[int] = Field([], exclude_if=lambda layers: not layers)
    norms: dict[int, float]


class _Header(BaseModel):
    model: ModelIdentity
    spec: CaptureSpec
    examples: list[Example]
    token_texts: dict[int, str] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Capture(Stored, Plotted):
    """What `Model.capture` took. `capture[k]` is layer k's array, [rows, hidden].

    Attributes:
        activations: Those arrays, by layer.
        example_of: Each row's text, as an index into `examples`.
        positions: Each row's position in its text; -1 for a mean.
        examples: Each text's prompt, reply and intervention.
        spec: How it was taken.
        model: The checkpoint that it was taken from.
        token_ids: Each row's token: -1 for a mean, and in files that were saved without tokens.
        token_texts: The text of each of those ids.
    """

    activations: Mapping[int, Floats]
    example_of: NDArray[np.int32]
    positions: NDArray[np.int32]
    examples: Sequence[Example]
    spec: CaptureSpec
    model: ModelIdentity
    token_ids: NDArray[np.int32]
    token_texts: Mapping[int, str] = field(default_factory=dict)

    def after_steering(self, layer: int) -> Floats:
        """A layer's rows, for a reading that would be silently blind to any edit that they lack."""
        if self.spec.stage == "before_steering" and any(layer in e.steered_layers for e in self.examples):
            raise SteerscopeError(
                f"This capture was taken before the steering at layer {layer}, so its rows there do not "
                f'show it. Capture with stage="after_steering", or pass capture[{layer}] to read it as it is.'
            )
        return self[layer]

    def patch(
        self,
        positions: int | Iterable[int] | None = None,
        layers: int | Sequence[int] | None = None,
        *,
        to: int | Iterable[int] | None = None,
        example: int | None = None,
        strength: float = 1.0,
    ) -> Intervention:
        """Activation patching: puts these activations in place of another run's own.

        Args:
            positions: Which captured tokens. By default, all of them. Negative ones count from the end of
                the captured text, and are written as far from the end of the other run's prompt. So is a
                capture of the last prompt token.
            layers: Which captured layers. By default, all of them.
            to: Where to write each of them, if not at the same position. A captured mean needs it.
            example: Which text, if the capture holds several.
            strength: 1 replaces the activations, and less goes part of the way.

        Example:
            >>> patch = model.capture([clean], layers=[8], position="all").patch(positions=[3])
            >>> model.generate(corrupt, patch)
        """
        if example not in range(len(self.examples)) and (example is not None or len(self.examples) > 1):
            raise SteerscopeError(f"Say which text to patch from: example=0 to {len(self.examples) - 1}.")
        sources, rows = self._rows_to_patch(example or 0, positions)
        if to is None and self.positions[rows[0]] == POOLED:
            raise SteerscopeError("A mean has no position. Say only where to write it, as in to=[3].")
        targets = sources if to is None else list_positions(to)
        chosen = self.layers if layers is None else np.ravel(layers).tolist()
        if not chosen:
            raise SteerscopeError("The list of layers to patch is empty.")
        if len(rows) not in (1, len(targets)):
            raise SteerscopeError(
                f"There are {len(rows)} positions to patch from, but {len(targets)} in `to`."
            )
        places = [targets] if len(rows) == 1 else [[at] for at in targets]
        fields = {"kind": "patch", "point": self.spec.point, "scope": "all", "strength": strength}
        return Intervention.of(
            self.model,
            (
                fields | {"layer": layer, "positions": at, "vector": self.after_steering(layer)[row]}
                for layer in chosen
                for row, at in zip(rows, places, strict=True)
            ),
        )

    def _rows_to_patch(
        self, example: int, positions: int | Iterable[int] | None
    ) -> tuple[list[int], list[int]]:
        """The positions, and the row of each."""
        rows, asked = np.flatnonzero(self.example_of == example).tolist(), self.spec.position
        captured = self.positions[rows].tolist()
        if positions is None:
            if asked == "last_prompt_token":
                return [-1], rows
            return list(asked) if isinstance(
                asked, tuple
            ) and self.spec.source == "prompt" else captured, rows
        if POOLED in captured:
            raise SteerscopeError("A mean has no position. Say only where to write it, as in to=[3].")
        named = asked if isinstance(asked, tuple) else range(-len(rows), 0)
        row_at = dict(zip([*captured, *named], rows * 2, strict=True))
        sources = list_positions(positions)
        if missing := [at for at in sources if at not in row_at]:
            raise SteerscopeError(f"Position {missing[0]} was not captured, only {captured!s:.80}.")
        return sources, [row_at[at] for at in sources]

    @classmethod
    def from_residuals(
        cls,
        residuals: Floats,  # [tokens, spec.layers, hidden]
        prompt_length: int,
        spec: CaptureSpec,
        model: ModelIdentity,
        prompt: str,
        reply: str | None = None,
        intervention: Intervention | None = None,
        *,
        token_ids: Sequence[int] | None = None,
        label: Callable[[int], str] | None = None,
        cut_off: bool | None = None,
        bos: bool | None = None,
    ) -> Self:
        """The capture of one text.

        Args:
            residuals: [tokens, spec.layers, hidden], for the prompt and then the reply.
            prompt_length: How many of the tokens are the prompt's.
            spec: Which of them to keep.
            model: The checkpoint that they are from.
            prompt: The prompt's text.
            reply: The reply's text, if there is one.
            intervention: The edits that were in force.
            token_ids: The id of each token.
            label: Gives a token's text, as `Model.label` does.
            cut_off: Whether a generated reply ran into a limit.
            bos: Whether plain text began with a BOS token.
        """
        positions = spec.token_indices(prompt_length, len(residuals))
        rows = residuals[positions].astype(np.float32)
        if spec.position in ("prompt_mean", "reply_mean"):
            rows, positions = rows.mean(axis=0, keepdims=True), [POOLED]
        ids = [NO_TOKEN if token_ids is None or at == POOLED else int(token_ids[at]) for at in positions]
        norms = np.median(np.linalg.norm(residuals[1:] if len(residuals) > 1 else residuals, axis=-1), axis=0)
        if not (np.isfinite(rows).all() and np.isfinite(norms).all()):
            raise SteerscopeError("The captured activations hold NaN or infinite values.")
        edits = intervention.edits if intervention else ()
        example = Example(
            prompt=prompt,
            reply=reply,
            cut_off=cut_off if spec.source == "generation" else None,
            bos=bos,
            intervention=intervention.digest if intervention and edits else None,
            steered_layers=sorted(
                {edit.layer for edit in edits if edit.strength and edit.point == spec.point}
            ),
            norms=dict(zip(spec.layers, norms.tolist(), strict=True)),
        )
        activations = {layer: rows[:, index] for index, layer in enumerate(spec.layers)}
        return cls(
            activations,
            np.zeros(len(rows), np.int32),
            np.array(positions, np.int32),
            [example],
            spec,
            model,
            np.array(ids, np.int32),
            {token: label(token) for token in ids if token != NO_TOKEN} if label else {},
        )

    @classmethod
    def concatenate(cls, captures: Sequence["Capture"]) -> Self:
        """Joins `captures` that were taken in the same way, from one checkpoint."""
        if not captures:
            raise SteerscopeError("There is nothing to capture or to join.")
        first = captures[0]
        common_model("captures", (capture.model for capture in captures))
        if other := next((capture.spec for capture in captures if capture.spec != first.spec), None):
            raise SteerscopeError(f"Cannot join captures taken in different ways: {first.spec} and {other}.")
        starts = np.cumsum([0] + [len(capture.examples) for capture in captures[:-1]], dtype=np.int32)
        return cls(
            {layer: np.concatenate([capture[layer] for capture in captures]) for layer in first.layers},
            np.concatenate([c.example_of + start for c, start in zip(captures, starts, strict=True)]),
            np.concatenate([capture.positions for capture in captures]),
            [example for capture in captures for example in capture.examples],
            first.spec,
            first.model,
            np.concatenate([capture.token_ids for capture in captures]),
            {token: text for capture in captures for token, text in capture.token_texts.items()},
        )

    @property
    def layers(self) -> list[int]:
        """The layers that were captured, in order."""
        return list(self.spec.layers)

    @property
    def prompts(self) -> list[str]:
        """Each text's prompt. Messages are given as JSON."""
        return [example.prompt for example in self.examples]

    @property
    def tokens(self) -> list[str | None]:
        """The text of each row's token, or None where `token_ids` is -1."""
        return [self.token_texts.get(token) for token in self.token_ids.tolist()]

    @property
    def norms(self) -> dict[int, float]:
        """The typical residual length at each layer: the median of the examples' own."""
        return {k: float(np.median([example.norms[k] for example in self.examples])) for k in self.layers}

    def to_pandas(self) -> Any:
        """A table of each captured row at each layer. Its `activation` column holds the arrays."""
        from steerscope.display.tables import capture_table

        return capture_table(self)

    def plot(self, labels: Sequence[Hashable] | None = None) -> Any:
        """A matplotlib figure of the first two principal components, for up to 6 layers and 1,000 rows.

        Args:
            labels: One for each text, to colour its rows by. Up to 6 may be distinct.
        """
        from steerscope.display.capture_plot import plot_capture

        return plot_capture(self, labels)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, layer: int) -> Floats:
        """[rows, hidden]"""
        if layer not in self.activations:
            raise SteerscopeError(f"Layer {layer} was not captured, only {self.layers}.")
        return self.activations[layer]

    def __repr__(self) -> str:
        cut_off = sum(bool(example.cut_off) for example in self.examples)
        texts = f"{len(self.examples)} texts" + (f", {cut_off} of them cut off" if cut_off else "")
        return f"Capture({len(self)} rows from {texts}, {self.spec})"

    def to_bytes(self) -> bytes:
        tensors = {f"layer.{layer}": self[layer] for layer in self.layers}
        rows = {"example_of": self.example_of, "positions": self.positions, "token_ids": self.token_ids}
        header = _Header(
            model=self.model, spec=self.spec, examples=list(self.examples), token_texts=dict(self.token_texts)
        )
        return pack("capture", header, {**tensors, **rows})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, tensors = unpack("capture", _Header, data)
        activations = {layer: tensors[f"layer.{layer}"] for layer in header.spec.layers}
        return cls(
            activations,
            tensors["example_of"],
            tensors["positions"],
            header.examples,
            header.spec,
            header.model,
            tensors.get("token_ids", np.full_like(tensors["positions"], NO_TOKEN)),
            header.token_texts,
        )
