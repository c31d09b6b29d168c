"""From messages to a prompt's text. The browser has the same rules, and fixtures/chat holds both to them."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from steerscope.errors import SteerscopeError
from steerscope.model.pinned_date import with_pinned_date

Messages = Sequence[Mapping[str, str]]
TemplateOptions = Mapping[str, Any]
"""Variables for the chat template, such as `{"enable_thinking": True}`."""

# What the template is given already, and what `apply_chat_template` would take as an argument of its own.
RESERVED_OPTIONS = frozenset(
    {"messages", "add_generation_prompt", "strftime_now", "raise_exception", "range", "namespace", "self"}
    | {"conversation", "conversations", "chat_template", "continue_final_message", "sanitize_control_tokens"}
    | {"tokenize", "tokenizer_kwargs", "padding", "truncation", "max_length"}
    | {"return_tensors", "return_dict", "return_assistant_tokens_mask"}
)

_THINKING_SWITCHES = ("enable_thinking", "thinking")
_OPEN_THOUGHT = re.compile(r"<think>\s*\Z")
_BLANK_THOUGHT = re.compile(r"<think>\s*(</think>\s*)?\Z")
_MARKER = "STEERSCOPE-MARKER"
_GREETING = {"role": "user", "content": "Hello"}


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    @property
    def source(self) -> str | None:
        """The model's template, with the date pinned."""
        tokenizer = self._tokenizer
        return with_pinned_date(tokenizer.get_chat_template()) if tokenizer.chat_template else None

    def render(
        self, messages: Messages, thinking: bool = False, options: TemplateOptions | None = None
    ) -> str:
        """Ends where the reply begins or, if the last message is the assistant's, where it goes on."""
        if not (isinstance(messages, Sequence) and messages and all(map(_is_message, messages))):
            raise SteerscopeError('A prompt is text, or a list of {"role": text, "content": text} messages.')
        if not self._tokenizer.chat_template:
            raise SteerscopeError("This model has no chat template. Give it plain text to continue.")
        variables = _variables(thinking, {} if options is None else options)
        if any(message["role"] == "system" for message in messages) and not self._has_system_role:
            messages = _fold_system_into_first_turn(messages)
        self._check_none_dropped(messages, variables)
        if messages[-1]["role"] == "assistant":
            return self._continued(messages, variables)
        text = self._apply(messages, variables)
        if any(variables[switch] for switch in _THINKING_SWITCHES):
            return text
        # Some templates have no switch, and always open a think block.
        return _OPEN_THOUGHT.sub("<think>\n\n</think>\n\n", text)

    @cached_property
    def turn_ending(self) -> str:
        """All that the template writes after the assistant's last reply."""
        messages = [_GREETING, {"role": "assistant", "content": _MARKER}]
        return self._trial(messages, opens_reply=False).partition(_MARKER)[2]

    @cached_property
    def _has_system_role(self) -> bool:
        return _MARKER in self._trial([{"role": "system", "content": _MARKER}, _GREETING])

    def _check_none_dropped(self, messages: Messages, variables: TemplateOptions) -> None:
        """By markers, since a template may rightly edit a message: SmolLM3's takes `/no_think` out."""
        marked = [_extended(message, f"{_MARKER}{number}.") for number, message in enumerate(messages, 1)]
        kept = set(re.findall(rf"{_MARKER}(\d+)\.", self._apply(marked, variables)))
        for number, message in enumerate(messages, 1):
            if message["content"].strip() and str(number) not in kept:
                raise SteerscopeError(
                    f"The model's chat template would drop message {number}, whose role is "
                    f"{message['role']!r}. Put its text into a user's message."
                )

    def _continued(self, messages: Messages, variables: TemplateOptions) -> str:
        *earlier, last = messages
        if earlier and last["content"].startswith("<think>") and "</think>" not in last["content"]:
            # The template would put a think block of its own before this unfinished one.
            return _BLANK_THOUGHT.sub("", self._apply(earlier, variables)) + last["content"]
        text = self._apply([*earlier, _extended(last, f"{_MARKER} ")], variables, opens_reply=False)
        before, _, after = text.rpartition(_MARKER)
        template_trims = not after.startswith(" ")
        return before.rstrip() if template_trims and last["content"].strip() else before

    def _trial(self, messages: Messages, opens_reply: bool = True) -> str:
        try:
            return self._apply(messages, _variables(False, {}), opens_reply)
        except SteerscopeError:
            return ""

    def _apply(self, messages: Messages, variables: TemplateOptions, opens_reply: bool = True) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                [dict(message) for message in messages],
                chat_template=self.source,
                tokenize=False,
                add_generation_prompt=opens_reply,
                **variables,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise SteerscopeError(f"The model's chat template refuses these messages: {error}") from error


def _variables(thinking: bool, options: TemplateOptions) -> TemplateOptions:
    if not isinstance(thinking, bool):
        raise SteerscopeError(f"thinking must be True or False, not {thinking!r}.")
    if not (isinstance(options, Mapping) and all(isinstance(name, str) for name in options)):
        raise SteerscopeError(f"Template options must map names to values, not be {options!r}.")
    if reserved := sorted(options.keys() & RESERVED_OPTIONS):
        raise SteerscopeError(f"{reserved[0]} is a reserved name, so it cannot be a template option.")
    wanted = next((options[switch] for switch in _THINKING_SWITCHES if switch in options), thinking)
    return {**dict.fromkeys(_THINKING_SWITCHES, wanted), **options}


def _extended(message: Mapping[str, str], text: str) -> Mapping[str, str]:
    return {**message, "content": message["content"] + text}


def _is_message(message: object) -> bool:
    return isinstance(message, Mapping) and all(
        isinstance(message.get(key), str) for key in ("role", "content")
    )


def _fold_system_into_first_turn(messages: Messages) -> Messages:
    system = [message["content"] for message in messages if message["role"] == "system"]
    turns = [message for message in messages if message["role"] != "system"]
    if not turns or turns[0]["role"] != "user":
        raise SteerscopeError(
            "This model's chat template has no system role, so a user's message must come first to carry it."
        )
    return [{"role": "user", "content": "\n\n".join([*system, turns[0]["content"]])}, *turns[1:]]
