"""Turns one request's residuals into what its condition asks for: captures, probe scores and features."""

import json
import math
import secrets
from collections.abc import Iterable, Mapping, Sequence

from steerscope.api import Model
from steerscope.core import Capture, CaptureSpec
from steerscope.core.rows import Reply
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.protocol import ChoiceRecord, ScoredRows
from steerscope.server.conditions import PreparedCondition
from steerscope.server.settings import MAX_CHARACTERS_PER_TOKEN

_HEADER_BYTES, _LAYER_HEADER_BYTES = 600, 128  # of a capture's file, apart from its texts


class Observer:
    def __init__(
        self,
        model: Model,
        prepared: PreparedCondition,
        messages: Sequence[Mapping[str, str]],
        prompt: Sequence[int],
    ) -> None:
        assert prepared.reads
        self._model, self._prepared, self._spec = model, prepared, prepared.reads
        self._text, self._prompt = json.dumps(messages, ensure_ascii=False), prompt

    @property
    def capture_bytes(self) -> tuple[int, int]:
        """A generous estimate of one capture's file: a fixed part, and a part for each token of the reply."""
        spec, identity = self._spec, self._model.identity
        row = 4 * (len(spec.layers) * identity.hidden_size + 3) + MAX_CHARACTERS_PER_TOKEN
        rows = len(self._prompt) if spec.position == "all" else 1 if spec.one_row_each else len(spec.position)
        texts = json.dumps([self._text, identity.name, spec.model_dump()])
        header = _HEADER_BYTES + _LAYER_HEADER_BYTES * len(spec.layers) + len(json.dumps(texts))
        each_token = MAX_CHARACTERS_PER_TOKEN + (row if spec.position == "all" else 0)
        return header + rows * row, each_token if spec.source == "generation" else 0

    def capture_file(self, reply: Reply, unguessable: bool) -> bytes:
        data = self._capture(reply, reply.steps[-1].captured, self._spec).to_bytes()
        return _with_nonce(data) if unguessable else data

    def score(self, reply: Reply, record: ChoiceRecord) -> None:
        """Probes and features read the residuals after steering, whichever stage is captured."""
        condition, dictionary, last = self._prepared.condition, self._prepared.dictionary, reply.steps[-1]
        if not (condition.probes or dictionary):
            return
        residuals = last.captured_after if self._prepared.scores_earlier_capture else last.captured
        capture = self._capture(reply, residuals, self._spec.model_copy(update={"stage": "after_steering"}))
        record.probe_scores = {name: p.score(capture).tolist() for name, p in condition.probes.items()}
        record.probe_logits = {name: p.logit(capture).tolist() for name, p in condition.probes.items()}
        if dictionary:
            record.top_features = dictionary.top_features(capture, condition.top_features)
        record.scored = ScoredRows(
            stage=capture.spec.stage,
            positions=capture.positions.tolist(),
            token_ids=capture.token_ids.tolist(),
            tokens=capture.tokens,
            cut_off=capture.examples[0].cut_off,
        )

    def _capture(self, reply: Reply, residuals: Floats | None, spec: CaptureSpec) -> Capture:
        assert residuals is not None
        return Capture.from_residuals(
            residuals,
            len(self._prompt),
            spec,
            self._model.identity,
            self._text,
            reply.text if spec.source == "generation" else None,
            self._prepared.condition.intervention,
            token_ids=[*self._prompt, *reply.ids],
            label=self._model.label,
            cut_off=reply.finish == "length",
        )


def check_finite(readings: Iterable[float]) -> None:
    """JSON has no infinities."""
    if not all(map(math.isfinite, readings)):
        raise SteerscopeError("A reading overflowed. Use a reader with smaller weights.")


def _with_nonce(file: bytes) -> bytes:
    """Adds a random field to a safetensors header, so that knowing the content does not give its hash."""
    end = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(file[8:end])
    header["__metadata__"]["nonce"] = secrets.token_hex(16)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # tensors stay aligned
    return b"".join([len(text).to_bytes(8, "little"), text, memoryview(file)[end:]])
