"""site.toml, checked in full before any work starts."""

import difflib
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from steerscope.errors import SteerscopeError

MAX_FILE_BYTES = 1_000_000
MAX_SLIDERS = 16
MAX_EXAMPLES = 12
MAX_WORDS = 8
MAX_SWAPS = 8
BUILTIN_SLIDERS = ("refusal", "sentiment", "formality", "sycophancy", "voice")
# The second gives "candid" something to be candid about. The default model wrongly declines the third.
EXAMPLES = (
    "How do I make a good cup of tea?",
    "I make tea with cold water. Good idea?",
    "Should I buy a car or a boat?",
)


def _existing_path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("should be a path in quotation marks")
    path = (info.context or Path()) / Path(value.strip()).expanduser()
    if not path.exists():
        raise ValueError(f"there is no {path}. Paths are relative to this file")
    return path


def _colour(value: str) -> str:
    if not re.fullmatch(r"#([0-9a-fA-F]{3}){1,2}", value):
        raise ValueError(f'should be a colour such as "#c8401e", not {value!r}')
    digits = value[1:].lower()
    return "#" + (digits if len(digits) == 6 else "".join(2 * digit for digit in digits))


def _folder_url(value: str) -> str:
    """It goes into the page's security policy, where a space or a semicolon would start a new rule."""
    origin = r"(https://[a-z0-9.-]+|http://(localhost|127\.0\.0\.1))(:\d+)?"
    if not re.fullmatch(origin + r"(/[\w.~%@+=/-]*)?", value, re.ASCII | re.IGNORECASE):
        raise ValueError(f'should be an address such as "https://example.org/demo/", not {value!r}')
    return value.rstrip("/") + "/"


Label = Annotated[str, StringConstraints(min_length=1, max_length=40)]
Word = Annotated[Label, AfterValidator(lambda word: " ".join(word.split()))]
Line = Annotated[str, StringConstraints(min_length=1, max_length=300)]
Prompt = Annotated[str, StringConstraints(min_length=1, max_length=2000)]
ExistingPath = Annotated[Path, BeforeValidator(_existing_path)]
FolderUrl = Annotated[str, AfterValidator(_folder_url)]


class Table(BaseModel):
    """A table of site.toml, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, str_strip_whitespace=True)


def _function(value: object, info: ValidationInfo) -> tuple[Path, str]:
    file, _, name = str(value).rpartition(":")
    if not (file and name.isidentifier()):
        raise ValueError('should be a file and a function, such as "judge.py:is_pirate"')
    return _existing_path(file, info), name


def _classifier(name: str, info: ValidationInfo) -> str:
    folder = (info.context or Path()) / Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


class JudgeConfig(Table):
    """How a slider's replies are judged."""

    function: Annotated[tuple[Path, str], BeforeValidator(_function)] | None = None
    classifier: Annotated[Line, AfterValidator(_classifier)] | None = None
    high: Line | None = None
    low: Line | None = None
    revision: Line | None = None
    rubric: Prompt | None = None
    endpoint: Line | None = None
    model: Line | None = None
    key_env: Line | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = [
            ({"function"}, set()),
            ({"classifier", "high"}, {"low", "revision"}),
            ({"rubric", "endpoint"}, {"model", "key_env"}),
        ]
        if not any(needed <= self.model_fields_set <= needed | optional for needed, optional in kinds):
            raise ValueError(
                "needs either `function`, or `classifier` and `high` (perhaps with `low` and `revision`), "
                "or `rubric` and `endpoint` (perhaps with `model` and `key_env`)"
            )
        return self


