"""Prompts to try a direction on, from any file that pairs can be in, or from plain lines."""

from steerscope.core.files import PathLike, reading
from steerscope.errors import SteerscopeError
from steerscope.methods.pairs.records import FileRecord, Schema, read_records
from steerscope.methods.pairs.records.texts import as_prompt, as_texts, is_chat

MIN_PROMPTS = 4

_NAMES = ("prompt", "question", "instruction", "query", "input", "text", "message", "messages")
_SCHEMA = Schema(
    name="prompts",
    roles=dict.fromkeys(_NAMES, "prompt"),
    required=("prompt",),
    expected=f"{', '.join(_NAMES[:-2])} or {_NAMES[-1]}",
    max_bytes=10 * 2**20,
)


def read_prompts(path: PathLike) -> list[str]:
    """Reads prompts, without blanks and repeats.

    Args:
        path: A file with one prompt a line, or a CSV, TSV, JSON, JSON Lines or xlsx file.
    """
    with reading(path) as file:
        found = (prompt for record in read_records(file, _SCHEMA) for prompt in _prompts_in(record))
        prompts = list(dict.fromkeys(filter(None, found)))
        if len(prompts) < MIN_PROMPTS:
            raise SteerscopeError(
                f"Too few prompts: {len(prompts)}, and at least {MIN_PROMPTS} are needed, one a line. "
                "Thirty work well."
            )
    return prompts


def _prompts_in(record: FileRecord) -> list[str]:
    place, values = record
    if "prompt" not in values:
        raise SteerscopeError(f"{place} has no prompt. Name its field {_SCHEMA.expected}.")
    value = values["prompt"]
    return [as_prompt(place, value)] if is_chat(value) else as_texts(place, value)
