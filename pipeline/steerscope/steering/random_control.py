"""The published import path of `random_control`."""

from steerscope.core.random_control import random_control

__all__ = ["random_control"]