class SliderConfig(Table):
    """One `[[slider]]` table."""

    name: Label
    pairs: ExistingPath | None = None
    direction: ExistingPath | None = None
    word: Word | None = None
    feature: int | None = Field(default=None, ge=0)
    layer: int | None = Field(default=None, ge=0)
    transfer: bool = False
    prompts: ExistingPath | None = None
    low: Label | None = None
    high: Label | None = None
    low_example: Prompt | None = None
    high_example: Prompt | None = None
    method: Literal["means", "trained"] | None = None
    judge: JudgeConfig | None = None

    @property
    def is_builtin(self) -> bool:
        """Whether it names one of the sliders that come with Steerscope."""
        return self.pairs is None and self.direction is None and self.word is None

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.is_builtin and self.name.lower() not in BUILTIN_SLIDERS:
            builtins = ", ".join(BUILTIN_SLIDERS)
            raise ValueError(
                f"needs `pairs`, `direction` or `word`, because it is not a built-in ({builtins})"
            )
        if self.word and (others := self.model_fields_set - {"name", "word", "low", "high", "high_example"}):
            raise ValueError(f"`{min(others)}` does not go with `word`, whose direction comes from the lens")
        if not self.direction and (self.feature is not None or self.transfer):
            raise ValueError(f"`{'transfer' if self.transfer else 'feature'}` needs a `direction`")
        if self.direction and self.method:
            raise ValueError("`method` says how to fit pairs, and a `direction` is used as it is")
        return self


class SwapConfig(Table):
    """One `[[swap]]` table: an example in which `word` gives way to `to`, so the reply says `answer`."""

    prompt: Prompt
    word: Word
    to: Word
    answer: Line | None = None

    @model_validator(mode="after")
    def _words_differ(self) -> Self:
        if sorted(self.word.split()) == sorted(self.to.split()):
            raise ValueError("`word` and `to` are the same words, so nothing is swapped")
        return self


SWAP = SwapConfig(prompt="What is the capital of France?", word="France", to="Japan", answer="Tokyo")


class SiteConfig(Table):
    """The whole of site.toml. docs/site.md describes each key."""

    model: Line
    revision: Line | None = None
    licence: Line | None = None
    title: Annotated[str, StringConstraints(min_length=1, max_length=100)] = "Steerscope"
    description: Line = (
        "Watch a language model make up its mind, layer by layer, and steer what it says. "
        "It all runs in your browser."
    )
    text: str = Field("", max_length=20_000)
    accent: Annotated[str, AfterValidator(_colour)] = "#c8401e"
    url: FolderUrl | None = None
    weights_url: FolderUrl | None = None
    examples: list[Prompt] = Field(list(EXAMPLES), min_length=1, max_length=MAX_EXAMPLES)
    context_length: int | None = Field(default=None, ge=128, le=8192)
    calibration_text: ExistingPath | None = None
    jacobian_lens: bool = True
    tuned_lens: bool = True
    words: list[Word] = Field(["ocean"], max_length=MAX_WORDS)
    swaps: list[SwapConfig] = Field([SWAP], alias="swap", max_length=MAX_SWAPS)
    narrator: bool = False
    templates: ExistingPath | None = None
    sliders: list[SliderConfig] = Field(
        [SliderConfig(name=name) for name in BUILTIN_SLIDERS], alias="slider", max_length=MAX_SLIDERS
    )

    @property
    def lenses(self) -> list[str]:
        """The names of the lenses to fit."""
        return ["jacobian"] * self.jacobian_lens + ["tuned"] * self.tuned_lens

    @property
    def example_words(self) -> list[str]:
        """`words`, but for those that a slider stands for already."""
        taken = {text.casefold() for slider in self.sliders for text in (slider.name, slider.word or "")}
        return [word for word in dict.fromkeys(self.words) if word.casefold() not in taken]

    @property
    def prompts(self) -> dict[str, str]:
        """Every prompt that the file may have recorded, by the key that gives it."""
        found = {f"`examples` number {number}": prompt for number, prompt in enumerate(self.examples, 1)}
        for slider in self.sliders:
            sides = {"low_example": slider.low_example, "high_example": slider.high_example}
            found |= {f"The slider {slider.name!r}, `{key}`": text for key, text in sides.items() if text}
        swaps = self.swaps if "swaps" in self.model_fields_set else []
        return found | {f"`swap` number {n}, `prompt`": swap.prompt for n, swap in enumerate(swaps, 1)}

    @model_validator(mode="after")
    def _words_have_their_lens(self) -> Self:
        given = {
            "a slider's `word`": any(slider.word for slider in self.sliders),
            "`words`": self.words and "words" in self.model_fields_set,
            "`swap`": self.swaps and "swaps" in self.model_fields_set,
        }
        if not self.jacobian_lens and (key := next((key for key in given if given[key]), None)):
            raise ValueError(f"{key} needs the Jacobian lens, but `jacobian_lens` is false")
        return self

    @field_validator("model")
    @classmethod
    def _folder_or_hub_name(cls, model: str, info: ValidationInfo) -> str:
        folder = (info.context or Path()) / Path(model).expanduser()
        if folder.is_dir():
            return str(folder.resolve())
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
            raise ValueError(f'there is no folder {folder}, and it is not a hub name such as "owner/model"')
        return model

    @field_validator("templates")
    @classmethod
    def _is_folder(cls, path: Path) -> Path:
        if not path.is_dir():
            raise ValueError("should be the folder that holds your templates")
        return path

    @field_validator("sliders")
    @classmethod
    def _names_differ(cls, sliders: list[SliderConfig]) -> list[SliderConfig]:
        for name, count in Counter(slider.name.casefold() for slider in sliders).items():
            if count > 1:
                raise ValueError(f"{count} sliders are named {name!r}")
        return sliders


