"""Replaces a site in one step, so that a build which fails or is killed leaves the last good one."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from steerscope.errors import SteerscopeError

# Lists what the build wrote. It marks the folder as a site, and tells the user's own files from ours.
INVENTORY = ".steerscope-files"


def check_replaceable(out: Path) -> None:
    """Refuses an `out` that a build must not replace."""
    if out.exists() and not out.is_dir():
        raise SteerscopeError(f"{out} is a file. Give --out a new or empty folder.")
    if out.resolve().is_mount():
        raise SteerscopeError(
            f"{out} is a mount point, which cannot be replaced. "
            f"Give --out a folder inside it, such as {out / 'site'}."
        )
    if out.is_dir() and any(out.iterdir()) and not (out / INVENTORY).is_file():
        raise SteerscopeError(
            f"{out} is not empty and is not a Steerscope site, so it was left alone. "
            "Give --out a new or empty folder."
        )
    if Path.cwd().is_relative_to(out.resolve()):
        raise SteerscopeError(
            f"The build replaces {out.resolve()}, and you are working inside it. "
            f"Run it from {out.resolve().parent}, with --out {out.resolve().name}."
        )


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `out` if the block ends well.

    Files that the user has added to the old site, such as CNAME or .git, are kept.
    """
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    lock, draft, aside = (out.with_name(f".{out.name}.steerscope-{role}") for role in ("lock", "new", "old"))
    with FileLock(lock):
        _tidy(out, draft, aside)
        try:
            draft.mkdir()
            yield draft
            check_replaceable(out)
            (draft / INVENTORY).write_text("\n".join(sorted(files_under(draft))), encoding="utf-8")
            if (out / INVENTORY).exists():
                _keep_additions(out, draft)
            if not _exchange(draft, out):
                if out.exists():
                    out.rename(aside)
                draft.rename(out)
        finally:
            _tidy(out, draft, aside)


def files_under(folder: Path) -> list[str]:
    """The paths of all files under `folder`, relative to it."""
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def copy_files(source: Path, target: Path) -> None:
    """Unlike copytree, it stops at the first error and keeps that error's number."""
    for name in files_under(source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)


def _tidy(out: Path, draft: Path, aside: Path) -> None:
    """Also mends what a killed build left."""
    if aside.exists() and not out.exists():
        aside.rename(out)
    for folder in (draft, aside):
        shutil.rmtree(folder, ignore_errors=True)


def _keep_additions(old: Path, new: Path) -> None:
    written = {old / name for name in (old / INVENTORY).read_text(encoding="utf-8").splitlines()}
    written.add(old / INVENTORY)
    folders = {parent for path in written for parent in path.parents}
    for path in old.rglob("*"):
        if path in written or path in folders:
            continue
        copy = new / path.relative_to(old)
        if path.is_dir() and not path.is_symlink():
            copy.mkdir(parents=True, exist_ok=True)
        else:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy, follow_symlinks=False)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two folders atomically where the system can, which Python has no call for."""
    if os.name != "posix":
        return False
    system = ctypes.CDLL(None)
    working_folder, swap = -100, 2
    if hasattr(system, "renameat2"):
        return bool(system.renameat2(working_folder, bytes(first), working_folder, bytes(second), swap) == 0)
    return hasattr(system, "renamex_np") and system.renamex_np(bytes(first), bytes(second), swap) == 0
