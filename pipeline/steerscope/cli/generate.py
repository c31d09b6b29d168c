"""`steerscope generate`"""

import json
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steerscope.cli.direction import Device, ModelName
from steerscope.cli.words import JacobianFile, Push, Remove, Swap, WordEdits, read_jacobian, split_strength

if TYPE_CHECKING:
    from steerscope.api import Model
    from steerscope.core import Direction, Intervention, Positions, Row

Raw = Annotated[bool, typer.Option("--raw", help="Continue the text as it is, with no chat template.")]
Thinking = Annotated[bool, typer.Option("--thinking", help="Let a reasoning model think first.")]
Steer = Annotated[
    list[str] | None, typer.Option(metavar="FILE=STRENGTH", help="Add a direction. Repeatable.")
]
Transfer = Annotated[bool, typer.Option("--transfer", help="Accept another model's direction.")]

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def generate(
    model: ModelName,
    prompts: Annotated[list[str], typer.Argument(metavar="PROMPT...", help="One or more prompts.")],
    steer: Steer = None,
    word: Push = None,
    remove: Remove = None,
    swap: Swap = None,
    positions: Annotated[
        str,
        typer.Option(
            "--positions",
            "--scope",
            help="Where --steer and --word act: generated_tokens, prompt, all, or indices as in 4,5.",
        ),
    ] = "generated_tokens",
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 64,
    temperature: Annotated[float, typer.Option(min=0, help="0 is greedy.")] = 0.0,
    seed: Annotated[int | None, typer.Option(help="Makes sampling repeatable.")] = None,
    repetition_penalty: Annotated[
        float | None, typer.Option(help="In place of the loop guard. 1 is plain greedy decoding.")
    ] = None,
    raw: Raw = False,
    thinking: Thinking = False,
    transfer: Transfer = False,
    jacobian_file: JacobianFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    device: Device = None,
) -> None:
    """Reply to prompts, steered or not."""
    steering, where = parse_steering(steer or []), _parse_positions(positions)
    words, lens = WordEdits.parse(word, remove, swap), read_jacobian(jacobian_file)

    from steerscope.api import load
    from steerscope.core import Row

    loaded = load(model, device=device)
    intervention = steering_for(loaded, steering, transfer, where) + words.intervention(loaded, lens, where)
    rows = [
        Row(
            loaded.encode(prompt, raw, thinking=thinking),
            intervention,
            max_tokens,
            temperature,
            seed=seed,
            repetition_penalty=repetition_penalty,
        )
        for prompt in prompts
    ]
    if len(rows) == 1 and not as_json:
        _show(_pieces(loaded, rows[0]))
        return
    for number, (prompt, reply) in enumerate(zip(prompts, loaded.complete(rows), strict=True)):
        reply.steps[-1].check_finite()
        if as_json:
            print(json.dumps({"prompt": prompt, "text": reply.text, "finish": reply.finish}))
        else:
            _show(["\n" if number else "", f"> {prompt}\n", reply.text])


def parse_steering(options: list[str]) -> list[tuple["Direction", float]]:
    """Reads each FILE=STRENGTH, so that a mistake shows before the model loads."""
    from steerscope.methods.sources import read_direction

    form = "--steer takes FILE=STRENGTH, such as cheer.direction=0.3"
    named = [split_strength(option, form) for option in options]
    return [(read_direction(file), strength) for file, strength in named]


def steering_for(
    model: "Model",
    steering: list[tuple["Direction", float]],
    transfer: bool,
    positions: "Positions" = "generated_tokens",
) -> "Intervention":
    from steerscope.core import Intervention

    total = Intervention()
    for direction, strength in steering:
        usable = model.transfer(direction) if transfer else direction
        usable.check(model.identity)
        total += usable.steer(strength, positions)
    return total


def _parse_positions(text: str) -> "Positions":
    from steerscope.core.edits import position_fields

    listed = re.fullmatch(r"-?[0-9]{1,9}(, ?-?[0-9]{1,9})*", text)
    positions: Any = [int(index) for index in text.split(",")] if listed else text
    position_fields(positions)  # so that a mistake shows before the model loads
    return positions


def _pieces(model: "Model", row: "Row") -> Iterable[str]:
    for step in model.stream([row]):
        step.check_finite()
        yield step.text


def _show(pieces: Iterable[str]) -> None:
    for piece in pieces:
        # A model's text must not command a terminal. A pipe gets it unchanged.
        shown = _CONTROLS.sub(lambda found: repr(found[0])[1:-1], piece) if sys.stdout.isatty() else piece
        print(shown, end="", flush=True)
    print()
