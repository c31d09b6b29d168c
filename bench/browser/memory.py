"""Memory as the operating system sees it. Without Linux's /proc, or nvidia-smi, the figures are left out."""

import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PROC = Path("/proc")
SAMPLE_SECONDS = 0.025


@contextmanager
def peak_memory(browser_pid: int) -> Iterator[dict[str, float]]:
    """Fills a dict with the largest rise in resident memory: of the pages' processes, and of the browser."""
    pids = _family(browser_pid)
    groups = {
        "pageMb": [pid for pid in pids if b"--type=renderer" in _read(pid, "cmdline")],
        "browserMb": pids,
    }
    before = {pid: _resident_mb(pid) for pid in pids}
    peaks: dict[str, float] = {}
    done = threading.Event()

    def sample() -> None:
        while any(before.values()) and not done.wait(SAMPLE_SECONDS):
            # An earlier page's process may still be shrinking, which must not count in this one's favour.
            rises = {pid: max(0, _resident_mb(pid) - before[pid]) for pid in pids}
            for name, members in groups.items():
                if members:
                    peaks[name] = max(peaks.get(name, 0), sum(rises[pid] for pid in members))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peaks
    finally:
        done.set()
        sampler.join()


def card_memory_mb() -> float | None:
    """All that is in use on the first NVIDIA card."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    mebibytes = subprocess.run(query, capture_output=True, text=True).stdout.strip()
    return int(mebibytes) * 2**20 / 1e6 if mebibytes.isdigit() else None


def _family(root: int) -> list[int]:
    parents = {pid: _status(pid, b"PPid:") for pid in (int(path.name) for path in PROC.glob("[0-9]*"))}
    family = [root]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return family


def _resident_mb(pid: int) -> float:
    return _status(pid, b"VmRSS:") * 1024 / 1e6


def _status(pid: int, field: bytes) -> int:
    lines = _read(pid, "status").splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(field)), 0)


def _read(pid: int, name: str) -> bytes:
    with suppress(OSError):
        return (PROC / str(pid) / name).read_bytes()
    return b""
