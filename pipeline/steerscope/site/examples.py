"""Which runs a site records, and their files and entries in the manifest."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from steerscope.core import Direction, Intervention, Reader
from steerscope.site.cache import digest
from steerscope.site.controls import Control
from steerscope.site.highlight import best_position
from steerscope.site.manifest import (
    Example,
    Lens,
    Manifest,
    RecordedRun,
    RecordedSwap,
    Recording,
    Showcase,
    Words,
)
from steerscope.site.recordings import Recorded, Recorder, Request

FOLDER = "recordings"


@dataclass(frozen=True)
class Examples:
    """The `suggested` prompts and those of the `showcases`, unsteered and under each of the `controls`."""

    suggested: list[str]
    showcases: list[Showcase]
    controls: list[Control]
    unsteered: dict[str, Recorded]
    """By prompt."""
    steered: list[Recorded]
    """For each control."""


def reading_layers(controls: list[Control], default_layer: int, words: Words | None) -> list[int]:
    """Where sliders are read. The usual layers are always there, so most new sliders change nothing."""
    used = (control.direction.layers[-1] for control in controls if control.direction)
    return sorted({default_layer, *used, *(words.layers[-1:] if words else ())})


def record_examples(
    suggested: list[str], showcases: list[Showcase], controls: list[Control], recorder: Recorder
) -> Examples:
    """Each control is a stage of its own, so that a new one leaves the others' recordings as they are."""

    def plainly(title: str, prompts: list[str]) -> dict[str, Recorded]:
        requests = [Request(prompt, part=part) for prompt in prompts for part in ("prompt", "reply")]
        return dict.fromkeys(prompts, recorder.record(title, requests, lambda _: Intervention(), None))

    suggested = list(dict.fromkeys(suggested))
    unsteered = plainly("the examples", suggested)
    if further := list(dict.fromkeys(s.prompt for s in showcases if s.prompt not in unsteered)):
        unsteered |= plainly("the chosen prompts", further)
    steered = [
        recorder.record(control.title, _requests(control, suggested, showcases), control.steer, control.key)
        for control in controls
    ]
    return Examples(suggested, showcases, controls, unsteered, steered)


def _requests(control: Control, suggested: list[str], showcases: list[Showcase]) -> list[Request]:
    """On each side: the end of the usable range, so that a first move shows the side. The first example
    also gets the end of the track, and the strength halfway between them."""
    own = (control.kind, control.name, control.other)
    shown = [(s.prompt, s.strength) for s in showcases if (s.kind, s.name, s.other) == own]
    if control.kind == "swap":
        prompts = [prompt for prompt in control.claims[0].prompts if (prompt, 1.0) in shown]
        return [Request(prompt, 1.0, part=part) for prompt in prompts for part in ("prompt", "reply")]
    runs = set(shown)
    for end, limit in control.tracks:
        prompts = [*suggested, *(prompt for prompt, strength in shown if strength == end)]
        runs |= {(prompt, end) for prompt in prompts}
        runs |= {(suggested[0], limit), (suggested[0], float(f"{(end + limit) / 2:.2g}"))}
    # A site without showcases opens on a first stop of the first example.
    in_full = {*shown, *((suggested[0], end) for end, _ in control.tracks if not shown)}
    return [Request(*run, every_lens=run in in_full) for run in sorted(runs)]


def write_examples(examples: Examples, lenses: dict[str, Lens], site: Path) -> list[Example]:
    """Completes the recordings with readings and highlights, and writes them into `site`."""
    readers = {c.name: _reader(c.direction) for c in examples.controls if c.direction}
    (site / FOLDER).mkdir()

    def write(recorded: Recorded, request: Request, beside: dict[str, Recording]) -> RecordedRun:
        readings = {
            name: _shortened(reader(recorded.residuals(request, reader.site.layer)))
            for name, reader in readers.items()
        }
        paths = {}
        for lens, recording in recorded.recordings(request).items():
            highlight = best_position(recording, lenses[lens], beside.get(lens))
            content = recording.model_copy(update={"readings": readings, "highlight": highlight})
            data = content.model_dump_json().encode()
            paths[lens] = f"{FOLDER}/{digest(data)[:12]}.json"
            (site / paths[lens]).write_bytes(data)
        return RecordedRun(strength=request.strength, paths=paths)

    def example(prompt: str, unsteered: Recorded) -> Example:
        plain, steered, swaps = unsteered.recordings(Request(prompt)), {}, []
        for control, recorded in zip(examples.controls, examples.steered, strict=True):
            requests = [request for request in recorded.stage.value if request.prompt == prompt]
            runs = [write(recorded, r, plain if r.part == "reply" else {}) for r in requests]
            if runs and control.other:
                edited, reply = runs
                swaps.append(
                    RecordedSwap(word=control.name, other=control.other, prompt_run=edited, reply=reply)
                )
            elif runs:
                steered[control.name] = runs
        return Example(
            prompt=prompt,
            suggested=prompt in examples.suggested,
            prompt_run=write(unsteered, Request(prompt, part="prompt"), {}),
            unsteered=write(unsteered, Request(prompt), {}),
            steered=steered,
            swaps=swaps,
        )

    return [example(prompt, recorded) for prompt, recorded in examples.unsteered.items()]


def other_lenses_recordings(manifest: Manifest) -> set[str]:
    """The paths of the recordings that the default lens does not need. They are a third of the bytes."""
    runs = []
    for example in manifest.page.examples:
        runs += [example.prompt_run, example.unsteered, *chain(*example.steered.values())]
        runs += [run for swap in example.swaps for run in (swap.prompt_run, swap.reply)]
    needed = {run.paths[manifest.default_lens] for run in runs}
    return {path for run in runs for path in run.paths.values()} - needed


def choose_opening(examples: Examples, word_sliders: set[str]) -> Showcase | None:
    """A word if there is one, since its ladder shows that word rising through the layers."""
    fitting = [s for s in examples.showcases if s.prompt == examples.suggested[0] and s.kind != "swap"]
    return max(
        fitting, key=lambda s: (s.name in word_sliders, s.kind == "word", s.strength > 0), default=None
    )


def _reader(direction: Direction) -> Reader:
    """At its last layer. Where each side has a vector, along the line from the low end to the high end."""
    last = direction.at(direction.layers[-1])
    return (last.side(1) + last.side(-1)).reader


def _shortened(values: np.ndarray) -> list[float]:
    return [float(f"{value:.3g}") for value in values]
