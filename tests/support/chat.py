"""The cases in fixtures/chat, which Python and the browser must both pass."""

import tomllib
from functools import cache
from pathlib import Path

import pytest
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests.support.tiny import train_tokenizer

REASONING_MODEL = "HuggingFaceTB/SmolLM3-3B"
# In a byte-level vocabulary, each of these letters also stands for a byte.
ACCENTED_TOKENS = ["kuća", "café", "Ġrüße", " đak"]


def _read(name):
    return tomllib.loads((Path(__file__).parents[2] / "fixtures/chat" / name).read_text(encoding="utf-8"))


def _with_defaults(case):
    messages = [{"role": role, "content": content} for role, content in case["messages"]]
    return {"thinking": False, "options": {}} | case | {"messages": messages}


_TEMPLATES = _read("templates.toml")
CASES = [pytest.param(_with_defaults(case), id=name) for name, case in _read("prompts.toml").items()]


@cache
def tokenizer_for(template):
    if template not in _TEMPLATES:
        return AutoTokenizer.from_pretrained(template)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=_trained(), chat_template=_TEMPLATES[template])
    tokenizer.add_tokens(ACCENTED_TOKENS)
    return tokenizer


_trained = cache(train_tokenizer)
