"""Between text and token ids: chat templates on the way in, whole characters on the way out."""

import codecs
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

from transformers.convert_slow_tokenizer import bytes_to_unicode

from steerscope.errors import SteerscopeError
from steerscope.model.chat import ChatTemplate, Messages, TemplateOptions

Prompt = str | Messages
"""A user's message, or a conversation of `{"role": ..., "content": ...}`."""

_RECENT_TEXTS = 256  # a survey sends each prompt many times
_BYTE_OF_LETTER = {letter: byte for byte, letter in bytes_to_unicode().items()}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Vocabulary:
    def __init__(self, tokenizer: Any, embedding_rows: int) -> None:
        self.tokenizer = tokenizer
        self.size = min(len(tokenizer), embedding_rows)
        self.special_ids = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.template = ChatTemplate(tokenizer)
        self._added = {index: token.content for index, token in tokenizer.added_tokens_decoder.items()}
        self._bytes: dict[int, bytes] = {}
        self._anchor = tokenizer("a", add_special_tokens=False).input_ids
        self._anchor_length = len(tokenizer.decode(self._anchor, clean_up_tokenization_spaces=False))
        self._recent = lru_cache(_RECENT_TEXTS)(partial(_tokenize, tokenizer))

    def encode(
        self,
        prompt: Prompt,
        raw: bool = False,
        thinking: bool = False,
        template_options: TemplateOptions | None = None,
    ) -> list[int]:
        if prompt == "":
            raise SteerscopeError("The prompt is empty.")
        if isinstance(prompt, str) and (raw or not self.tokenizer.chat_template):
            if thinking or template_options:
                raise SteerscopeError(
                    "thinking and template options need a chat template, and this prompt goes through none."
                )
            return self.tokenize(prompt, add_special_tokens=True)
        if raw:
            raise SteerscopeError("A raw prompt is plain text, not a list of messages.")
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        # The template writes any start token itself.
        return self.tokenize(self.template.render(messages, thinking, template_options))

    @property
    def end_of_turn(self) -> int | None:
        """The added token with which the template ends a reply. A fine-tune's configs may not name it."""
        ending = self.template.turn_ending.lstrip()
        found = [token for token, text in self._added.items() if ending.startswith(text)]
        return max(found, key=lambda token: len(self._added[token]), default=None)

    def tokenize(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return list(self._recent(text, add_special_tokens))

    def token_bytes(self, token: int) -> bytes:
        if token not in self._bytes:
            self._bytes[token] = self._spell(token)
        return self._bytes[token]

    def label(self, token: int) -> str:
        """The token's text, with any part of a character as its bytes: `<0xF0>`."""
        text = self.token_bytes(token).decode(errors="surrogateescape")
        return _ESCAPED_BYTE.sub(lambda escaped: f"<0x{ord(escaped[0]) - 0xDC00:02X}>", text)

    @cached_property
    def _is_byte_level(self) -> bool:
        return self.tokenizer.convert_tokens_to_string(["a\u0120a"]) == "a a"

    def _spell(self, token: int) -> bytes:
        if token in self._added and self._is_byte_level:
            return self._added[token].encode()  # its decoder would take an accented letter for a byte
        # Decoded after another token, because some tokenizers drop the first one's leading space.
        after = self.tokenizer.decode([*self._anchor, token], clean_up_tokenization_spaces=False)
        if "\ufffd" in after:
            piece = self.tokenizer.convert_ids_to_tokens(token)
            if byte := _BYTE_TOKEN.fullmatch(piece):
                return bytes.fromhex(byte[1])
            if _BYTE_OF_LETTER.keys() >= set(piece):
                return bytes(_BYTE_OF_LETTER[letter] for letter in piece)
        return after[self._anchor_length :].encode()


class ReplyText:
    """Turns tokens into pieces of text that never split a character or show part of a stop string."""

    def __init__(self, vocabulary: Vocabulary, stops: Sequence[str] = ()) -> None:
        self.stopped = False
        self._vocabulary = vocabulary
        self._stops = stops
        self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        self._held = ""

    def push(self, token: int) -> str:
        if token in self._vocabulary.special_ids:
            return ""
        text = self._held + self._decoder.decode(self._vocabulary.token_bytes(token))
        return self._before_stops(text) if self._stops else text

    def _before_stops(self, text: str) -> str:
        if found := [text.index(stop) for stop in self._stops if stop in text]:
            self.stopped, self._held = True, ""
            return text[: min(found)]
        endings = (text[start:] for start in range(len(text)))
        self._held = next((end for end in endings if any(stop.startswith(end) for stop in self._stops)), "")
        return text.removesuffix(self._held)

    def flush(self) -> str:
        """What was held back in case it began a stop string."""
        held, self._held = self._held, ""
        return held


def _tokenize(tokenizer: Any, text: str, add_special_tokens: bool) -> list[int]:
    if broken := _SURROGATE.search(text):
        raise SteerscopeError(f"The text is not valid Unicode: it holds {broken[0]!a}.")
    return tokenizer(text, add_special_tokens=add_special_tokens, verbose=False).input_ids
