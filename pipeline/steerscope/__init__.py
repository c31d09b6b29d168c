"""Look inside a chat model and steer it. Each name is imported on first use, so that this import is quick."""

from typing import TYPE_CHECKING

from steerscope.errors import SteerscopeError
from steerscope.lazy import exports
from steerscope.version import __version__ as __version__

if TYPE_CHECKING:
    from steerscope.api import Model, load
    from steerscope.core import (
        Capture,
        CaptureSpec,
        Direction,
        Edit,
        Forward,
        Gate,
        Intervention,
        Output,
        Reader,
        Reply,
        Row,
        Site,
        Step,
        Word,
    )
    from steerscope.drafting import draft_pairs
    from steerscope.methods.autoencoders import SparseAutoencoder
    from steerscope.methods.lenses.jacobian import JacobianLens
    from steerscope.methods.lenses.jacobian_fitting import fit_jacobian_lens, jacobian_lens_for
    from steerscope.methods.lenses.lens import Lens
    from steerscope.methods.lenses.tuned import TunedLens
    from steerscope.methods.lenses.tuned_fitting import tuned_lens_for
    from steerscope.methods.pairs import Pair, read_pairs, read_prompts, write_pairs
    from steerscope.methods.probes import Probe
    from steerscope.methods.readings import Readings
    from steerscope.methods.sources import read_direction
    from steerscope.methods.tracing import Trace
else:
    __getattr__ = exports(
        __name__,
        {
            "drafting": ["draft_pairs"],
            "api": ["Model", "load"],
            "core": [
                "Capture",
                "CaptureSpec",
                "Direction",
                "Edit",
                "Forward",
                "Gate",
                "Intervention",
                "Output",
                "Reader",
                "Reply",
                "Row",
                "Site",
                "Step",
                "Word",
            ],
            "methods.autoencoders": ["SparseAutoencoder"],
            "methods.lenses.jacobian": ["JacobianLens"],
            "methods.lenses.jacobian_fitting": ["fit_jacobian_lens", "jacobian_lens_for"],
            "methods.lenses.lens": ["Lens"],
            "methods.lenses.tuned": ["TunedLens"],
            "methods.lenses.tuned_fitting": ["tuned_lens_for"],
            "methods.pairs": ["Pair", "read_pairs", "read_prompts", "write_pairs"],
            "methods.probes": ["Probe"],
            "methods.readings": ["Readings"],
            "methods.tracing": ["Trace"],
            "methods.sources": ["read_direction"],
        },
    )

__all__ = [
    "Capture",
    "CaptureSpec",
    "Direction",
    "Edit",
    "Forward",
    "Gate",
    "Intervention",
    "JacobianLens",
    "Lens",
    "Model",
    "Output",
    "Pair",
    "Probe",
    "Reader",
    "Readings",
    "Reply",
    "Row",
    "Site",
    "SparseAutoencoder",
    "SteerscopeError",
    "Step",
    "Trace",
    "TunedLens",
    "Word",
    "draft_pairs",
    "fit_jacobian_lens",
    "jacobian_lens_for",
    "load",
    "read_direction",
    "read_pairs",
    "read_prompts",
    "tuned_lens_for",
    "write_pairs",
]


def __dir__() -> list[str]:
    return __all__
