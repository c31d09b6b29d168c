"""site.toml together with all that it names, read and checked before any work starts."""

from dataclasses import dataclass
from pathlib import Path

from steerscope.errors import SteerscopeError
from steerscope.evaluation import Subject
from steerscope.export.architecture import check_exportable
from steerscope.model.checkpoint import open_checkpoint
from steerscope.quantise import QUICK, QuantisationSettings, read_calibration_text
from steerscope.site.config import SiteConfig, blaming, read_config
from steerscope.site.lenses import JACOBIAN
from steerscope.site.shipped import ShippedModel
from steerscope.site.sliders import read_subject

DEFAULT_CONTEXT = 1024


@dataclass(frozen=True)
class Project:
    """A checked site.toml, with the model and the sliders that it names."""

    config: SiteConfig
    shipped: ShippedModel
    subjects: list[Subject]
    """The sliders to calibrate: all but those that are words."""
    context_length: int
    calibration_folder: Path
    quick: bool


def open_project(path: Path, quick: bool = False) -> Project:
    """Checks the site.toml at `path` before any slow work. With `quick` the project is a draft."""
    config = read_config(path)
    with blaming("`calibration_text`"):
        text = read_calibration_text(config.calibration_text) if config.calibration_text else None
    with blaming("`model`"):
        checkpoint = open_checkpoint(config.model, config.revision)
        trained_context = check_exportable(checkpoint.config).context_length
    with blaming("`context_length`"):
        if (config.context_length or 0) > trained_context:
            raise SteerscopeError(
                f"It is {config.context_length}, and the model's limit is {trained_context}."
            )
    settings = QUICK if quick else QuantisationSettings(text=text)
    # A draft fits no lens, unless a slider needs it.
    needed = [JACOBIAN] if any(slider.word for slider in config.sliders) else []
    return Project(
        config=config,
        shipped=ShippedModel(checkpoint, settings, needed if quick else config.lenses, config.lenses),
        subjects=[read_subject(slider, checkpoint) for slider in config.sliders if not slider.word],
        context_length=config.context_length or min(DEFAULT_CONTEXT, trained_context),
        calibration_folder=path.parent / "calibration",
        quick=quick,
    )
