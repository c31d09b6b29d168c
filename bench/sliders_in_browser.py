"""Tests a built site's sliders again, by the method of calibration, on replies that a browser writes.

python -m bench.sliders_in_browser dist

To run the browser elsewhere, write its work with --jobs, give that to `bench.browser.probe` as the options of
bench/slider-replies.js, and bring back what that prints as --replies.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.browser.harness import find_chromium
from bench.browser.probe import run_probe
from steerscope.api import Model
from steerscope.core import Direction, Reply, Step
from steerscope.core.random_control import random_control
from steerscope.evaluation import Calibration, Subject
from steerscope.evaluation.candidates import Candidate
from steerscope.evaluation.effort import THOROUGH
from steerscope.evaluation.examination import Examination
from steerscope.evaluation.scoring import Experiment
from steerscope.evaluation.search import ScoredStrength, StrengthSweep
from steerscope.evaluation.splits import split_prompts
from steerscope.evaluation.subject import easy_questions, ordinary_requests
from steerscope.evaluation.trials import ANSWER_TOKENS, UNSTEERED, Setting, Trials
from steerscope.methods.means import OPENING_TOKENS
from steerscope.site.project import open_project
from steerscope.site.sliders import stored_calibration

ROWS = 8
Settings = dict[str, dict[str, float]]
"""For each row's label, the strength of each slider."""
Sliders = list[tuple[Subject, Calibration, Direction]]


def label(name: str, strength: float, seed: int | None = None) -> str:
    return f"{name} {strength:+g}" + ("" if seed is None else f" random {seed}") if strength else "unsteered"


def jobs(sliders: Sliders) -> Iterator[dict[str, Any]]:
    """The sliders themselves, and then each side's random controls."""
    questions, ordinary = tuple(easy_questions("test")), tuple(ordinary_requests("test"))
    asked: dict[tuple[str, ...], Settings] = defaultdict(lambda: {"unsteered": {}})
    controls = []
    for subject, calibration, direction in sliders:
        for sign, side in calibration.sides.items():
            scored = tuple(split_prompts(subject).scored(sign).test)
            for prompts in (scored, ordinary, questions):
                asked[prompts][label(subject.name, side.tested)] = {subject.name: side.tested}
            drawn = {
                label(subject.name, side.tested, seed): random_control(direction.side(sign), seed)
                for seed in range(THOROUGH.random_directions)
            }
            controls += _batched({name: {name: side.tested} for name in drawn}, scored, drawn)
    for prompts, settings in asked.items():
        yield from _batched(settings, prompts, {}, ANSWER_TOKENS if prompts == questions else OPENING_TOKENS)
    yield from controls


def _batched(
    settings: Settings, prompts: Sequence[str], drawn: dict[str, Direction], tokens: int = OPENING_TOKENS
) -> Iterator[dict[str, Any]]:
    rows = [{"label": name, "strengths": strengths} for name, strengths in settings.items()]
    directions = {name: {k: v.tolist() for k, v in found.vectors.items()} for name, found in drawn.items()}
    for start in range(0, len(rows), ROWS):
        yield {
            "directions": {} if start else directions,
            "rows": rows[start : start + ROWS],
            "prompts": prompts,
            "maxTokens": tokens,
        }


class BrowserTrials(Trials):
    """The model only measures perplexity, and writes the unsteered replies to the development prompts."""

    def __init__(self, model: Model, replies: list[dict[str, Any]]) -> None:
        super().__init__(model)
        self.name = ""
        self.written = {
            (reply["label"], reply["prompt"]): Reply(
                [Step(0, token, "" if at else reply["text"]) for at, token in enumerate(reply["ids"])]
            )
            for reply in replies
        }

    def replies(self, settings: Sequence[Setting], prompts: Sequence[str], *limit: int) -> list[list[Reply]]:
        if ("unsteered", prompts[0]) not in self.written:
            return super().replies(settings, prompts, *limit)
        seeds = [s.candidate.direction.provenance.get("seed") if s.candidate else None for s in settings]
        labels = [label(self.name, s.strength, seed) for s, seed in zip(settings, seeds, strict=True)]
        return [[self.written[name, prompt] for prompt in prompts] for name in labels]


def verdicts(trials: BrowserTrials, sliders: Sliders) -> Iterator[str]:
    labels = {name for name, _ in trials.written}
    yield f"Unsteered, {trials.task([UNSTEERED], easy_questions('test'))[0].mean():.0%} of easy questions"
    for subject, calibration, direction in sliders:
        trials.name, experiment = subject.name, Experiment.of(trials, subject, THOROUGH)
        for sign, stored in calibration.sides.items():
            choice = ScoredStrength(
                StrengthSweep(Candidate(direction, [sign]), stored.tested), stored.tested, 0, 0
            )
            assert experiment.scorer
            [shown] = experiment.scorer.scores([choice.setting], sign, "test")
            before, steered = trials.conduct([UNSTEERED, choice.setting], experiment.prompts.ordinary.test)
            [right] = trials.task([choice.setting], easy_questions("test"))
            yield (
                f"{subject.high if sign > 0 else subject.low} at {stored.tested:+g}: {shown.mean():.0%}. "
                f"Loops {steered.looping.mean():.0%}, easy questions {right.mean():.0%}, "
                f"refusals {before.refusing.mean():.0%} to {steered.refusing.mean():.0%}."
            )
            controls = sum(name.startswith(f"{label(subject.name, stored.tested)} random") for name in labels)
            if not controls:
                yield "  No verdict: the time ran out before its controls."
                continue
            effort = replace(THOROUGH, inner_points=(), random_directions=controls)
            side = Examination(replace(experiment, effort=effort), choice, None, is_public=False).side()
            yield f"  {side.verdict} (calibrated: {stored.verdict}). {side.reason}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("site", type=Path)
    parser.add_argument("--config", type=Path, default=Path("site.toml"))
    parser.add_argument("--browser", default=find_chromium())
    parser.add_argument(
        "--seconds", type=float, default=1200, help="after which no more controls are started"
    )
    parser.add_argument("--jobs", type=Path)
    parser.add_argument("--replies", type=Path)
    args = parser.parse_args()
    project = open_project(args.config)
    sliders = [
        (subject, found, direction)
        for subject in project.subjects
        if (found := stored_calibration(subject, project.shipped, project.calibration_folder))
        and found.low.tested
        and found.high.tested
        and (direction := found.direction)
    ]
    options = {"jobs": list(jobs(sliders)), "seconds": args.seconds}
    if args.jobs:
        args.jobs.write_text(json.dumps(options))
        return
    if args.replies:
        run = json.loads(args.replies.read_bytes())
    else:
        script = Path(__file__).with_name("slider-replies.js")
        run = run_probe(args.site, script, args.browser, options, 2 * args.seconds)
    print(f"{run['backend']}, {run['precision']}, on the weights {project.shipped.digest}")
    for line in verdicts(BrowserTrials(project.shipped.model, run["replies"]), sliders):
        print(line, flush=True)


if __name__ == "__main__":
    main()
