"""Makes .venv, web/node_modules and the web bundle, each only when what it is made from has changed."""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV, WEB, LOCK = ROOT / ".venv", ROOT / "web", ROOT / "requirements.lock"
BUNDLE = ROOT / "pipeline/steerscope/site/bundle"
OLDEST_PYTHON, OLDEST_NODE = (3, 11), 20


def set_up(development: bool = False) -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"Steerscope needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    _check_node()
    python_inputs = [ROOT / "pyproject.toml", LOCK]
    if development:
        once(VENV / ".made-dev", python_inputs, lambda: _install_python(".[dev]"))
    else:
        once(VENV / ".made", python_inputs, lambda: _install_python("."))
    once(
        WEB / "node_modules/.made",
        [WEB / "package-lock.json"],
        lambda: run(npm("ci", "--no-audit", "--no-fund")),
    )
    sources = [*WEB.glob("*"), *(WEB / "src").rglob("*"), *(WEB / "templates").rglob("*"), ROOT / "LICENSE"]
    once(BUNDLE / ".made", sources, lambda: run(npm("run", "--silent", "bundle")))


def write_lock() -> None:
    installed = subprocess.check_output([tool("python"), "-m", "pip", "list", "--format=freeze"], text=True)
    # Without a suffix such as +cpu, each machine gets the build that suits it.
    pins = [
        line.partition("+")[0] for line in installed.split() if not line.startswith(("pip=", "steerscope="))
    ]
    header = "# Constraints for pip, written by `python -m build lock`. pyproject.toml says what is needed."
    LOCK.write_text("\n".join([header, *pins]) + "\n", encoding="utf-8")


def tool(name: str) -> str:
    return str(VENV / ("Scripts" if os.name == "nt" else "bin") / name)


def npm(*arguments: str) -> list[str]:
    return [shutil.which("npm") or "npm", "--prefix", str(WEB), *arguments]


def run(command: list[str]) -> None:
    """Standard output is left for a task's own results."""
    print(f"Setting up: {' '.join(command)}", file=sys.stderr, flush=True)
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)


def once(stamp: Path, inputs: Iterable[Path], make: Callable[[], None]) -> None:
    """The stamp lies inside what was made, so deleting that makes it again."""
    contents = [bytes(path) + path.read_bytes() for path in sorted(inputs) if path.is_file()]
    digest = hashlib.sha256(b"".join(contents)).hexdigest()
    if not (stamp.is_file() and stamp.read_text() == digest):
        stamp.unlink(missing_ok=True)
        make()
        stamp.write_text(digest)


def _install_python(requirement: str) -> None:
    if not shutil.which(tool("pip")):
        venv.create(VENV, symlinks=os.name != "nt", with_pip=True)
    run([tool("python"), "-m", "pip", "install", "--constraint", LOCK.name, "--editable", requirement])


def _check_node() -> None:
    if not (shutil.which("node") and shutil.which("npm")):
        sys.exit(f"Building from a checkout needs Node {OLDEST_NODE} or newer, with npm. A wheel does not.")
    version = subprocess.check_output(["node", "--version"], text=True).strip()
    if int(version[1:].partition(".")[0]) < OLDEST_NODE:
        sys.exit(f"Building from a checkout needs Node {OLDEST_NODE} or newer, and this is {version}.")
