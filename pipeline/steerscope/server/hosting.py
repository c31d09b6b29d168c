"""Runs the application in this process, with uvicorn."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import uvicorn

from steerscope.errors import SteerscopeError
from steerscope.server.gate import is_loopback
from steerscope.server.keys import KeyRing
from steerscope.server.settings import SHUTDOWN_SECONDS, Settings
from steerscope.server.store import Store

if TYPE_CHECKING:
    from steerscope.api import Model
    from steerscope.server.service import Service


@dataclass(frozen=True)
class RunningServer:
    url: str
    service: "Service"


def check_settings(settings: Settings, host: str) -> None:
    """Finds what would stop the server, or make it unsafe, before any weights are loaded."""
    if settings.keys and all(key.revoked for key in KeyRing(settings.keys).read()):
        raise SteerscopeError(
            f"{settings.keys} has no valid key. Run `steerscope keys add NAME --keys {settings.keys}`."
        )
    if not (settings.keys or is_loopback(host)):
        raise SteerscopeError(
            f"Listening on {host or 'every address'} needs API keys. "
            "Run `steerscope keys add NAME --keys keys.json`, then serve with `--keys keys.json`."
        )
    with Store(settings.artifacts).marked():
        pass


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        raise SteerscopeError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # asyncio does this only for sockets of its own. Without it, small replies wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def web_server(model: "Model", settings: Settings) -> uvicorn.Server:
    """On SIGINT or SIGTERM it takes no more requests, and finishes those that it has."""
    from steerscope.server.app import create_app

    _allow_open_files(8 * settings.max_queued)
    config = uvicorn.Config(
        create_app(model, settings),
        log_config=None,
        access_log=False,  # it would log query strings; the gate logs instead
        proxy_headers=False,
        # Longer than clients keep an idle connection, so that none is closed just as it is reused.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def _allow_open_files(count: int) -> None:
    """Each waiting client holds one, and the usual limit is 256 or 1,024."""
    with suppress(ImportError, ValueError):
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(count, most)), most))


@contextmanager
def running(model: "Model", port: int = 0, **options: Any) -> Iterator[RunningServer]:
    """Serves on loopback from a background thread, for a notebook or a script.

    Args:
        model: From `ss.load`, with a chat template.
        port: 0 picks a free one.
        **options: The fields of `Settings`.

    Example:
        >>> with running(model, artifacts="served") as server:
        ...     baseline = steerscope.edsl.connect(server.url)
    """
    settings = Settings(**options)
    check_settings(settings, "127.0.0.1")
    with listen("127.0.0.1", port) as listener:
        server = web_server(model, settings)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise RuntimeError("The server stopped while it was starting.")
                time.sleep(0.005)
            yield RunningServer(url_of(listener), server.config.app.state.service)  # type: ignore[union-attr]
        finally:
            server.should_exit = True
            thread.join()
