"""Runs a tutorial as a reader would: its blocks in order, in an empty folder.

A python or sh block is run, a block with `title="NAME"` is saved under that name, and `<!-- not run -->`
skips the block below it. To draw a page's pictures again, on the real model:

python -m tests.docs.tutorials docs/tutorials/fact.md
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

from tests.support.server import serve_command

FOLDER = Path(__file__).parents[2] / "docs" / "tutorials"
BLOCK = re.compile(r'^(<!-- not run -->\n)?```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PICTURE = re.compile(r"!\[[^\]]*\]\(([^)]+)\)")
MODEL = re.compile(r"HuggingFaceTB/SmolLM2-\w+-Instruct")
SERVER = "http://127.0.0.1:8000"


def run_page(page, folder, model=None):
    """Returns the code that ran. `model` takes the place of the page's own."""
    text = page.read_text(encoding="utf-8")
    text = MODEL.sub(Path(model).as_posix(), text) if model else text
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    names, url, ran = {"__name__": "__main__"}, SERVER, []
    with chdir(folder), ExitStack() as servers:
        for skipped, language, title, code in BLOCK.findall(text):
            code = code.replace(SERVER, url)
            if title:
                Path(title).write_text(code, encoding="utf-8")
            if skipped or title or language not in ("python", "sh"):
                continue
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            elif code.startswith("steerscope serve "):
                arguments = shlex.split(code.replace("\\\n", ""), comments=True)[2:]
                url, _ = servers.enter_context(serve_command(*arguments, log=Path("server.log")))
            else:
                subprocess.run(["bash", "-ec", code], check=True, env=os.environ | {"PATH": path})
            ran.append(code)
    return ran


def pictures(page):
    return PICTURE.findall(page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    page = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        run_page(page, folder)
        for name in pictures(page):
            if (drawn := Path(folder, name)).exists():
                print(shutil.copyfile(drawn, page.parent / name))
