"""The settings of rotary position embeddings (RoPE), in each form that transformers has written them."""

from typing import Any

from pydantic import AliasChoices, Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from steerscope.families.fields import Count, Fields, Positive


class Rope(Fields):
    """The object `rope_parameters`, or the older `rope_scaling`."""

    rope_type: str = Field(default="default", validation_alias=AliasChoices("rope_type", "type"))
    rope_theta: Positive = 10000.0
    factor: Positive | None = None
    original_max_position_embeddings: Positive = 2048
    # Llama 3
    low_freq_factor: Positive = 1.0
    high_freq_factor: Positive = 4.0
    # YaRN
    attention_factor: float | None = None
    beta_fast: float | None = None
    beta_slow: float | None = None
    mscale: float | None = None
    mscale_all_dim: float | None = None
    truncate: bool | None = True

    @field_validator("factor")
    @classmethod
    def _null_only_if_unneeded(cls, factor: float | None, others: ValidationInfo) -> float | None:
        if factor is None and others.data.get("rope_type") not in ("default", "yarn"):
            raise PydanticKnownError("float_type")
        return factor


class RopeFields(Fields):
    """The fields of config.json that set RoPE. A family that has them inherits from this."""

    max_position_embeddings: Count = 2048
    rope_theta: Positive = 10000.0
    rope_scaling: Rope | None = None
    rope_parameters: Rope | None = None

    def rope(self) -> Rope:
        """The settings, with those that the object leaves out taken from the fields beside it."""
        rope, longest = self.rope_scaling or self.rope_parameters or Rope(), self.max_position_embeddings
        values: dict[str, Any] = {"rope_theta": self.rope_theta, "original_max_position_embeddings": longest}
        values |= rope.model_dump(exclude_unset=True)
        if rope.rope_type == "yarn" and rope.factor is None:
            values["factor"] = longest / values["original_max_position_embeddings"]
        return Rope(**values)

    @model_validator(mode="before")
    @classmethod
    def _one_spelling(cls, config: Any) -> dict[str, Any]:
        """Of two spellings of a setting, transformers reads only one, so the other may hold anything."""
        config = dict(config)
        config.pop("rope_parameters" if config.get("rope_scaling") else "rope_scaling", None)
        given = config.get("rope_scaling") or config.get("rope_parameters")
        if isinstance(given, dict) and "rope_theta" in given:
            config.pop("rope_theta", None)
        return config
