import subprocess
import sys

HELP = """
import sys
from steerscope.cli import app
app(["--help"], standalone_mode=False)
print(sorted({"torch", "transformers", "numpy", "pydantic", "huggingface_hub"} & set(sys.modules)))
"""


def test_help_lists_the_commands_and_imports_nothing_slow():
    *usage, slow = subprocess.check_output([sys.executable, "-c", HELP], text=True).splitlines()
    commands = {
        "init",
        "site",
        "preview",
        "export",
        "lens",
        "pairs",
        "direction",
        "generate",
        "sweep",
        "serve",
    }
    assert commands <= {line.split()[0] for line in usage if line.strip()}
    assert slow == "[]"


def test_a_mistake_gives_a_message_and_no_traceback(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "steerscope", "site"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "Error: There is no file site.toml. `steerscope init` writes one to start from.\n"
