"""Look inside a chat model and steer it. Each name is imported on first use, so that this import is quick."""

from typing import TYPE_CHECKING

from steerscope.errors import SteerscopeError
from steerscope.lazy import exports

if TYPE_CHECKING:
    from steerscope.drafting import draft_pairs
    from steerscope.model import Lens, Model, Row, load
    from steerscope.quantise import tuned_lens_for
    from steerscope.steering import (
        Capture,
        CaptureSpec,
        Direction,
        Intervention,
        Pair,
        Probe,
        SparseAutoencoder,
        read_direction,
        read_pairs,
        read_prompts,
        write_pairs,
    )
    from steerscope.steering.tuned_lens import TunedLens
else:
    __getattr__ = exports(
        __name__,
        {
            "drafting": ["draft_pairs"],
            "model": ["Lens", "Model", "Row", "load"],
            "quantise": ["tuned_lens_for"],
            "steering": [
                "Capture",
                "CaptureSpec",
                "Direction",
                "Intervention",
                "Pair",
                "Probe",
                "SparseAutoencoder",
                "read_direction",
                "read_pairs",
                "read_prompts",
                "write_pairs",
            ],
            "steering.tuned_lens": ["TunedLens"],
        },
    )

__version__ = "0.1.0"

__all__ = [
    "Capture",
    "CaptureSpec",
    "Direction",
    "Intervention",
    "Lens",
    "Model",
    "Pair",
    "Probe",
    "Row",
    "SparseAutoencoder",
    "SteerscopeError",
    "TunedLens",
    "draft_pairs",
    "load",
    "read_direction",
    "read_pairs",
    "read_prompts",
    "tuned_lens_for",
    "write_pairs",
]


def __dir__() -> list[str]:
    return __all__
