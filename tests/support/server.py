"""Real servers on loopback: in a thread of the test, or as the command in a process of its own."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager

import steerscope


def running_server(model, artifacts, **settings):
    """A context manager for something with `.url` (without /v1) and `.service`. `model` may be a folder."""
    from steerscope.server import running

    loaded = model if isinstance(model, steerscope.Model) else steerscope.load(model)
    return running(loaded, artifacts=str(artifacts), **settings)


@contextmanager
def serve_command(*arguments, log, timeout=120):
    """Yields the URL and the process of `steerscope serve`, once it is ready."""
    command = [sys.executable, "-m", "steerscope", "serve", "--port", "0", *map(str, arguments)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:

        def announced():
            assert process.poll() is None, log.read_text()
            return re.search(r"Serving .* at (\S+)/v1", log.read_text())

        try:
            yield wait_for(announced, timeout)[1], process
        finally:
            process.terminate()


def wait_for(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.02)
    return result
