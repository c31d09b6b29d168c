"""`steerscope direction fit | word | import | export`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from steerscope import progress
from steerscope.cli.words import JacobianFile, read_jacobian
from steerscope.errors import SteerscopeError

if TYPE_CHECKING:
    from steerscope.core import Direction

ModelName = Annotated[str, typer.Argument(help="A hub name or a folder.")]
Out = Annotated[Path, typer.Option(help="The file to write.", dir_okay=False)]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or mps. Default: the best there is.")]


def fit_direction(
    model: ModelName,
    pairs: Annotated[str, typer.Argument(help="A file of pairs, or a built-in name.")],
    out: Out,
    layer: Annotated[int | None, typer.Option(help="Zero-based block. Default: 56% of the way up.")] = None,
    method: Annotated[
        Literal["means", "trained"],
        typer.Option(help="Training takes minutes on a CPU, and steers far better."),
    ] = "means",
    pooling: Annotated[
        Literal["mean", "last"], typer.Option(help="Which of a reply's tokens to read.")
    ] = "mean",
) -> None:
    """Fit a direction to pairs of contrasting replies."""
    from steerscope.api import load
    from steerscope.methods.pairs import check_pairs, read_pairs

    _keep_source(Path(pairs), out)
    examples = read_pairs(pairs)
    check_pairs(examples)
    direction = load(model).direction(examples, layer, pooling, method=method)
    _save(direction, out)
    if strengths := direction.provenance.get("strengths"):
        progress.say(f"Its sides were trained at the strengths {strengths[0]:g} and {strengths[1]:g}.")


def word_direction(
    model: ModelName,
    word: Annotated[str, typer.Argument(help="A word or a short phrase.")],
    out: Out,
    jacobian_file: JacobianFile = None,
    device: Device = None,
) -> None:
    """Make a word's direction from the Jacobian lens, with no examples."""
    if jacobian_file:
        _keep_source(jacobian_file, out)
    lens = read_jacobian(jacobian_file)

    from steerscope.api import load

    direction = load(model, device=device).word(word, lens)
    _save(direction, out)
    if direction.provenance["rough"]:
        progress.say(
            "It comes from a rough fit of the lens. `steerscope fit-lens` on a GPU makes a good one."
        )


def import_direction(
    model: ModelName,
    source: Annotated[
        Path,
        typer.Argument(help="A GGUF control vector, an array, a probe, or an SAELens or sparsify folder."),
    ],
    out: Out,
    feature: Annotated[int | None, typer.Option(help="Which feature of a sparse autoencoder.")] = None,
    layer: Annotated[int | None, typer.Option(help="The layer of a bare vector, or the one to keep.")] = None,
    transfer: Annotated[bool, typer.Option("--transfer", help="Accept another model's direction.")] = False,
) -> None:
    """Make a direction for a model from another tool's file."""
    import steerscope.api
    import steerscope.model
    from steerscope.methods.sources import read_direction
    from steerscope.methods.transferring import finish_transfer

    _keep_source(source, out)
    checkpoint = steerscope.model.open_checkpoint(model)
    direction = read_direction(source, checkpoint.identity, feature, layer, transfer)
    if transfer:
        direction = finish_transfer(direction, lambda: steerscope.api.load(checkpoint))
    _save(direction, out)


def export_direction(file: Annotated[Path, typer.Argument(help="A direction or a probe.")], out: Out) -> None:
    """Write a direction as a GGUF control vector for llama.cpp."""
    from steerscope.core import write_control_vector
    from steerscope.methods.sources import read_direction

    _keep_source(file, out)
    progress.say(f"Wrote {' and '.join(map(str, write_control_vector(read_direction(file), out)))}.")


def _keep_source(source: Path, out: Path) -> None:
    if source.resolve() == out.resolve():
        raise SteerscopeError(f"--out would replace {source}, which is the input. Choose another file.")


def _save(direction: "Direction", out: Path) -> None:
    from steerscope.core import write_control_vector

    files = [out]
    if out.suffix.lower() == ".gguf":
        files = write_control_vector(direction, out)
    else:
        direction.save(out)
    progress.say(f"Wrote {' and '.join(map(str, files))}: layer {', '.join(map(str, direction.layers))}.")
