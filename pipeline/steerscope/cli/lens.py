"""`steerscope lens`"""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from steerscope.cli.direction import ModelName
from steerscope.cli.generate import Device, Raw, Steer, Thinking, Transfer, parse_steering, steering_for


def lens(
    model: ModelName,
    text: Annotated[str, typer.Argument(help="The prompt.")],
    raw: Raw = False,
    thinking: Thinking = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print ids and probabilities as JSON.")] = False,
    tuned: Annotated[bool, typer.Option("--tuned", help="Use a tuned lens, fitted on first use.")] = False,
    tuned_file: Annotated[Path | None, typer.Option(help="Use the tuned lens saved in this file.")] = None,
    position: Annotated[int, typer.Option(help="Which prompt token; negative counts from the end.")] = -1,
    steer: Steer = None,
    transfer: Transfer = False,
    device: Device = None,
) -> None:
    """Show every layer's guess at the next token."""
    from steerscope.methods.lenses.tuned import TunedLens

    steering = parse_steering(steer or [])
    translator = TunedLens.load(tuned_file) if tuned_file else None

    from steerscope.api import load

    loaded = load(model, device=device)
    intervention = steering_for(loaded, steering, transfer)
    if tuned and not translator:
        from steerscope.methods.lenses.tuned_fitting import tuned_lens_for

        translator = tuned_lens_for(loaded)
    ladder = loaded.lens(text, intervention, raw=raw, position=position, tuned=translator, thinking=thinking)
    console = Console()
    if as_json:
        print(json.dumps(ladder.to_dict()))
    elif console.is_terminal:
        console.print(ladder)
    else:
        print(ladder)
