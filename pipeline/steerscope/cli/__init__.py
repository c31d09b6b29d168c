"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import io
import sys

import typer

from steerscope import progress
from steerscope.cli.calibrate import calibrate
from steerscope.cli.direction import export_direction, fit_direction, import_direction, word_direction
from steerscope.cli.draft import draft
from steerscope.cli.export import export
from steerscope.cli.fit_lens import fit_lens
from steerscope.cli.generate import generate
from steerscope.cli.keys import keys_app
from steerscope.cli.lens import lens
from steerscope.cli.pairs import pairs
from steerscope.cli.serve import serve
from steerscope.cli.site import init, preview, site
from steerscope.cli.sweep import sweep
from steerscope.errors import SteerscopeError

app = typer.Typer(
    name="steerscope",
    help="Look inside a chat model and steer it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
direction_app = typer.Typer(
    help="Make directions from pairs or words, and import and export them.", no_args_is_help=True
)

app.command()(init)
app.command()(site)
app.command()(preview)
app.command()(export)
app.command()(lens)
app.command()(fit_lens)
app.command()(generate)
app.command()(pairs)
app.command()(draft)
direction_app.command("fit")(fit_direction)
direction_app.command("word")(word_direction)
direction_app.command("import")(import_direction)
direction_app.command("export")(export_direction)
app.command()(serve)
app.add_typer(direction_app, name="direction")
app.command()(sweep)
app.command()(calibrate)
app.add_typer(keys_app, name="keys")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a model's text can hold any character
    try:
        with progress.shown():
            app()
    except (SteerscopeError, OSError) as error:
        progress.console.print(f"Error: {error}")
        sys.exit(1)
