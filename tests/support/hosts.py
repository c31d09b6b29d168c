"""A static host on loopback, with a request log, faults on demand and the habits of real hosts."""

import gzip
import mimetypes
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

MIB = 2**20
# An empty page in the site's folder, from which a test can import the site's scripts.
BLANK = "blank"


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    sent_bytes: int | None = None


def web_page(body=b"<!doctype html><title>Page</title><link rel=icon href=data:,>", status=200):
    return Reply(status, body, {"Content-Type": "text/html; charset=utf-8"})


def cut_halfway(reply):
    return Reply(reply.status, reply.body, reply.headers, sent_bytes=len(reply.body) // 2)


def html_instead(reply):
    page = web_page()
    page.headers["Cache-Control"] = "max-age=3600"
    return page


def flip_a_bit(reply):
    return Reply(reply.status, bytes([reply.body[0] ^ 1]) + reply.body[1:], reply.headers)


def status(code):
    return lambda reply: web_page(status=code)


@dataclass
class Fault:
    pattern: str
    spoil: Callable[[Reply], Reply]
    times: float


@dataclass(frozen=True)
class Habits:
    """What a host does that a site cannot change. No host here honours Range or adds isolation headers."""

    max_file_bytes: float = float("inf")
    max_files: float = float("inf")
    cache_control: str = "no-cache"
    runs_jekyll: bool = False
    drops_html_suffix: bool = False
    index_for_missing: bool = False
    redirects_to_index: bool = False
    redirects_binaries: bool = False
    compresses: bool = False
    cors: bool = False


PLAIN = Habits()
HOSTS = {
    "github-pages": Habits(
        100 * MIB, cache_control="max-age=600", runs_jekyll=True, compresses=True, cors=True
    ),
    "cloudflare-pages": Habits(25 * MIB, 20_000, drops_html_suffix=True, index_for_missing=True, cors=True),
    "netlify": Habits(cache_control="public, max-age=0, must-revalidate", compresses=True),
    "hugging-face-space": Habits(redirects_to_index=True, redirects_binaries=True, cors=True),
}


class Host(ThreadingHTTPServer):
    """`url` is the site's address, and `requests` the paths asked for, relative to it."""

    request_queue_size = 64

    def __init__(self, folder, prefix, habits):
        super().__init__(("127.0.0.1", 0), Handler)
        self.prefix, self.habits = prefix, habits
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.blank_url = self.url + BLANK
        self.requests, self.faults, self.sites = [], [], {}
        self.online = True
        self.publish(folder)

    def publish(self, folder, prefix=None):
        """Replaces the site, or adds a sibling under another prefix. Refuses what the host would refuse."""
        sizes = {path: path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()}
        assert len(sizes) <= self.habits.max_files
        assert not [path for path, size in sizes.items() if size > self.habits.max_file_bytes]
        self.sites[prefix or self.prefix] = Path(folder)

    def fail(self, pattern, spoil, times=float("inf")):
        """Spoils the replies for paths that match a glob, as in `fail("assets/*", cut_halfway, times=1)`."""
        self.faults.append(Fault(pattern, spoil, times))

    def mend(self):
        self.faults.clear()

    def answer(self, target):
        address = urlsplit(target)
        path = unquote(address.path)
        name = path.removeprefix(self.prefix)
        self.requests.append(name)
        reply = self._route(path, address.query)
        reply.headers.setdefault("Cache-Control", self.habits.cache_control)
        if self.habits.cors:
            reply.headers["Access-Control-Allow-Origin"] = "*"
        for fault in self.faults:
            if fault.times > 0 and fnmatch(name, fault.pattern):
                fault.times -= 1
                return fault.spoil(reply)
        return reply

    def _route(self, path, query):
        prefix = max((prefix for prefix in self.sites if path.startswith(prefix)), key=len, default=None)
        if prefix is None:
            return web_page(status=404)
        name, habits = path.removeprefix(prefix), self.habits
        if name == BLANK:
            return web_page()
        if habits.redirects_to_index and not name:
            return Reply(302, headers={"Location": f"{prefix}index.html?{query}"})
        if habits.drops_html_suffix and name.endswith(".html"):
            return Reply(308, headers={"Location": path.removesuffix(".html").removesuffix("index")})
        if habits.redirects_binaries and name.endswith(".bin") and query != "cdn":
            return Reply(302, headers={"Location": f"http://localhost:{self.server_port}{path}?cdn"})
        return self._read(self.sites[prefix], name or "index.html")

    def _read(self, folder, name):
        habits, file = self.habits, folder / name
        if habits.drops_html_suffix and not file.suffix:
            file = folder / f"{name}.html"
        hidden = any(part.startswith(("_", ".")) for part in Path(name).parts)
        if not file.is_file() or (hidden and habits.runs_jekyll and not (folder / ".nojekyll").exists()):
            if habits.index_for_missing and not (folder / "404.html").exists():
                return web_page((folder / "index.html").read_bytes())
            return web_page(status=404)
        reply = Reply(body=file.read_bytes())
        reply.headers["Content-Type"] = mimetypes.guess_type(file)[0] or "application/octet-stream"
        if habits.compresses:
            reply.body = gzip.compress(reply.body, compresslevel=0)
            reply.headers["Content-Encoding"] = "gzip"
        return reply


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.server.online:
            return
        reply = self.server.answer(self.path)
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body[: reply.sent_bytes])

    def log_message(self, *_):
        pass


@contextmanager
def serve(folder, prefix="/lab/demo/", habits=PLAIN):
    with Host(folder, prefix, habits) as host:
        threading.Thread(target=host.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()
