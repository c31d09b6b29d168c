"""`steerscope calibrate`"""

from pathlib import Path
from typing import Annotated

import typer

from steerscope.errors import SteerscopeError


def calibrate(
    config: Annotated[Path, typer.Argument(help="The site's settings.")] = Path("site.toml"),
    slider: Annotated[list[str] | None, typer.Option(help="Only this slider. May be repeated.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Default: calibration/ beside the settings.", file_okay=False)
    ] = None,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="More prompts and strengths, for a GPU.")
    ] = False,
) -> None:
    """Measure a site's sliders again, even if they have calibrations."""
    from steerscope.evaluation.effort import STANDARD, THOROUGH
    from steerscope.site.project import open_project
    from steerscope.site.sliders import measure_calibration

    project = open_project(config)
    subjects = {subject.name: subject for subject in project.subjects}
    if not subjects:
        raise SteerscopeError(f"{config} has no sliders to calibrate.")
    if unknown := [name for name in slider or () if name not in subjects]:
        raise SteerscopeError(
            f"{config} has no slider {unknown[0]!r} to calibrate, only {', '.join(subjects)}."
        )
    folder = out or project.calibration_folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in slider or subjects:
        calibration = measure_calibration(
            subjects[name], project.shipped, folder, THOROUGH if thorough else STANDARD
        )
        typer.echo("\n".join(calibration.summary()))
