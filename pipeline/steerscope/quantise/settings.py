"""Everything that decides the shipped weights, apart from the checkpoint."""

import hashlib
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from steerscope.families import Architecture

Role = Literal["qkv", "attention_output", "gate_up", "down", "head"]

MAX_REPLIES = 64


class QuantisationSettings(BaseModel):
    """How to quantise. The defaults are a site's, and `QUICK` is a draft's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal["gptq", "plain"] = "gptq"
    """Plain rounding is round-to-nearest, and needs no calibration data."""
    zero_points: tuple[Role, ...] = ("attention_output", "down", "head")
    """The roles that get zero points. On the other two they would cost a fused GPU kernel in every block."""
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
        """A hash of the settings, for cache keys."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


QUICK = QuantisationSettings(method="plain", zero_points=(), replies=0, passages=0)


def matrix_roles(model: Architecture) -> dict[str, Role]:
    """The role of each matrix of `model`, by its tensor's name. The embedding's role is "head"."""
    roles: dict[str, Role] = {model.embedding: "head"}
    for block in model.blocks:
        roles |= {block.query.name: "qkv", block.key.name: "qkv", block.value.name: "qkv"}
        roles[block.output.name] = "attention_output"
        roles |= {block.gate.name: "gate_up", block.up.name: "gate_up", block.down.name: "down"}
    roles[model.head] = "head"
    return {f"{name}.weight": role for name, role in roles.items()}
