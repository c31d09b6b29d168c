"""Serves a built site on this computer, with no more help than a static host gives."""

from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from steerscope.errors import SteerscopeError


class _Handler(SimpleHTTPRequestHandler):
    # Windows takes types from its registry, where scripts are often plain text that browsers refuse.
    extensions_map = {".js": "text/javascript", ".css": "text/css"}  # noqa: RUF012

    def handle(self) -> None:
        with suppress(ConnectionError):  # the visitor cancelled a download, or left
            super().handle()

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def open_server(site: Path, port: int) -> ThreadingHTTPServer:
    """A server for the folder `site`, bound to `port` on this machine only, and not yet serving."""
    if not (site / "manifest.json").is_file():
        raise SteerscopeError(f"There is no site in {site}. `steerscope site` builds one.")
    try:
        return ThreadingHTTPServer(("127.0.0.1", port), partial(_Handler, directory=str(site.absolute())))
    except OSError as error:
        raise SteerscopeError(f"Cannot use port {port}: {error.strerror}. Try another --port.") from error
