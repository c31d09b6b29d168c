"""`steerscope export`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from steerscope.cli.direction import ModelName
from steerscope.errors import SteerscopeError


def export(
    model: ModelName,
    out: Annotated[Path, typer.Option(help="The folder for model.onnx.", file_okay=False)],
    precision: Annotated[Literal["float32", "float16"], typer.Option(help="Of activations.")] = "float32",
    quick: Annotated[bool, typer.Option("--quick", help="Round plainly: seconds, but less true.")] = False,
    edits: Annotated[bool, typer.Option("--edits", help="Also take edits and read directions.")] = False,
) -> None:
    """Write the 4-bit model, with its lens and steering, for plain onnxruntime."""
    from steerscope.export.architecture import check_exportable
    from steerscope.model.checkpoint import open_checkpoint

    checkpoint = open_checkpoint(model)
    check_exportable(checkpoint.config)
    out.mkdir(parents=True, exist_ok=True)

    from steerscope.export.package import export_onnx
    from steerscope.quantise import QUICK, QuantisationSettings
    from steerscope.site.shipped import ShippedModel

    shipped = ShippedModel(checkpoint, QUICK if quick else QuantisationSettings())
    if precision == "float16" and not shipped.fidelity.float16_safe:
        raise SteerscopeError(
            f"The activations of {checkpoint.name} reach {shipped.fidelity.peak_activation:,.0f}, so float16 "
            "could overflow. Use --precision float32; the quantised weights are cached."
        )
    print(export_onnx(shipped.weights(), out, precision, edits))
