"""The programs that the tests drive."""

import os
import shutil
import sys
from pathlib import Path

from build.environment import run, tool

PROGRAMS = ("chromium", "firefox-esr", "git", "nginx")


def install_test_programs() -> None:
    """As root on Debian, all of them. Elsewhere only a Chromium, since the system is not ours to change."""
    missing = [program for program in PROGRAMS if not shutil.which(program)]
    # Mesa's software Vulkan is what gives Firefox a WebGPU with float16.
    if not any(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")):
        missing.append("mesa-vulkan-drivers")
    if missing and _is_root_on_debian():
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "--yes"]
        run([*apt, "update"])
        run([*apt, "install", "--no-install-recommends", *missing])
        return
    if "chromium" in missing:
        missing.remove("chromium")
        run([tool("playwright"), "install", "chromium"])
    if missing:
        print(f"Not installed, so their tests will be skipped: {', '.join(missing)}", file=sys.stderr)


def _is_root_on_debian() -> bool:
    release = Path("/etc/os-release")
    return release.exists() and "ID=debian" in release.read_text().split() and os.geteuid() == 0
