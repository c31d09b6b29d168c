"""Everything that decides the shipped weights, apart from the checkpoint."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from steerscope.errors import SteerscopeError

Role = Literal["qkv", "attention_output", "gate_up", "down", "head"]

ROLES: dict[str, Role] = {
    "q_proj": "qkv",
    "k_proj": "qkv",
    "v_proj": "qkv",
    "o_proj": "attention_output",
    "gate_proj": "gate_up",
    "up_proj": "gate_up",
    "down_proj": "down",
    "embed_tokens": "head",
    "lm_head": "head",
}
MAX_TEXT_BYTES = 50_000_000


class QuantisationSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    revision: Literal[1] = 1
    """Rises when the same settings would give other weights."""
    method: Literal["gptq", "plain"] = "gptq"
    zero_points: tuple[Role, ...] = ("attention_output", "down", "head")
    """On the other two roles they would cost a fused GPU kernel in every block."""
    replies: int = Field(64, ge=0)
    """How many of its own replies the model is calibrated on."""
    passages: int = Field(32, ge=0)
    """How many passages of human text."""
    text: str | None = Field(None, repr=False)
    """Where passages come from, if not from Python's own documentation and source."""

    @field_validator("zero_points")
    @classmethod
    def _in_one_order(cls, roles: tuple[Role, ...]) -> tuple[Role, ...]:
        return tuple(sorted(set(roles)))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    def has_zero_points(self, tensor_name: str) -> bool:
        return ROLES[tensor_name.split(".")[-2]] in self.zero_points


QUICK = QuantisationSettings(method="plain", zero_points=(), replies=0, passages=0)


def read_calibration_text(path: str | Path) -> str:
    path = Path(path)
    try:
        if (size := path.stat().st_size) > MAX_TEXT_BYTES:
            raise SteerscopeError(
                f"{path} has {size:,} bytes and the limit is {MAX_TEXT_BYTES:,}. "
                "Only a few thousand words are used, so a sample is enough."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SteerscopeError(f"Cannot read the calibration text {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SteerscopeError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.") from error
