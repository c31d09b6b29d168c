"""The files that a reply refers to. They are kept beside the user, so results outlive the server."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel

from steerscope.core import Capture, Intervention
from steerscope.core.files import check_not_lfs_pointers, replacing
from steerscope.errors import SteerscopeError

DEFAULT_FOLDER = "steerscope-artifacts"
FIELD = "steerscope_files"


class References(BaseModel):
    """Stored under `FIELD` in each raw model response, and so in EDSL's results and cache."""

    version: Literal[1] = 1
    folder: str = ""
    capture: str | None = None
    capture_sha256: str | None = None
    intervention: str | None = None

    @classmethod
    def of(cls, response: dict[str, Any]) -> "References":
        return cls.model_validate(response.get(FIELD, {}))


@dataclass(frozen=True)
class ArtifactFolder:
    folder: Path

    def keep_capture(self, content: bytes) -> References:
        # One file for each request, even for equal activations, so that a lost file costs one request.
        name = f"{uuid4().hex}.capture"
        self._write(name, content)
        return References(capture=name, capture_sha256=hashlib.sha256(content).hexdigest())

    def keep_intervention(self, intervention: Intervention) -> str:
        name = f"{intervention.digest}.intervention.json"
        if not (self.folder / name).exists():
            self._write(name, intervention.to_json().encode())
        return name

    def has_capture(self, references: References) -> bool:
        content = self._read(references.capture)
        return content is not None and hashlib.sha256(content).hexdigest() == references.capture_sha256

    def capture(self, references: References) -> Capture:
        content = self._read(references.capture)
        if content is None or hashlib.sha256(content).hexdigest() != references.capture_sha256:
            raise self._lost(references.capture)
        return Capture.from_bytes(content)

    def intervention(self, references: References) -> Intervention:
        if references.intervention is None:
            return Intervention()
        if (content := self._read(references.intervention)) is None:
            raise self._lost(references.intervention)
        return Intervention.from_json(content)

    def _write(self, name: str, content: bytes) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / name) as draft:
            draft.write_bytes(content)

    def _file(self, name: str | None) -> Path:
        return self.folder / Path(name or "").name  # results may come from anyone, so a name is never a path

    def _read(self, name: str | None) -> bytes | None:
        file = self._file(name)
        return file.read_bytes() if file.is_file() else None

    def _lost(self, name: str | None) -> SteerscopeError:
        check_not_lfs_pointers(self._file(name))
        return SteerscopeError(
            f"{name} is missing from {self.folder}, or damaged. If the folder has moved, pass it as "
            "`artifacts`. Otherwise run the job again: only the lost requests are repeated."
        )
