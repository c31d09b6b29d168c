"""Debian's Firefox, which Playwright cannot drive. On Mesa's lavapipe it has WebGPU with shader-f16."""

import shutil
import tempfile
from pathlib import Path

import pytest

from bench.browser.probe import run_probe

FIREFOX = "firefox-esr"

needs_firefox = pytest.mark.skipif(
    not (shutil.which(FIREFOX) and any(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*"))),
    reason="needs the Debian packages firefox-esr and mesa-vulkan-drivers",
)


def run_in_firefox(site, function, options=None):
    """What `function`, the source of an `async (siteUrl, options) => ...`, returns in a new profile."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "probe.js")
        script.write_text(f"export default {function};", encoding="utf-8")
        return run_probe(site, script, FIREFOX, options)
