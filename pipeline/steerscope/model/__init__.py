"""A transformers checkpoint: chat rendering, generation, steering, capture and the lens.

`open_checkpoint` and the plain data need no torch, so the rest is imported on first use.
"""

from typing import TYPE_CHECKING

from steerscope.lazy import exports
from steerscope.model.checkpoint import Checkpoint, Licence, open_checkpoint
from steerscope.model.fitting import NEUTRAL_PROMPT, PairActivations, Pooling, default_layer, pairs_digest
from steerscope.model.rows import Reply, Row, Step

if TYPE_CHECKING:
    from steerscope.model.decoding import Batch
    from steerscope.model.lens import Lens
    from steerscope.model.loading import load
    from steerscope.model.model import Model
    from steerscope.model.text import Prompt
else:
    __getattr__ = exports(
        __name__,
        {
            "decoding": ["Batch"],
            "lens": ["Lens"],
            "loading": ["load"],
            "model": ["Model"],
            "text": ["Prompt"],
        },
    )

__all__ = [
    "NEUTRAL_PROMPT",
    "Batch",
    "Checkpoint",
    "Lens",
    "Licence",
    "Model",
    "PairActivations",
    "Pooling",
    "Prompt",
    "Reply",
    "Row",
    "Step",
    "default_layer",
    "load",
    "open_checkpoint",
    "pairs_digest",
]
