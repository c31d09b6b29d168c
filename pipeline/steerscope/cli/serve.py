"""`steerscope serve`"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steerscope import progress
from steerscope.errors import SteerscopeError
from steerscope.server.settings import DEFAULT_ARTIFACTS, Settings

if TYPE_CHECKING:
    from steerscope.api import Model


def serve(
    model: Annotated[str, typer.Argument(help="A hub name or a folder.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs --keys.")] = "127.0.0.1",
    artifacts: Annotated[
        str, typer.Option(help="A folder or fsspec URL for what users store.")
    ] = DEFAULT_ARTIFACTS,
    keys: Annotated[str | None, typer.Option(help="The file that `steerscope keys add` wrote.")] = None,
    sae: Annotated[str | None, typer.Option(help="An SAELens or sparsify folder.")] = None,
    tuned_lens: Annotated[str | None, typer.Option(help="A tuned lens's file, for /v1/lens.")] = None,
    jacobian_lens: Annotated[
        str | None, typer.Option(help="A file from `steerscope fit-lens`, for /v1/lens and for words.")
    ] = None,
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit on the hub.")] = None,
    dtype: Annotated[str, typer.Option(help="float32, bfloat16 or float16.")] = "float32",
    device: Annotated[str | None, typer.Option(help="Default: CUDA or MPS if there is one.")] = None,
    max_queued: Annotated[
        int, typer.Option(min=1, help="Open replies a replica before 429.")
    ] = Settings.max_queued,
    replicas: Annotated[int | None, typer.Option(min=1, help="Run this many copies on Ray Serve.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Ray cluster.")] = None,
) -> None:
    """Serve a model over OpenAI's chat API, with steering, capture and probes."""
    on_ray = bool(replicas or ray)
    require_extra("ray" if on_ray else "serve")
    from steerscope.model import open_checkpoint
    from steerscope.server.errors import log_requests
    from steerscope.server.hosting import check_settings, listen, url_of, web_server

    settings = Settings(artifacts, keys, sae, max_queued, tuned_lens, jacobian_lens)
    check_settings(settings, host)
    checkpoint = open_checkpoint(model, revision)
    # Each replica opens it again: the same commit on the hub, or the same folder.
    source = checkpoint.name if checkpoint.revision else str(checkpoint.folder)
    load_model = partial(_load, source, revision=checkpoint.revision, dtype=dtype, device=device)
    with listen(host, port) as listener:
        announcement = (
            f"Serving {model} at {url_of(listener)}/v1. The API is described at {url_of(listener)}/docs."
        )
        if on_ray:
            from steerscope.server.cluster import deployed

            port = listener.getsockname()[1]
            listener.close()  # it has shown that the port is free
            with (
                deployed(load_model, settings, host, port, replicas or 1, ray, device != "cpu"),
                _until_stopped(announcement),
            ):
                threading.Event().wait()
        else:
            log_requests()
            server = web_server(load_model(), settings)
            with _until_stopped(announcement):
                server.run([listener])


def require_extra(extra: str) -> None:
    needed = ["fastapi", "fsspec", "prometheus_client", "uvicorn", *(["ray"] if extra == "ray" else [])]
    if missing := [name for name in needed if find_spec(name) is None]:
        raise SteerscopeError(
            f"This needs {missing[0]}. Install Steerscope with its extra: steerscope[{extra}]."
        )


def _load(source: str, **options: Any) -> "Model":
    from steerscope.api import load

    return load(source, **options)


@contextmanager
def _until_stopped(announcement: str) -> Iterator[None]:
    """Ctrl-C and SIGTERM both end the block quietly."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        progress.say(announcement)
        yield
