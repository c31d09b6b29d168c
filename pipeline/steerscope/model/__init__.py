"""Checkpoints, chat text, and `LanguageModel`: a thin front on a back end. This import needs no torch."""

from steerscope.model.checkpoint import Checkpoint, Licence, open_checkpoint

__all__ = ["Checkpoint", "Licence", "open_checkpoint"]
