"""Starting, building and viewing a site."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from steerscope import progress


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    github_pages: Annotated[
        bool, typer.Option("--github-pages", help="Also write a workflow that builds and publishes the site.")
    ] = False,
) -> None:
    """Write a commented site.toml to start from."""
    from steerscope.site.starter import start_project

    for path in start_project(folder, github_pages):
        print(f"Wrote {path}")
    print("Edit site.toml, then run `steerscope site` beside it. With --quick it makes a draft, fast.")


def site(
    config: Annotated[Path, typer.Argument(help="The site's description.")] = Path("site.toml"),
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")] = Path("dist"),
    quick: Annotated[
        bool, typer.Option("--quick", help="A rough draft: plain rounding, no lens to fit, no calibration.")
    ] = False,
) -> None:
    """Build a static site from site.toml."""
    from steerscope.site.build import build_site
    from steerscope.site.project import open_project
    from steerscope.site.publish import check_replaceable
    from steerscope.site.summary import summarise

    check_replaceable(out)  # opening the project may download a model
    print(summarise(build_site(open_project(config, quick), out)))


def preview(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A built site.")] = Path("dist"),
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
) -> None:
    """Serve a built site on this computer."""
    from steerscope.site.preview import open_server

    with open_server(folder, port) as server, suppress(KeyboardInterrupt):
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        progress.say("Open that in a browser. Ctrl+C stops the preview.")
        server.serve_forever()
