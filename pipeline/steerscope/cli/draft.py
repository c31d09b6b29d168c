"""`steerscope draft`"""

from pathlib import Path
from typing import Annotated

import typer

from steerscope import progress
from steerscope.cli.direction import ModelName
from steerscope.errors import SteerscopeError


def draft(
    model: ModelName,
    description: Annotated[str, typer.Argument(help='What the assistant does: "talks like a pirate".')],
    out: Annotated[Path, typer.Option(help="A new .csv, .tsv, .json, .jsonl or .xlsx file.", dir_okay=False)],
    opposite: Annotated[str | None, typer.Option(help="The same for the low side. Default: plain.")] = None,
    count: Annotated[int, typer.Option(help="How many pairs.")] = 20,
    teacher: Annotated[
        str | None, typer.Option(help="Who writes them, if not MODEL: a larger model, or an endpoint's URL.")
    ] = None,
    teacher_model: Annotated[str | None, typer.Option(help="Which of the endpoint's models.")] = None,
    key_env: Annotated[
        str | None, typer.Option(help="The environment variable with the endpoint's key.")
    ] = None,
    dtype: Annotated[
        str, typer.Option(help="Of a teacher that runs here. bfloat16 halves its memory.")
    ] = "float32",
    site: Annotated[
        Path | None,
        typer.Option(help="A site.toml to add the slider to. It is made if need be.", dir_okay=False),
    ] = None,
) -> None:
    """Write pairs from a description, for you to read and edit."""
    from steerscope.core.files import replacing
    from steerscope.drafting import check_request, draft_pairs
    from steerscope.endpoint import Endpoint
    from steerscope.methods.pairs import write_pairs
    from steerscope.methods.pairs.writing import check_pairs_name
    from steerscope.site.starter.adding import with_slider

    if out.exists():
        raise SteerscopeError(f"{out} exists, and may hold your edits. Delete it, or choose another --out.")
    check_pairs_name(out)
    check_request(description, count)
    settings = with_slider(site, model, out) if site else None
    if teacher and teacher.lower().startswith(("http://", "https://")):
        pairs = draft_pairs(Endpoint(teacher, teacher_model, key_env), description, count, opposite)
    elif teacher_model or key_env:
        raise SteerscopeError("--teacher-model and --key-env go with a --teacher that is an endpoint's URL.")
    else:
        from steerscope.api import load

        pairs = draft_pairs(load(teacher or model, dtype=dtype), description, count, opposite)
    write_pairs(pairs, out)
    progress.say(f"Wrote {len(pairs)} pairs to {out}. Read them, and mend or delete any that are wrong.")
    if site and settings:
        with replacing(site) as new:
            new.write_bytes(settings.encode())
        progress.say(f"`steerscope site {site}` trains and calibrates the slider.")
