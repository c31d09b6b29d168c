"""Keeps a fitted lens on disk, under a key of all that its fit depends on."""

import platform
from collections.abc import Callable
from typing import Any

from steerscope import progress
from steerscope.errors import SteerscopeError
from steerscope.folders import cache_folder
from steerscope.methods.lenses.fitted import COUNTERWEIGHT_DATA
from steerscope.model.fingerprint import digest, fingerprint_network
from steerscope.model.model import LanguageModel
from steerscope.model.remembered import recall, remember
from steerscope.source import code_digest


def fitted_once(model: LanguageModel, kind: Any, fit: Callable[[], Any], effort: object = None) -> Any:
    """`kind` is the lens's class: a `Translator` that is `Stored`. Each `effort` is kept apart."""
    folder, key = f"{kind.name}-lenses", _cache_key(model, effort)
    if kept := recall(folder, key):
        return kind.from_bytes(kept)
    progress.say(
        f"Fitting a {kind.name} lens for {model.identity.name}. It will be kept in {cache_folder() / folder}"
    )
    lens = fit()
    try:
        remember(folder, key, lens.to_bytes())
    except SteerscopeError as error:
        progress.say(f"{error} The lens will be fitted again next time.")
    return lens


def _cache_key(model: LanguageModel, effort: object) -> str:
    inputs = [
        code_digest("core", "families", "backends", "model", "quantise", "methods"),
        code_digest("quantise/prompts.txt", *COUNTERWEIGHT_DATA),
        repr(effort),
        platform.python_version(),  # The passages come from its documentation.
        model.identity.fingerprint,
        fingerprint_network(model.network),  # with any changes made in memory
        model.checkpoint.settings_digest if model.checkpoint else model.network.config.to_json_string(),
        repr(model.tokenizer.chat_template),
    ]
    return digest(inputs)[:32]
