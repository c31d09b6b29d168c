"""Puts the web bundle into the wheel. hatch loads this file on its own, so it cannot import `build`."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        web, npm = Path(self.root, "web"), shutil.which("npm")
        if not npm:
            raise SystemExit("Installing Steerscope from source needs Node 20 or newer. Its wheel does not.")
        if not (web / "node_modules").is_dir():
            subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=web, check=True)
        subprocess.run([npm, "run", "bundle"], cwd=web, check=True)
