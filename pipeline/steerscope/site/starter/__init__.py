"""The files that `steerscope init` writes."""

import json
import re
import sys
from importlib.metadata import distribution, version
from pathlib import Path
from string import Template
from typing import Any

from steerscope import progress
from steerscope.errors import SteerscopeError
from steerscope.version import __version__

_HERE = Path(__file__).parent
_IGNORED = ["/dist/", "/.dist.steerscope-*"]


class _Workflow(Template):
    delimiter = "@"
    # Pinned actions are written name@commit, so only @{name} is a placeholder.
    idpattern = "(?!)"
    braceidpattern = "[a-z]+"


def start_project(folder: Path, github_pages: bool) -> list[Path]:
    """Returns what it wrote. A file that exists is never overwritten."""
    files = {"site.toml": (_HERE / "site.toml").read_text(encoding="utf-8")}
    if github_pages:
        files |= {".github/workflows/pages.yml": _workflow(), ".github/requirements.txt": _requirements()}
    missing = {folder / name: text for name, text in files.items() if not (folder / name).exists()}
    if not missing:
        raise SteerscopeError(f"{folder / 'site.toml'} exists already, and was left alone.")
    for path, text in missing.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    _ignore_output(folder / ".gitignore")
    return list(missing)


def _ignore_output(gitignore: Path) -> None:
    with gitignore.open("a+", encoding="utf-8", errors="replace") as file:
        file.seek(0)
        present = file.read()
        if lines := [line for line in _IGNORED if line not in present.splitlines()]:
            file.write(("\n" if present else "") + "\n".join(lines) + "\n")


def _workflow() -> str:
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    template = _Workflow((_HERE / "pages.yml").read_text(encoding="utf-8"))
    return template.safe_substitute(python=python, torch=_release("torch"))


def _requirements() -> str:
    """This Steerscope and the versions of its dependencies that are installed here."""
    needed = [line for line in distribution("steerscope").requires or [] if ";" not in line]
    names = [re.split(r"[^\w.-]", line)[0] for line in needed]
    origin = json.loads(distribution("steerscope").read_text("direct_url.json") or "{}")
    return "\n".join([own_requirement(origin), *(f"{name}=={_release(name)}" for name in names)]) + "\n"


def own_requirement(origin: dict[str, Any]) -> str:
    """Never the bare name, which could be someone else's package on an index."""
    if origin.get("url", "").startswith("https://"):
        vcs = origin.get("vcs_info")
        return "steerscope @ " + (
            f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
        )
    wheel = f"vendor/steerscope-{__version__}-py3-none-any.whl"
    progress.say(
        f"GitHub cannot reach the place that Steerscope was installed from, so commit its wheel as {wheel}. "
        "`pip wheel --no-deps --wheel-dir vendor PATH_TO_STEERSCOPE` makes it."
    )
    return f"./{wheel}"


def _release(package: str) -> str:
    return version(package).partition("+")[0]
