"""`steerscope pairs`"""

from typing import Annotated

import typer


def pairs(
    file: Annotated[
        str, typer.Argument(help="A CSV, TSV, JSON, JSON Lines or xlsx file, or a built-in name.")
    ],
) -> None:
    """Print a file's pairs as they were understood, one JSON object a line."""
    from steerscope.methods.pairs import read_pairs
    from steerscope.methods.pairs.writing import json_line

    for pair in read_pairs(file):
        typer.echo(json_line(pair).encode())  # JSON is UTF-8 in any locale
