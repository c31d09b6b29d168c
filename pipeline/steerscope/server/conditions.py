"""Model names. Each carries the hash of the weights and of a condition, so no cache can confuse two."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from steerscope.api import Model
from steerscope.backends.protocol import require
from steerscope.core import CaptureSpec, Intervention, Reader, Site
from steerscope.core.files import file_digest
from steerscope.errors import SteerscopeError
from steerscope.methods.autoencoders import SparseAutoencoder
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.protocol import Condition, FeatureReading, Readers, Reading, WordEdit
from steerscope.server.accounts import Artifacts
from steerscope.server.errors import ApiError
from steerscope.server.settings import MAX_EDITED_POSITIONS, MAX_EDITS, MAX_READER_WEIGHTS

CONDITIONS_KEPT_PARSED = 256


@dataclass(frozen=True)
class PreparedCondition:
    """A condition that fits this server. `reads` covers the capture, the probes and the features."""

    name: str
    condition: Condition
    reads: CaptureSpec | None = None
    dictionary: SparseAutoencoder | None = None
    readers: Mapping[str, Reader] = field(default_factory=dict)

    @property
    def scores_earlier_capture(self) -> bool:
        """Whether the capture is from before steering, while probes or features must read after it."""
        scores = self.condition.probes or self.dictionary
        return bool(scores and self.reads and self.reads.stage == "before_steering")

    @cached_property
    def description(self) -> dict[str, Any]:
        """Its fields of a reply's record."""
        edits = [edit.describe() for edit in self.condition.intervention.edits]
        digest = self.condition.intervention.digest if edits else None
        return {"intervention": digest, "edits": edits}


