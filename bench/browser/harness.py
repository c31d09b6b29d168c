"""Calls JavaScript in a browser, with nothing but the standard library and the browser's binary.

A loopback server holds the files. Each tab asks it for a call, makes it and posts the result (web/tab.js).
"""

import json
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

WEB = Path(__file__).parent / "web"
START_SECONDS = 30
FIREFOX_PREFERENCES = {
    "devtools.console.stdout.content": True,
    "dom.webgpu.enabled": True,
    "gfx.webgpu.ignore-blocklist": True,
    # Without names, a new profile cannot call home. Loopback needs no look-up.
    "network.dns.disabled": True,
}


class BrowserError(Exception):
    """A call threw, or did not answer in time."""


class Tab:
    def __init__(self, name: str) -> None:
        self.name = name
        self.calls: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self.replies: queue.Queue[dict[str, Any]] = queue.Queue()

    def call(self, module: str, function: str, *args: object, timeout: float) -> Any:
        """What a module's exported function returns. After a timeout the tab is of no more use."""
        self.calls.put({"module": module, "name": function, "args": args})
        return self.wait(function, timeout)

    def wait(self, what: str, timeout: float) -> Any:
        try:
            reply = self.replies.get(timeout=timeout)
        except queue.Empty:
            raise BrowserError(f"{what} did not finish within {timeout:.0f} s") from None
        if "error" in reply:
            raise BrowserError(f"{what} failed: {reply['error']}")
        return reply.get("value")


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folders: dict[str, Path]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folders = {"bench": WEB, **folders}
        self.tabs: dict[str, Tab] = {}
        self.sent_sizes: list[int] = []

    def new_tab(self, origin: str) -> tuple[Tab, str]:
        name = f"{origin}-{len(self.tabs)}"
        self.tabs[name] = Tab(name)
        return self.tabs[name], f"http://{origin}.localhost:{self.server_port}/bench/tab.html?{name}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Handler(SimpleHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def translate_path(self, path: str) -> str:
        top, _, rest = urlsplit(path).path.lstrip("/").partition("/")
        self.directory = str(self.server.folders.get(unquote(top), WEB))
        return super().translate_path(f"/{rest}")

    def copyfile(self, source: Any, outputfile: Any) -> None:
        self.server.sent_sizes.append(self.connection.sendfile(source))

    def do_POST(self) -> None:
        tab = self.server.tabs[self.path.removeprefix("/calls/")]
        tab.replies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        body = json.dumps(tab.calls.get()).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Browser:
    def __init__(self, server: Server, top: Tab, pid: int) -> None:
        self.server, self.top, self.pid = server, top, pid

    def open(self, origin: str) -> Tab:
        """A frame at `origin`.localhost. Each origin has its own process and its own storage."""
        tab, url = self.server.new_tab(origin)
        self.top.call("/bench/frames.js", "open", tab.name, url, timeout=START_SECONDS)
        tab.wait("opening a frame", START_SECONDS)
        return tab

    def close(self, tab: Tab) -> None:
        tab.calls.put(None)
        with suppress(BrowserError):
            self.top.call("/bench/frames.js", "close", tab.name, timeout=5)


@contextmanager
def launch(binary: str, folders: dict[str, Path], flags: Sequence[str] = ()) -> Iterator[Browser]:
    """A headless Chromium or Firefox with a new profile. `folders["site"]` is served at /site/, and so on."""
    with Server(folders) as server, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        top, url = server.new_tab("top")
        command = [binary, *_prepare_profile(binary, profile), *flags, url]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        threading.Thread(target=_relay, args=(process.stdout,), daemon=True).start()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            top.wait("starting the browser", START_SECONDS)
            yield Browser(server, top, process.pid)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
            server.shutdown()


def find_chromium() -> str:
    return next(filter(shutil.which, ["chromium", "chromium-browser", "google-chrome"]), "chromium")


def log(message: str) -> None:
    print(time.strftime("%H:%M:%S"), message, file=sys.stderr, flush=True)


def _prepare_profile(binary: str, profile: str) -> list[str]:
    """Returns the browser's flags."""
    if "firefox" in Path(binary).name:
        lines = [
            f"user_pref({json.dumps(name)}, {json.dumps(on)});" for name, on in FIREFOX_PREFERENCES.items()
        ]
        Path(profile, "user.js").write_text("\n".join(lines))
        return ["--headless", "--no-remote", "--profile", profile]
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return [
        "--headless",
        f"--user-data-dir={profile}",
        "--window-size=1280,900",
        "--enable-unsafe-webgpu",
        "--site-per-process",
        "--disable-domain-blocking-for-3d-apis",
        "--disable-gpu-process-crash-limit",
        "--enable-logging=stderr",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-dev-shm-usage",
        *(["--no-sandbox"] if as_root else []),
    ]


def _relay(output: IO[bytes]) -> None:
    """The browser's own log, which has the console of every page and worker."""
    for raw in output:
        line = raw.decode(errors="replace").rstrip()
        if line and not any(
            noise in line
            for noise in (
                "dbus",
                "D-Bus",
                "google_apis",
                "vaapi",
                "InitializeSandbox",
                "channel error",
                "mesa_glthread",
                "XDG_RUNTIME_DIR",
            )
        ):
            log(f"browser: {line[:600]}")
