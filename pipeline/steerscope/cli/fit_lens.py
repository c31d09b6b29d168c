"""`steerscope fit-lens`"""

from typing import Annotated, Literal

import typer

from steerscope import progress
from steerscope.cli.direction import Device, ModelName, Out


def fit_lens(
    model: ModelName,
    out: Out,
    effort: Annotated[
        Literal["good", "rough"] | None, typer.Option(help="Default: good on a GPU, and rough on a CPU.")
    ] = None,
    device: Device = None,
    dtype: Annotated[str, typer.Option(help="float32, bfloat16 or float16.")] = "float32",
) -> None:
    """Fit the Jacobian lens afresh, and write it to a file."""
    from steerscope.api import load
    from steerscope.core.files import replacing
    from steerscope.methods.lenses.jacobian_fitting import GOOD, ROUGH, fit_jacobian_lens

    loaded = load(model, device=device, dtype=dtype)
    with replacing(out) as draft:
        draft.touch()  # so that a folder that cannot be written shows before the fit
        lens = fit_jacobian_lens(loaded, {"good": GOOD, "rough": ROUGH, None: None}[effort])
        size = draft.write_bytes(lens.to_bytes())
    progress.say(f"Wrote {out}: a {'rough' if lens.rough else 'good'} fit, {size / 1e6:.1f} MB.")