class Conditions:
    def __init__(
        self, model: Model, dictionary: SparseAutoencoder | None, jacobian: JacobianLens | None
    ) -> None:
        self._identity, self._dictionary = model.identity, dictionary
        self._model, self._backend, self._jacobian = model, model.backend, jacobian
        settings = model.checkpoint.settings_digest if model.checkpoint else model.tokenizer.chat_template
        # No "o1" or "o3" can occur in these names. EDSL would take either for a reasoning model.
        self.baseline = (
            f"steerscope-{_hash([model.identity.fingerprint, settings, str(model.network.dtype)])[:12]}"
        )
        self._unsteered = PreparedCondition(self.baseline, Condition())
        self._load = lru_cache(CONDITIONS_KEPT_PARSED)(self._read)
        self._dictionary_hash = None
        if dictionary:
            dictionary.check(model.identity)
            self._dictionary_hash = [file_digest(dictionary.tensors.path), dictionary.config]

    @property
    def unsteered_names(self) -> list[str]:
        return [self._identity.name, self.baseline]

    def names(self, artifacts: Artifacts) -> list[str]:
        """The store may also hold conditions for other weights."""
        return [name for name in artifacts.sizes("models") if name.startswith(f"{self.baseline}-")]

    def register(self, condition: Condition, artifacts: Artifacts, quota: int | None) -> str:
        prepared = self._prepare(condition)
        if prepared.name != self.baseline:
            artifacts.put("models", prepared.name, prepared.condition.model_dump_json().encode(), quota)
        return prepared.name

    def find(self, name: str, artifacts: Artifacts) -> PreparedCondition:
        if name in self.unsteered_names:
            return self._unsteered
        # The store is asked every time, because another replica may have deleted it.
        if not name.startswith(f"{self.baseline}-") or artifacts.size("models", name) is None:
            raise self.not_found(name)
        return self._load(name, artifacts)

    def extended(
        self, named: PreparedCondition, intervention: Intervention, readers: Readers
    ) -> PreparedCondition:
        """With one request's own edits and readers. It has the name that registering it would give."""
        if not (intervention.edits or readers):
            return named
        condition = named.condition
        if repeated := condition.readers.keys() & readers.keys():
            raise SteerscopeError(f"The model already has a reader named {min(repeated)!r}.")
        both = {"intervention": condition.intervention + intervention, "readers": condition.readers | readers}
        return self._prepare(condition.model_copy(update=both))

    def require(self, needs: Iterable[str]) -> None:
        """Refuses, by name, what the back end does not support."""
        try:
            require(needs, self._backend.supports, f"This server's {self._backend.name} back end")
        except SteerscopeError as error:
            raise ApiError(400, "unsupported_capability", str(error)) from None

    def not_found(self, name: str) -> ApiError:
        message = (
            f"There is no model {name!r} for you here. The unsteered model is {self.baseline}; "
            "register others with POST /v1/models."
        )
        return ApiError(404, "model_not_found", message, "model")

    def _read(self, name: str, artifacts: Artifacts) -> PreparedCondition:
        try:
            prepared = self._prepare(Condition.model_validate_json(artifacts.get("models", name) or b""))
        except ValueError:
            prepared = None
        if not prepared or prepared.name != name:  # damaged, or made with another sparse autoencoder
            raise ApiError(404, "model_not_found", f"{name} no longer matches its hash. Delete it.", "model")
        return prepared

    def _prepare(self, condition: Condition) -> PreparedCondition:
        condition = self._as_edits(condition)
        intervention = condition.intervention
        _check_size(intervention)
        intervention.check(self._identity)
        dictionary = self._required_dictionary() if condition.top_features else None
        if dictionary:
            dictionary.encoder  # noqa: B018  (refuses an unknown architecture now, not during a survey)
        reads = self._reads(condition, dictionary)
        readers = self._readers(condition.readers)
        points = {reader.site.point for reader in readers.values()} | ({reads.point} if reads else set())
        self.require(intervention.needs | points | ({"readers"} if readers else set()))
        if not (intervention.edits or reads or readers):
            return self._unsteered
        content: list[Any] = [
            intervention.digest,
            condition.capture and condition.capture.model_dump(),
            {name: [p.spec.model_dump(), p.weights.tolist(), p.bias] for name, p in condition.probes.items()},
            dictionary and [condition.top_features, self._dictionary_hash],
        ]
        if readers:  # only then, so that conditions without readers keep their names
            content.append({name: self._describe(reading) for name, reading in condition.readers.items()})
        name = f"{self.baseline}-{_hash(content)[:32]}"
        return PreparedCondition(name, condition, reads, dictionary, readers)

    def _readers(self, readings: Readers) -> dict[str, Reader]:
        readers, weights = {}, 0
        for name, reading in readings.items():
            reader = (
                self._required_dictionary().feature(reading.feature)
                if isinstance(reading, FeatureReading)
                else reading.reader
            )
            reader.check(self._identity)
            if (weights := weights + reader.weights.size) > MAX_READER_WEIGHTS:
                raise SteerscopeError(
                    f"The readers have more than the limit of {MAX_READER_WEIGHTS:,} weights. A top-k "
                    "feature counts the whole encoder's, so list such features with top_features."
                )
            readers[name] = reader
        return readers

    def _describe(self, reading: Reading) -> Any:
        if isinstance(reading, FeatureReading):
            return [reading.feature, self._dictionary_hash]
        return reading.model_dump(mode="json", exclude={"model"})

    def _as_edits(self, condition: Condition) -> Condition:
        """With features and words written out, so that the name is of their vectors."""
        intervention: Intervention = condition.intervention
        for steering in condition.features:
            direction = self._required_dictionary().direction(steering.feature).transferred(self._identity)
            intervention += direction.steer(steering.strength, steering.scope)
        intervention = sum(map(self._word_edits, condition.words), intervention)
        return condition.model_copy(update={"intervention": intervention, "features": (), "words": ()})

    def _word_edits(self, edit: WordEdit) -> Intervention:
        if self._jacobian is None:
            message = "Words need a server started with --jacobian-lens FILE, from `steerscope fit-lens`."
            raise ApiError(400, "unsupported_capability", message, "words")
        word = self._model.word(edit.word, self._jacobian)
        if edit.other is not None:
            return word.swap(self._model.word(edit.other, self._jacobian), edit.strength, edit.scope or "all")
        if edit.kind == "project_out":
            return word.project_out(edit.strength, edit.scope or "all")
        return word.steer(edit.strength, edit.scope or "generated_tokens")

    def _reads(self, condition: Condition, dictionary: SparseAutoencoder | None) -> CaptureSpec | None:
        for probe in condition.probes.values():
            probe.check(self._identity)
        sites = {probe.reader.site for probe in condition.probes.values()}
        sites |= {Site(dictionary.layer)} if dictionary else set()
        points = {site.point for site in sites} | ({condition.capture.point} if condition.capture else set())
        if len(points) > 1:
            raise SteerscopeError(
                f"The capture, the probes and top_features must be at one point, not at "
                f"{' and '.join(sorted(points))}. Readers may be anywhere."
            )
        needed = {site.layer for site in sites}
        if spec := condition.capture:
            self._identity.check_layers(spec.layers)
            if missing := needed - set(spec.layers):
                raise SteerscopeError(
                    f"Add layer {min(missing)} to the capture: a probe or the features read it."
                )
        elif needed:
            scored: dict[str, Any] = {"layers": tuple(sorted(needed)), "stage": "after_steering"}
            ways = {probe.spec.model_copy(update=scored) for probe in condition.probes.values()}
            if len(ways) > 1:
                raise SteerscopeError(
                    "These probes were fitted at different positions. Say which, with a capture."
                )
            spec = ways.pop() if ways else CaptureSpec(**scored, position="all", source="generation")
        if spec and spec.source == "replay":
            message = 'The server captures with source "prompt" or "generation". Replay with model.capture().'
            raise ApiError(400, "unsupported_capability", message, "capture.source")
        return spec

    def _required_dictionary(self) -> SparseAutoencoder:
        if self._dictionary is None:
            raise ApiError(400, "unsupported_capability", "SAE features need a server started with --sae.")
        return self._dictionary


def _check_size(intervention: Intervention) -> None:
    if len(intervention.edits) > MAX_EDITS:
        raise SteerscopeError(f"There are {len(intervention.edits)} edits, and the limit is {MAX_EDITS}.")
    listed = sum(len(edit.positions or edit.profile or ()) for edit in intervention.edits)
    if listed > MAX_EDITED_POSITIONS:
        raise SteerscopeError(
            f"The edits list {listed:,} positions, and the limit is {MAX_EDITED_POSITIONS:,}. "
            'Name a scope, such as "prompt", in place of its positions.'
        )
    # Each position that is singled out gets its own copy of every edit that holds throughout a scope.
    scoped = sum(not edit.positions for edit in intervention.edits)
    singled_out = {
        at for edit in intervention.edits for at in edit.positions or range(len(edit.profile or ()))
    }
    if scoped * len(singled_out) > MAX_EDITED_POSITIONS:
        raise SteerscopeError(
            f"{scoped} edits hold throughout a scope, and {len(singled_out):,} positions are singled out. "
            f"The limit on the two multiplied is {MAX_EDITED_POSITIONS:,}."
        )


def _hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
