"""The benchmark's workings. No time is asserted."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.browser import chromium_path

ROOT = Path(__file__).parents[2]


def test_a_peer_that_fails_costs_only_its_own_cases(playwright, tiny_site, tmp_path):
    (tmp_path / "peers.json").write_text('{"dtype": "q4"}')
    # -S leaves only the standard library importable.
    command = [sys.executable, "-S", "-m", "bench.browser", tiny_site, "--peers", tmp_path, "--out", tmp_path]
    options = ["--backend=cpu", "--rounds=2", "--tokens=4", "--only=speed/short/(wllama|.*2-row/lens)"]
    run = subprocess.run(
        [*command, *options, "--browser", chromium_path(playwright)], cwd=ROOT, capture_output=True, text=True
    )

    cases = json.loads((tmp_path / "results.json").read_text())["cases"]
    assert run.returncode == 1, run.stderr
    assert "wllama.js" in cases["speed/short/wllama"]["errors"][0]
    ours = cases["speed/short/steerscope/float32/2-row/lens"]
    assert (ours["samples"]["tokens"], ours["errors"]) == ([4, 4], [])
    assert "| short/steerscope/float32/2-row/lens |" in run.stdout
    assert "it ran on the CPU" in run.stdout
