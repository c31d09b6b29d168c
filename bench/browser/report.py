"""The samples of a run, as JSON and as Markdown. Both are rewritten after every sample, so none is lost."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any

from bench.browser.cases import Case

TITLES = {
    "speed": "Generating",
    "resteer": "Moving a slider",
    "word": "From a new word to its first steered token",
    "load": "Loading",
    "endurance": "GPU memory over many generations",
}
COLUMNS = {
    "promptTokens": "Prompt tokens",
    "tokens": "Reply tokens",
    "firstTokenMs": "First token (ms)",
    "tokensPerSecond": "Tokens a second, each row",
    "firstWordMs": "First word (ms)",
    "laterWordMs": "Later words (ms)",
    "cold.downloadMb": "Cold download (MB)",
    "warm.downloadMb": "Warm download (MB)",
    "cold.loadMs": "Cold load (ms)",
    "cold.answerMs": "Cold, to first token (ms)",
    "warm.loadMs": "Warm load (ms)",
    "warm.answerMs": "Warm, to first token (ms)",
    "cold.pageMb": "Cold peak, page (MB)",
    "warm.pageMb": "Warm peak, page (MB)",
    "warm.browserMb": "Warm peak, browser (MB)",
    "early.buffersMb": "Buffers after a tenth (MB)",
    "end.buffersMb": "Buffers at the end (MB)",
    "early.cardMb": "Card after a tenth (MB)",
    "end.cardMb": "Card at the end (MB)",
}
PEERS = {"transformers": "× transformers.js", "wllama": "× wllama"}
OF_RAW = "× raw lens"


@dataclass
class Outcome:
    samples: dict[str, list[float]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


class Results:
    def __init__(self, out: Path, conditions: dict[str, Any]) -> None:
        self.out, self.conditions = out, conditions
        self.outcomes: dict[Case, Outcome] = defaultdict(Outcome)
        out.mkdir(parents=True, exist_ok=True)

    def add(self, case: Case, values: dict[str, float | None]) -> None:
        for name, value in values.items():
            if value is not None:
                self.outcomes[case].samples.setdefault(name, []).append(value)
        self.save()

    def describe(self, case: Case, details: dict[str, Any]) -> None:
        self.outcomes[case].details |= details
        self.save()

    def fail(self, case: Case, reason: str) -> None:
        if reason not in self.outcomes[case].errors:
            self.outcomes[case].errors.append(reason)
        self.save()

    def save(self) -> None:
        cases = {case.name: asdict(outcome) for case, outcome in self.outcomes.items()}
        (self.out / "results.json").write_text(json.dumps({**self.conditions, "cases": cases}, indent=1))
        (self.out / "results.md").write_text(self.markdown(), encoding="utf-8")

    def markdown(self) -> str:
        lines = [f"- {name}: {value}" for name, value in self.conditions.items()]
        lines += ["", "Each figure is a median, with the least and the most in brackets."]
        for section, title in TITLES.items():
            if cases := [case for case in self.outcomes if case.section == section]:
                lines += ["", f"## {title}", "", *self._table(cases)]
        if remarks := [remark for case in self.outcomes for remark in self._remarks(case)]:
            lines += ["", "## Failures and fallbacks", "", *remarks]
        return "\n".join(lines) + "\n"

    def _table(self, cases: list[Case]) -> list[str]:
        rows = [self._cells(case) for case in cases]
        possible = ["Case", *COLUMNS.values(), OF_RAW, *PEERS.values()]
        titles = [title for title in possible if any(title in row for row in rows)]
        table = [titles, ["---"] * len(titles), *([row.get(title, "") for title in titles] for row in rows)]
        return [f"| {' | '.join(cells)} |" for cells in table]

    def _cells(self, case: Case) -> dict[str, str]:
        samples = self.outcomes[case].samples
        cells = {title: _spread(samples[name]) for name, title in COLUMNS.items() if name in samples}
        for rival, outcome in self.outcomes.items():
            ours, theirs = samples.get("tokensPerSecond"), outcome.samples.get("tokensPerSecond")
            comparable = case.engine.rows and rival.engine.module in PEERS and rival.prompt == case.prompt
            if comparable and ours and theirs:
                cells[PEERS[rival.engine.module]] = f"{median(ours) / median(theirs):.2f}"
            if isinstance(case.lens, str) and rival == replace(case, lens=True) and ours and theirs:
                cells[OF_RAW] = f"{median(ours) / median(theirs):.3f}"
        return {"Case": case.name.removeprefix(f"{case.section}/"), **cells}

    def _remarks(self, case: Case) -> list[str]:
        outcome = self.outcomes[case]
        remarks = [error.splitlines()[0] for error in outcome.errors] + outcome.details.get("notices", [])
        if outcome.details.get("backend") == "cpu":
            remarks.append("it ran on the CPU")
        elif outcome.details.get("replay") is False:
            remarks.append("it ran without replay")
        return [f"- {case.name}: {remark}" for remark in dict.fromkeys(remarks)]


def _spread(values: list[float]) -> str:
    middle, least, most = (_figure(pick(values)) for pick in (median, min, max))
    return middle if least == most else f"{middle} ({least}–{most})"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 or value == int(value) else f"{value:.1f}"
