"""An OpenAI-compatible server that steers and captures. It needs the `serve` extra."""

from typing import TYPE_CHECKING

from steerscope.lazy import exports
from steerscope.server.settings import Settings

if TYPE_CHECKING:
    from steerscope.server.app import create_app
    from steerscope.server.hosting import running
else:
    __getattr__ = exports(__name__, {"app": ["create_app"], "hosting": ["running"]})

__all__ = ["Settings", "create_app", "running"]
