"""Runs the cases in turns, so that drift falls on all alike. A failure costs only its own case."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bench.browser.cases import Case, Engine, request
from bench.browser.harness import Browser, BrowserError, Tab, log
from bench.browser.memory import card_memory_mb, peak_memory
from bench.browser.report import Results

MEASURE = "/bench/measure.js"
GPU_BUFFERS = "/bench/gpu-buffers.js"
# An engine gets a second chance, because another's crash can take the GPU process with it.
FAILURES_ALLOWED = 2


@dataclass(frozen=True)
class Settings:
    backend: str
    rounds: int
    load_rounds: int
    tokens: int
    long_days: int
    generations: int
    timeout: float
    deadline: float
    context_length: int
    peer_dtype: str | None


class Runner:
    def __init__(self, browser: Browser, settings: Settings, results: Results) -> None:
        self.browser, self.settings, self.results = browser, settings, results
        self.loaded: dict[Engine, Tab] = {}
        self.failures: Counter[Engine] = Counter()

    def run(self, cases: list[Case]) -> None:
        sections = defaultdict(list)
        for case in cases:
            sections[case.section].append(case)
        self.in_turns(sections["speed"], range(self.settings.rounds + 1), self.speed)
        self.in_turns(sections["resteer"], range(1), self.resteer)
        self.in_turns(sections["word"], range(1), self.word)
        for engine in list(self.loaded):
            self.unload(engine)
        self.in_turns(sections["endurance"], range(1), self.endurance)
        self.in_turns(sections["load"], range(self.settings.load_rounds), self.load)

    def in_turns(self, cases: list[Case], rounds: range, measure: Callable[[Case, int], None]) -> None:
        for turn in rounds:
            for case in reversed(cases) if turn % 2 else cases:
                if time.monotonic() > self.settings.deadline:
                    self.results.fail(case, "the run's time was used up")
                elif self.failures[case.engine] >= FAILURES_ALLOWED:
                    self.results.fail(case, "its engine kept failing")
                else:
                    self.attempt(case, turn, measure)

    def attempt(self, case: Case, turn: int, measure: Callable[[Case, int], None]) -> None:
        start = time.monotonic()
        try:
            measure(case, turn)
            log(f"{case.name}, round {turn}: {time.monotonic() - start:.1f} s")
        except BrowserError as error:
            log(f"FAILED {case.name}: {error}")
            self.results.fail(case, str(error))
            self.failures[case.engine] += 1
            self.unload(case.engine)

    def speed(self, case: Case, turn: int) -> None:
        """Round 0 compiles shaders and is not counted."""
        tokens = self.settings.tokens if turn else min(8, self.settings.tokens)
        reply = self.call(self.tab(case.engine), "generate", self.request(case, tokens))
        if turn:
            names = ("tokensPerSecond", "firstTokenMs", "promptTokens", "tokens")
            self.results.add(case, {name: reply[name] for name in names})
        self.results.describe(case, {**reply["details"], "reply": reply["text"]})

    def resteer(self, case: Case, turn: int) -> None:
        prompt = self.request(case, self.settings.tokens)
        for milliseconds in self.call(self.tab(case.engine), "resteer", prompt, 4 * self.settings.rounds):
            self.results.add(case, {"firstTokenMs": milliseconds})

    def word(self, case: Case, turn: int) -> None:
        prompt = self.request(case, self.settings.tokens)
        first, *others = self.call(self.tab(case.engine), "addWords", prompt)
        self.results.add(case, {"firstWordMs": first})
        for milliseconds in others:
            self.results.add(case, {"laterWordMs": milliseconds})

    def load(self, case: Case, turn: int) -> None:
        """A new origin has stored nothing. Its second visit, in a new frame, finds everything stored."""
        sent_sizes = self.browser.server.sent_sizes
        for visit in ("cold", "warm"):
            sent_sizes.clear()
            with (
                self.frame(f"load-{case.engine.module}-{turn}") as tab,
                peak_memory(self.browser.pid) as peaks,
            ):
                times = self.call(
                    tab, "loadAndAnswer", *self.load_arguments(case.engine), self.request(case, 1)
                )
            self.results.describe(case, times.pop("details"))
            figures = times | peaks | {"downloadMb": sum(sent_sizes) / 1e6}
            self.results.add(case, {f"{visit}.{name}": value for name, value in figures.items()})

    def endurance(self, case: Case, turn: int) -> None:
        """Half the replies are stopped early. The first tenth lets pools and caches fill."""
        stops = [{"stopAfter": 2}, {}]
        prompts = [self.request(case, 8) | stops[index % 2] for index in range(self.settings.generations)]
        tenth = max(2, len(prompts) // 10)
        with self.frame(case.engine.module) as tab:
            tab.call(GPU_BUFFERS, "watchWorkers", timeout=self.settings.timeout)
            self.results.describe(case, self.call(tab, "load", *self.load_arguments(case.engine))["details"])
            self.results.describe(case, {"generations": [tenth, len(prompts)]})
            for start in range(0, len(prompts), tenth):
                self.call(tab, "generateAll", prompts[start : start + tenth])
                if start == 0:
                    self.note_gpu_memory(case, tab, "early")
            self.note_gpu_memory(case, tab, "end")

    def note_gpu_memory(self, case: Case, tab: Tab, moment: str) -> None:
        buffers = tab.call(GPU_BUFFERS, "liveBytes", timeout=self.settings.timeout) / 1e6
        self.results.add(case, {f"{moment}.buffersMb": buffers, f"{moment}.cardMb": card_memory_mb()})

    def tab(self, engine: Engine) -> Tab:
        if engine not in self.loaded:
            self.loaded[engine] = self.browser.open(engine.module)
            loading = self.call(self.loaded[engine], "load", *self.load_arguments(engine))
            log(f"loaded {engine.name}: {loading}")
        return self.loaded[engine]

    def unload(self, engine: Engine) -> None:
        if tab := self.loaded.pop(engine, None):
            self.browser.close(tab)

    @contextmanager
    def frame(self, origin: str) -> Iterator[Tab]:
        tab = self.browser.open(origin)
        try:
            yield tab
        finally:
            self.browser.close(tab)

    def call(self, tab: Tab, function: str, *args: object) -> Any:
        return tab.call(MEASURE, function, *args, timeout=self.settings.timeout)

    def request(self, case: Case, tokens: int) -> dict[str, Any]:
        return request(case, tokens, self.settings.long_days)

    def load_arguments(self, engine: Engine) -> tuple[str, dict[str, Any]]:
        return engine.module, {
            "backend": self.settings.backend,
            "precision": engine.precision,
            "rows": engine.rows,
            "dtype": self.settings.peer_dtype,
            "contextLength": self.settings.context_length,
        }