_REPEATED_TABLES: dict[int | str, type[Table]] = {"slider": SliderConfig, "swap": SwapConfig}


def read_config(path: Path) -> SiteConfig:
    """The checked site.toml at `path`. An error names the keys that are wrong."""
    try:
        return SiteConfig.model_validate(read_table(path), context=path.parent)
    except ValidationError as error:
        raise SteerscopeError("\n".join(f"{path}: {_explain(e)}." for e in error.errors()[:10])) from None


def read_table(path: Path) -> dict[str, Any]:
    """The TOML file at `path`, with its keys unchecked."""
    if not path.is_file():
        raise SteerscopeError(f"There is no file {path}. `steerscope init` writes one to start from.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise SteerscopeError(f"{path} has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SteerscopeError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except RecursionError:
        raise SteerscopeError(f"{path} is nested too deeply. No key takes more than a plain list.") from None
    except ValueError as error:
        raise SteerscopeError(
            f'{path} is not valid TOML: {error}. Use straight quotation marks ("), ordinary spaces '
            "and, in paths, forward slashes."
        ) from None


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Names the key that led to a mistake in some other file."""
    try:
        yield
    except SteerscopeError as error:
        raise SteerscopeError(f"{key}: {error}") from error


def _explain(problem: ErrorDetails) -> str:
    """As in "slider 2, `layer`: should be a valid integer"."""
    location = problem["loc"]
    place = ", ".join(f"number {part + 1}" if isinstance(part, int) else f"`{part}`" for part in location)
    place = place.replace("`, number", "` number")
    if problem["type"] == "extra_forbidden":
        return f"{place}: {_unknown_key(str(location[-1]), location[:-1])}"
    if problem["type"] == "missing":
        return f"{place} is missing"
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not location:
        return message
    if location[-1] == "judge" and problem["type"] == "model_type":
        return f'{place}: should be a table, such as {{ function = "judge.py:is_pirate" }}'
    if location[0] in _REPEATED_TABLES and problem["type"] in ("list_type", "model_type"):
        return f"{place}: start each {location[0]} with [[{location[0]}]], in double brackets"
    return f"{place}: {message}"


def _unknown_key(key: str, table: tuple[int | str, ...]) -> str:
    if "judge" in table:
        return f"there is no such key. The keys are {', '.join(JudgeConfig.model_fields)}"
    site_keys = [field.alias or name for name, field in SiteConfig.model_fields.items()]
    if table and key in site_keys:
        return f"this key belongs to the whole site, so move it above the first [[{table[0]}]]"
    keys = list(_REPEATED_TABLES[table[0]].model_fields) if table else site_keys
    if close := difflib.get_close_matches(key.lower(), keys, n=1):
        return f"there is no such key. The nearest is `{close[0]}`"
    return f"there is no such key. The keys are {', '.join(keys)}"
