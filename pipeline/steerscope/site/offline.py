"""Tells a site's service worker which files a returning visitor needs offline."""

import hashlib
import json
from collections.abc import Container
from pathlib import Path

from steerscope.export.assets import ASSET_FOLDER

WORKER = "offline.js"
_NEEDLESS = {WORKER, "404.html", "card.png", "README.md"}


def stamp_offline_worker(site: Path, without: Container[str] = ()) -> None:
    """Call it once, on a freshly copied worker, when every other file is in place. `without` lists paths."""
    files = sorted(
        path.relative_to(site).as_posix()
        for path in site.rglob("*")
        if path.is_file() and _is_needed(path.relative_to(site))
    )
    files = [name for name in files if name not in without]
    version = hashlib.sha256()
    for name in files:
        version.update(name.encode() + (site / name).read_bytes())
    snapshot = json.dumps({"version": version.hexdigest()[:16], "files": files})
    worker = site / WORKER
    worker.write_bytes(f"const SNAPSHOT = {snapshot};\n".encode() + worker.read_bytes())


def _is_needed(path: Path) -> bool:
    """The engine stores assets itself. Many hosts hide dotfiles, and one missing file spoils a snapshot."""
    return not (
        path.parts[0] == ASSET_FOLDER
        or path.name in _NEEDLESS
        or path.name.startswith(".")
        or path.name.endswith(".d.ts")
    )
