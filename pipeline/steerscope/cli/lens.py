"""`steerscope lens`"""

import json
import re
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from steerscope.cli.direction import ModelName
from steerscope.cli.generate import Device, Raw, Steer, Thinking, Transfer, parse_steering, steering_for
from steerscope.errors import SteerscopeError


def lens(
    model: ModelName,
    text: Annotated[str, typer.Argument(help="The prompt.")],
    raw: Raw = False,
    thinking: Thinking = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print ids and probabilities as JSON.")] = False,
    tuned: Annotated[bool, typer.Option("--tuned", help="Use a tuned lens, fitted on first use.")] = False,
    tuned_file: Annotated[Path | None, typer.Option(help="Use the tuned lens saved in this file.")] = None,
    position: Annotated[
        str, typer.Option(metavar="N|all", help="Which prompt token; negative counts from the end.")
    ] = "-1",
    track: Annotated[
        list[str] | None,
        typer.Option(metavar="TOKEN", help="Show this token's rank at every layer. Repeatable."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Also draw it, as .png, .svg or .pdf.", dir_okay=False)
    ] = None,
    steer: Steer = None,
    transfer: Transfer = False,
    device: Device = None,
) -> None:
    """Show every layer's guess at the next token."""
    from steerscope.core.files import replacing
    from steerscope.methods.lenses.tuned import TunedLens

    if not re.fullmatch(r"all|[-+]?[0-9]{1,9}", position):
        raise SteerscopeError(f'--position takes a whole number or "all", not {position!r}.')
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise SteerscopeError(f"--plot takes a .png, .svg or .pdf file, not {plot}.")
    steering = parse_steering(steer or [])
    translator = TunedLens.load(tuned_file) if tuned_file else None

    from steerscope.api import load

    loaded = load(model, device=device)
    intervention = steering_for(loaded, steering, transfer)
    ladder = loaded.lens(
        text,
        intervention,
        raw=raw,
        position="all" if position == "all" else int(position),
        track=track,
        lens=translator or ("tuned" if tuned else None),
        thinking=thinking,
    )
    if plot:
        with replacing(plot) as draft:
            ladder.plot().savefig(draft, format=plot.suffix[1:])
    console = Console()
    if as_json:
        print(json.dumps(ladder.to_dict()))
    elif console.is_terminal:
        console.print(ladder)
    else:
        print(ladder)
