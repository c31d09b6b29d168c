"""Finds a checkpoint by hub name or folder. Weights are fetched only when something needs them."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from steerscope.core import ModelIdentity
from steerscope.core.files import check_not_lfs_pointers
from steerscope.errors import SteerscopeError
from steerscope.model.config import blaming_config, read_config, read_json
from steerscope.model.fingerprint import digest, fingerprint_files

_SETTINGS = ["*config.json", "tokenizer*", "*tokens*.json", "vocab*", "merges.txt", "*.jinja", "*.model"]
_PAPERS = ["README.md", "LICEN[CS]E*", "NOTICE*"]
_WEIGHTS = ["model.safetensors", "pytorch_model.bin"]
_ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
_ADAPTER_SCALING = ("lora_alpha", "alpha_pattern", "use_rslora")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_MOST_ADAPTERS = 8


@dataclass(frozen=True)
class Licence:
    name: str | None
    """As the model card gives it, such as "apache-2.0"."""
    text: str | None
    """The checkpoint's own licence and notice files."""
    url: str | None
    """The model's page on the hub."""


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str | None
    """The commit on the hub, or None for a folder."""
    folder: Path
    base: "Checkpoint | None" = None
    """The model that this one adapts, if it is a PEFT adapter."""

    @property
    def config_file(self) -> Path:
        return self.base.config_file if self.base else self.folder / "config.json"

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_config(self.config_file)

    @property
    def tokenizer_folder(self) -> Path:
        if self.base and not any(self.folder.glob("tokenizer*")):
            return self.base.tokenizer_folder
        # transformers reads tokenizer.json in preference to the files that it was converted from.
        converted = self.folder / "tokenizer.json"
        sources = (file for pattern in _SETTINGS for file in self.folder.glob(pattern))
        check_not_lfs_pointers(
            *([converted] if converted.is_file() else sources), *self.folder.glob("*.jinja")
        )
        return self.folder

    @cached_property
    def weight_files(self) -> list[Path]:
        for name in _ADAPTER_WEIGHTS if self.base else _WEIGHTS:
            index = self.folder / f"{name}.index.json"
            self._fetch([name, index.name])
            check_not_lfs_pointers(self.folder / name, index)
            if (self.folder / name).is_file():
                return [self.folder / name]
            if index.is_file():
                return self._fetch_shards(sorted(set(read_json(index).get("weight_map", {}).values())))
        raise SteerscopeError(f"{self.name} has no weights: there is no model.safetensors, nor shards of it.")

    @cached_property
    def fingerprint(self) -> str:
        own = fingerprint_files(self.weight_files)
        if self.base is None:
            return own
        adapter = read_json(self.folder / "adapter_config.json")
        return digest([self.base.fingerprint, own, *(repr(adapter.get(key)) for key in _ADAPTER_SCALING)])

    @cached_property
    def settings_digest(self) -> str:
        """A hash of what shapes the output besides the weights: config, tokenizer and chat template."""
        files = sorted(
            {file for pattern in _SETTINGS for file in self.folder.glob(pattern) if file.is_file()}
        )
        hashes = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
        return digest([*hashes, self.base.settings_digest] if self.base else hashes)

    @cached_property
    def identity(self) -> ModelIdentity:
        layers, width = self.config.get("num_hidden_layers"), self.config.get("hidden_size")
        if not (isinstance(layers, int) and isinstance(width, int)):
            from transformers import AutoConfig  # knows each architecture's own words for them

            with blaming_config(self.config_file):
                config = AutoConfig.for_model(**self.config).get_text_config()
            layers, width = config.num_hidden_layers, config.hidden_size
        return ModelIdentity(self.name, self.revision, self.fingerprint, layers, width)

    @cached_property
    def licence(self) -> Licence:
        """An adapter's base has its own, at `.base.licence`."""
        card = _read_card(self.folder / "README.md")
        name = card.get("license_name") or card.get("license")
        papers = sorted(
            file for pattern in _PAPERS[1:] for file in self.folder.glob(pattern) if file.is_file()
        )
        return Licence(
            name=", ".join(name) if isinstance(name, list) else name,
            text="\n\n".join(file.read_text("utf-8", "replace") for file in papers) or None,
            url=f"https://huggingface.co/{self.name}" if self.revision else None,
        )

    def _fetch(self, names: list[str]) -> None:
        if self.revision and not any((self.folder / name).exists() for name in names):
            _download(self.name, self.revision, names)

    def _fetch_shards(self, names: list[str]) -> list[Path]:
        for name in names:
            self._fetch([name])
            check_not_lfs_pointers(self.folder / name)
            if not (self.folder / name).is_file():
                raise SteerscopeError(f"{self.name} lacks {name}, one of its {len(names)} shards.")
        return [self.folder / name for name in names]


