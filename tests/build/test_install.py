"""Installs the last commit as a stranger would. Only the dependencies are borrowed, to save gigabytes."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from build.environment import ROOT
from steerscope.site.config import EXAMPLES
from tests.support.hosts import serve

GIT_URL = f"git+{ROOT.as_uri()}"
PIP = [sys.executable, "-m", "pip", "--quiet"]
REPLY = """async (prompt) => {
  const { load } = await import("./steerscope.js");
  const model = await load({ backend: "cpu" });
  const ids = [];
  for await (const step of model.generate({ messages: [{ role: "user", content: prompt }], maxTokens: 4 })) {
    ids.push(step.rows[0].id);
  }
  const manifest = await (await fetch("manifest.json")).json();
  const recorded = await (await fetch(manifest.page.examples[0].unsteered.paths.raw)).json();
  return [ids, recorded.ids.slice(0, 4)];
}"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_makes_a_working_site(source, tiny_llama, tmp_path, page):
    home, project = tmp_path / "environment", tmp_path / "project"
    venv.create(home, symlinks=True)
    without_node = os.environ | {"PATH": str(home / "bin"), "PYTHONPATH": ""}
    install = [*PIP, "--python", home / "bin/python", "install", "--no-deps"]
    if source == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, GIT_URL], check=True)
        subprocess.run([*install, *tmp_path.glob("*.whl")], env=without_node, check=True)
    else:
        subprocess.run([*install, GIT_URL], check=True)
    [packages] = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def run(*command):
        return subprocess.check_output(command, cwd=project, env=without_node, text=True)

    project.mkdir()
    assert run("python", "-c", "import steerscope; print(steerscope.__file__)").startswith(str(home))
    assert list(packages.glob("steerscope/methods/lenses/packaged/*.jacobian"))
    run("steerscope", "init", "--github-pages")
    config = project / "site.toml"
    config.write_text(config.read_text().replace("HuggingFaceTB/SmolLM2-360M-Instruct", str(tiny_llama)))
    assert "steerscope preview dist" in run("steerscope", "site", "--quick")

    with serve(project / "dist") as host:
        page.goto(host.blank_url)
        live, recorded = page.evaluate(REPLY, EXAMPLES[0])
    assert live == recorded
