"""Everything that decides the shipped weights, apart from the checkpoint."""

import hashlib
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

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
MAX_REPLIES = 64


class QuantisationSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal["gptq", "plain"] = "gptq"
    zero_points: tuple[Role, ...] = ("attention_output", "down", "head")
    """On the other two roles they would cost a fused GPU kernel in every block."""
    replies: int = Field(default=MAX_REPLIES, ge=0, le=MAX_REPLIES)
    """How many of its own replies the model is calibrated on."""
    passages: int = Field(default=32, ge=0, le=256)
    """How many passages of human text."""
    text: str | None = Field(default=None, repr=False)
    """Where passages come from, if not from Python's own documentation and source."""

    @field_validator("zero_points")
    @classmethod
    def _in_one_order(cls, roles: tuple[Role, ...]) -> tuple[Role, ...]:
        return tuple(sorted(set(roles)))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    def has_zero_points(self, tensor_name: str) -> bool:
        return role_of(tensor_name) in self.zero_points


QUICK = QuantisationSettings(method="plain", zero_points=(), replies=0, passages=0)


def role_of(tensor_name: str) -> Role:
    return ROLES[tensor_name.split(".")[-2]]
