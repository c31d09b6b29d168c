"""`steerscope lens`"""

import json
import re
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from steerscope.cli.direction import Device, ModelName
from steerscope.cli.generate import Raw, Steer, Thinking, Transfer, parse_steering, steering_for
from steerscope.cli.words import JacobianFile, Push, Remove, Swap, WordEdits, read_jacobian
from steerscope.errors import SteerscopeError


def lens(
    model: ModelName,
    text: Annotated[str, typer.Argument(help="The prompt.")],
    raw: Raw = False,
    thinking: Thinking = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every field as JSON.")] = False,
    tuned: Annotated[bool, typer.Option("--tuned", help="Use a tuned lens, fitted on first use.")] = False,
    tuned_file: Annotated[Path | None, typer.Option(help="Use the tuned lens saved in this file.")] = None,
    jacobian: Annotated[
        bool, typer.Option("--jacobian", help="Use the Jacobian lens, which reads best in the middle layers.")
    ] = False,
    jacobian_file: JacobianFile = None,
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
    word: Push = None,
    remove: Remove = None,
    swap: Swap = None,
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
    if (tuned or tuned_file) and (jacobian or (jacobian_file and not (word or remove or swap))):
        raise SteerscopeError("Choose the tuned lens or the Jacobian lens, not both.")
    steering, words = parse_steering(steer or []), WordEdits.parse(word, remove, swap)
    saved_tuned, saved_jacobian = (
        TunedLens.load(tuned_file) if tuned_file else None,
        read_jacobian(jacobian_file),
    )
    chosen = saved_tuned or ("tuned" if tuned else saved_jacobian or ("jacobian" if jacobian else None))

    from steerscope.api import load

    loaded = load(model, device=device)
    intervention = steering_for(loaded, steering, transfer) + words.intervention(loaded, saved_jacobian)
    ladder = loaded.lens(
        text,
        intervention,
        raw=raw,
        position="all" if position == "all" else int(position),
        track=track,
        lens=chosen,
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
