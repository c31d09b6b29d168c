"""Typed fields of config.json, and the words for one that is wrong."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Count = Annotated[int, Field(gt=0)]
LayerCount = Annotated[int, Field(gt=0, le=1024)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]


class Fields(BaseModel):
    """Some of config.json's fields, under their own names. The rest are ignored, and none is converted."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def fault(cls, config: Mapping[str, Any]) -> str | None:
        """What is wrong with the first bad field of `config`, if there is one. An absent field is not bad."""
        try:
            cls.model_validate(config)
        except ValidationError as error:
            for found in error.errors():
                if found["type"] != "missing":
                    wanted = found["msg"].removeprefix("Input should be ")
                    wanted = "an object" if found["type"] == "model_type" else wanted
                    field = ".".join(map(str, found["loc"]))
                    return f"{field} must be {wanted}, not {json.dumps(found['input'], default=repr)}"
        return None