def open_checkpoint(source: str | Path, revision: str | None = None) -> Checkpoint:
    """`source` is a folder or a hub name. A revision may also follow the name, as in `owner/model@v2`."""
    return _open(source, revision, _MOST_ADAPTERS)


def _open(source: str | Path, revision: str | None, adapters_left: int) -> Checkpoint:
    name, revision, folder = _locate(source, revision)
    check_not_lfs_pointers(*folder.glob("*config.json"))
    if (folder / "adapter_config.json").is_file():
        return Checkpoint(name, revision, folder, _open_base(name, folder, adapters_left))
    if not (folder / "config.json").is_file():
        raise SteerscopeError(
            f"{source} has no config.json or adapter_config.json, so it is not a transformers checkpoint."
        )
    return Checkpoint(name, revision, folder)


def _open_base(name: str, folder: Path, adapters_left: int) -> Checkpoint:
    adapter = read_json(folder / "adapter_config.json")
    base = adapter.get("base_model_name_or_path")
    if not base or not adapters_left:
        raise SteerscopeError(f"The adapter {name} leads to no base model. Set base_model_name_or_path.")
    beside = folder / base
    try:
        return _open(beside if beside.is_dir() else base, adapter.get("revision"), adapters_left - 1)
    except SteerscopeError as error:
        raise SteerscopeError(f"{name} is an adapter of {base}, which cannot be opened: {error}") from error


def _locate(source: str | Path, revision: str | None) -> tuple[str, str | None, Path]:
    folder = Path(source).expanduser()
    if source and folder.is_dir():
        if revision:
            raise SteerscopeError(f"{source} is a folder, so it has no revision {revision!r}.")
        return folder.resolve().name, None, folder.resolve()
    if folder.is_file():
        raise SteerscopeError(f"{source} is a file. Give the folder that holds config.json and the weights.")
    name, _, suffix = str(source).partition("@")
    if isinstance(source, Path) or not _HUB_NAME.fullmatch(name):
        raise SteerscopeError(f"There is no folder {source}, and that is not a hub name such as owner/model.")
    snapshot = _download(name, revision or suffix or None, _SETTINGS + _PAPERS, quiet=True)
    return name, snapshot.name, snapshot


def _download(name: str, revision: str | None, patterns: list[str], quiet: bool = False) -> Path:
    from huggingface_hub import errors, snapshot_download, utils

    silence = quiet and not utils.are_progress_bars_disabled()
    if silence:
        utils.disable_progress_bars()
    try:
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns="*/*")
        )
    except errors.RevisionNotFoundError as error:
        raise SteerscopeError(f"{name} has no revision {revision!r}.") from error
    except errors.GatedRepoError as error:
        raise SteerscopeError(
            f"{name} is gated. Accept its terms on the hub, then `hf auth login`."
        ) from error
    except (OSError, errors.HfHubHTTPError, errors.HFValidationError) as error:
        raise SteerscopeError(
            f"{name} is not a folder and could not be fetched from the hub. Check the name and the "
            f"connection; a private model needs `hf auth login`. ({str(error).strip().splitlines()[0]})"
        ) from error
    finally:
        if silence:
            utils.enable_progress_bars()


def _read_card(file: Path) -> dict[str, Any]:
    from huggingface_hub.repocard import RepoCard
    from yaml import YAMLError

    text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    try:
        return RepoCard(text).data.to_dict() if text.lstrip().startswith("---") else {}
    except (YAMLError, ValueError) as error:
        raise SteerscopeError(
            f"The header of {file}, which names the licence, is not valid: {error}"
        ) from error
