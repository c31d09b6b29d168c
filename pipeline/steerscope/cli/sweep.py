"""`steerscope sweep`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from steerscope import progress

if TYPE_CHECKING:
    from steerscope.core import Direction
    from steerscope.evaluation import Subject


def sweep(
    model: Annotated[str, typer.Argument(help="A hub name or a folder.")],
    file: Annotated[
        Path, typer.Argument(help="A direction, a probe, or anything that `direction import` reads.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the JSON, CSV and charts.", file_okay=False)],
    pairs: Annotated[
        str | None, typer.Option(help="What to judge the effect by: a file of pairs, or a built-in name.")
    ] = None,
    prompts: Annotated[Path | None, typer.Option(help="A file of your own prompts.")] = None,
    layer: Annotated[int | None, typer.Option(help="The layer of a bare vector, or the one to keep.")] = None,
    feature: Annotated[int | None, typer.Option(help="Which feature of a sparse autoencoder.")] = None,
    transfer: Annotated[bool, typer.Option("--transfer", help="Accept another model's direction.")] = False,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="More prompts and strengths, for a GPU.")
    ] = False,
) -> None:
    """Find a direction's usable range, and test it against controls."""
    from steerscope.methods.pairs import read_prompts
    from steerscope.methods.sources import read_direction
    from steerscope.model import open_checkpoint

    checkpoint = open_checkpoint(model)
    direction = read_direction(file, checkpoint.identity, feature, layer, transfer)
    subject = _subject(file.stem, direction, pairs)
    if prompts:
        subject = replace(subject, prompts=read_prompts(prompts))
    out.mkdir(parents=True, exist_ok=True)

    from steerscope.api import load
    from steerscope.evaluation.calibrate import calibrate
    from steerscope.evaluation.effort import STANDARD, THOROUGH
    from steerscope.evaluation.report import write_report
    from steerscope.methods.transferring import finish_transfer

    loaded = load(checkpoint)
    if transfer:
        subject = replace(subject, direction=finish_transfer(direction, lambda: loaded))
    calibration = calibrate(loaded, subject, effort=THOROUGH if thorough else STANDARD)
    write_report(calibration, out)
    typer.echo("\n".join(calibration.summary()))
    progress.say(f"Wrote sweep.json, sweep.csv, sweep.svg and sweep.png in {out}.")


def _subject(name: str, direction: "Direction", pairs: str | None) -> "Subject":
    """A direction that was fitted to a built-in's pairs gets that built-in's judge."""
    from steerscope.evaluation import Subject
    from steerscope.methods.means import pairs_digest
    from steerscope.methods.pairs import builtin_names, read_pairs

    if pairs is None:
        builtins = {pairs_digest(read_pairs(builtin)): builtin for builtin in builtin_names()}
        pairs = builtins.get(direction.provenance.get("pairs_digest", ""))
    if pairs in builtin_names():
        return replace(Subject.builtin(pairs), name=name, direction=direction)
    return Subject(name, read_pairs(pairs) if pairs else (), direction)
