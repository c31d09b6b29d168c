"""How a server is set up. Plain values only, so that they can travel to a replica."""

from dataclasses import dataclass

DEFAULT_ARTIFACTS = "~/.steerscope/artifacts"

MAX_BODY_BYTES = 16 * 2**20
MAX_CAPTURE_BYTES = 256 * 2**20
MAX_CHARACTERS_PER_TOKEN = 32
MAX_CHOICES = 128
MAX_EDITS = 512
MAX_EDITED_POSITIONS = 2**14  # that one intervention lists, over all its edits
MAX_LISTED_VALUES = 2**19  # in one reply: log-probabilities, readings, or the lens's tokens
MAX_MESSAGES = 4096
MAX_OBJECT_KEYS = 2048
MAX_PARTS = 1024  # of one message
MAX_READER_WEIGHTS = 2**24  # readers run on the decode thread, and a top-k feature has the whole encoder's
MAX_TRACE_COST = 2**21  # tokens computed
# An analysis reads its prompt in one pass, which other keys wait for. A trace starts with three passes.
READ_TOKENS = {"cpu": 1024, "cuda": 4096}
RETRY_AFTER_SECONDS = 2
SHUTDOWN_SECONDS = 300


@dataclass(frozen=True)
class Settings:
    """What `steerscope serve` takes as options.

    Args:
        artifacts: A folder or fsspec URL for conditions and captures.
        keys: The file of API keys, or its URL. Without one, only the machine itself is served.
        sae: The folder of a sparse autoencoder.
        max_queued: Replies running or waiting, on each replica. Past it, a key over its share gets 429.
        tuned_lens: A file that `TunedLens.save` wrote, for `/v1/lens`.
        jacobian_lens: A file that `JacobianLens.save` wrote, for `/v1/lens` and for words. The default is the
            lens that comes with Steerscope, if the model has one.
    """

    artifacts: str = DEFAULT_ARTIFACTS
    keys: str | None = None
    sae: str | None = None
    max_queued: int = 1024
    tuned_lens: str | None = None
    jacobian_lens: str | None = None
