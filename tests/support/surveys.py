"""EDSL in tests: its files go to a temporary folder, and its hosted service is a mock on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class HostedService(BaseHTTPRequestHandler):
    """Acts as EDSL's service does for a user who is logged in and has remote inference switched on."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, body.decode()))
        reply = {
            "remote_inference": True,
            "remote_caching": True,
            "upload_signed_url": f"{self.server.url}/upload",
        }
        content = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hosted_service(tmp_path_factory):
    """`.requests` lists what reached it. `.environment` points a new process at it."""
    from edsl.config import CONFIG

    home = tmp_path_factory.mktemp("edsl")
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), HostedService) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        server.requests, server.url = [], f"http://localhost:{server.server_port}"
        settings = {"EXPECTED_PARROT_URL": server.url, "EDSL_DATABASE_PATH": f"sqlite:///{home}/cache.db"}
        for name, value in settings.items():
            patch.setattr(CONFIG, name, value)
        for name, value in (
            settings | {"EXPECTED_PARROT_API_KEY": "made-up", "XDG_DATA_HOME": str(home)}
        ).items():
            patch.setenv(name, value)
        server.environment = dict(os.environ)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        yield server
        server.shutdown()
