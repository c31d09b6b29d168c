"""Adds a slider to a site.toml, and keeps all that is in it."""

import json
import os
import tomllib
from pathlib import Path

from steerscope.errors import SteerscopeError
from steerscope.site.config import BUILTIN_SLIDERS, read_table


def with_slider(config: Path, model: str, pairs: Path) -> str:
    """The text that `config` should have. The slider is named after its pairs file."""
    table = _slider(pairs.stem) + f"pairs = {_quoted(_relative(pairs, config))}\n"
    if not config.exists():
        return (
            f"model = {_quoted(_relative(Path(model), config) if Path(model).is_dir() else model)}\n{table}"
        )
    sliders, text = read_table(config).get("slider"), config.read_bytes().decode("utf-8-sig")
    if sliders is None:  # naming one slider would drop the built-ins
        table = "".join(_slider(name) for name in BUILTIN_SLIDERS if name != pairs.stem.casefold()) + table
    for slider in sliders if isinstance(sliders, list) else ():
        if isinstance(slider, dict) and str(slider.get("name")).casefold() == pairs.stem.casefold():
            if slider.get("pairs") == _relative(pairs, config):
                return text
            raise SteerscopeError(f"{config} has another slider named {pairs.stem!r}. Choose another --out.")
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.rstrip() + f"\n{table}".replace("\n", newline)
    try:
        tomllib.loads(text)
    except ValueError:
        raise SteerscopeError(
            f"{config} does not use [[slider]] tables. Leave out --site, and add the slider yourself."
        ) from None
    return text


def _slider(name: str) -> str:
    return f"\n[[slider]]\nname = {_quoted(name)}\n"


def _relative(path: Path, config: Path) -> str:
    return Path(os.path.relpath(path, config.parent)).as_posix()


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
