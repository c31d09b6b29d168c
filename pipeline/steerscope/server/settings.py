"""How a server is set up. Plain values only, so that they can travel to a replica."""

from dataclasses import dataclass

DEFAULT_ARTIFACTS = "~/.steerscope/artifacts"

MAX_BODY_BYTES = 16 * 2**20
MAX_CAPTURE_BYTES = 256 * 2**20
MAX_CHARACTERS_PER_TOKEN = 32
MAX_CHOICES = 128
MAX_EDITS = 512
MAX_LOGPROBS = 2**19
MAX_MESSAGES = 4096
MAX_OBJECT_KEYS = 2048
MAX_PARTS = 1024  # of one message
RETRY_AFTER_SECONDS = 2
SHUTDOWN_SECONDS = 300


@dataclass(frozen=True)
class Settings:
    # A folder and a file, or fsspec URLs. Without keys, only the machine itself is served.
    artifacts: str = DEFAULT_ARTIFACTS
    keys: str | None = None
    # The folder of a sparse autoencoder.
    sae: str | None = None
    # Replies being generated or waiting their turn, on each replica. Past it, a key over its share gets 429.
    max_queued: int = 1024
