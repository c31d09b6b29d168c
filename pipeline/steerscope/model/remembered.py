"""Results that are kept in the user's cache. A file's name ends in its content's hash, which is checked."""

import hashlib
from contextlib import suppress

from steerscope.core.files import replacing
from steerscope.folders import cache_folder


def recall(kind: str, key: str) -> bytes | None:
    """None if it is missing or damaged. `key` must cover every input, code included."""
    for file in (cache_folder() / kind).glob(f"{key}.*"):
        with suppress(OSError):
            if file.name == _name(key, content := file.read_bytes()):
                return content
            file.unlink()
    return None


def remember(kind: str, key: str, content: bytes) -> None:
    with replacing(cache_folder() / kind / _name(key, content)) as draft:
        draft.write_bytes(content)


def _name(key: str, content: bytes) -> str:
    return f"{key}.{hashlib.sha256(content).hexdigest()[:32]}"
