"""`steerscope pairs`"""

import json
from dataclasses import asdict
from typing import Annotated

import typer


def pairs(
    file: Annotated[str, typer.Argument(help="A CSV, TSV, JSON or JSON Lines file, or a built-in name.")],
) -> None:
    """Print a file's pairs as they were understood, one JSON object a line."""
    from steerscope.steering import read_pairs

    for pair in read_pairs(file):
        typer.echo(json.dumps(asdict(pair), ensure_ascii=False).encode())  # JSON is UTF-8 in any locale
