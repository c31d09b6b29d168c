"""What is measured: the engines, their cases and the prompts."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

NEXT_CHAPTER = "Chapter 2: The Stranger\n\nThe storm began at midnight, when"
_openings = itertools.cycle("ABCDEFGHIJKLMNOPQRSTUVWXYZ")


@dataclass(frozen=True)
class Engine:
    """One loaded model. `module` is its file in web/engines/."""

    module: str
    precision: str | None = None
    rows: int | None = None

    @property
    def name(self) -> str:
        return f"{self.module}/{self.precision}/{self.rows}-row" if self.rows else self.module


@dataclass(frozen=True)
class Case:
    section: str
    engine: Engine
    prompt: str = "short"
    lens: bool | str = True
    """As `generate` takes it: True is the raw lens."""

    @property
    def name(self) -> str:
        if self.section in ("load", "endurance"):
            return f"{self.section}/{self.engine.name}"
        lens = {True: "/lens", False: "/no-lens"}.get(self.lens, f"/{self.lens}") if self.engine.rows else ""
        return f"{self.section}/{self.prompt}/{self.engine.name}{lens}"


def all_cases(precisions: list[str], with_peers: bool, with_jacobian: bool) -> list[Case]:
    """`precisions` starts with the one that a visitor would get."""
    ours = [Engine("steerscope", precision, rows) for precision in precisions for rows in (1, 2)]
    one_row, two_rows = ours[:2]
    peers = [Engine("transformers"), Engine("wllama")] if with_peers else []
    jacobian = [Case("speed", engine, lens="jacobian") for engine in (one_row, two_rows)]
    jacobian.append(Case("word", two_rows, lens="jacobian"))
    return [
        *(Case("speed", engine) for engine in [*peers, *ours]),
        *(jacobian if with_jacobian else []),
        *(Case("speed", engine, lens=False) for engine in (one_row, two_rows)),
        *(Case("speed", engine, "long") for engine in [*peers, one_row, two_rows]),
        *(Case("resteer", two_rows, prompt) for prompt in ("short", "long")),
        # Two rows, as the page loads it.
        *(Case("load", engine) for engine in [*peers, two_rows]),
        Case("endurance", two_rows),
    ]


def beside_baseline(cases: list[Case]) -> list[Case]:
    """Each of Steerscope's cases is followed by the same case on the other build, which may lack a lens."""
    paired = []
    for case in cases:
        paired.append(case)
        if case.engine.module == "steerscope" and isinstance(case.lens, bool):
            paired.append(replace(case, engine=replace(case.engine, module="baseline")))
    return paired


def request(case: Case, tokens: int, long_days: int) -> dict[str, Any]:
    """Raw text that differs from the last in its first token, so that no engine can reuse a prompt."""
    days = range(1, (long_days if case.prompt == "long" else 1) + 1)
    diary = "".join(
        f"On day {day} the keeper climbed the stairs, lit the lamp and noted the wind. " for day in days
    )
    text = f"{next(_openings)}. A long story in ten chapters.\n\n{diary}\n\n{NEXT_CHAPTER}"
    return {"text": text, "maxTokens": tokens, "lens": case.lens}
