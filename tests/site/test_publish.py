import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from steerscope.errors import SteerscopeError
from steerscope.site import publish
from tests.support.commands import run

KILLED = """
import os, pathlib, signal, sys
from steerscope.site import publish

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

out, moment = pathlib.Path(sys.argv[1]), sys.argv[2]
with publish.replacing(out) as site:
    (site / "index.html").write_text("new")
    if moment == "while writing":
        die()
    if moment == "after the swap":
        publish._tidy = die
    if moment == "between two renames":
        rename = pathlib.Path.rename
        publish._exchange = lambda *_: False
        pathlib.Path.rename = lambda *paths: die(rename(*paths))
"""


def put(out, files):
    with publish.replacing(out) as site:
        for name, text in files.items():
            (site / name).parent.mkdir(exist_ok=True)
            (site / name).write_text(text)
            time.sleep(0.01)


def content(out):
    return {name: (out / name).read_text() for name in publish.files_under(out) if name != publish.INVENTORY}


def kill_a_build(out, moment):
    assert subprocess.run([sys.executable, "-c", KILLED, out, moment]).returncode < 0


@pytest.fixture
def out(tmp_path):
    put(tmp_path / "dist", {"index.html": "old", "scripts-1/page.js": "old"})
    return tmp_path / "dist"


@pytest.mark.parametrize("can_exchange", [True, False])
def test_the_new_site_replaces_the_old_entirely(out, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(publish, "_exchange", lambda *_: False)
    put(out, {"index.html": "new"})
    assert content(out) == {"index.html": "new"}
    assert not (out / "scripts-1").exists()
    assert [path.name for path in out.parent.glob("*/")] == ["dist"]


def test_files_that_the_user_added_outlive_rebuilds(out):
    (out / ".git/refs").mkdir(parents=True)
    (out / "CNAME").write_text("example.org")
    (out / "scripts-1/mine.js").write_text("mine")
    put(out, {"index.html": "new"})
    put(out, {"index.html": "newer"})
    assert content(out) == {"index.html": "newer", "CNAME": "example.org", "scripts-1/mine.js": "mine"}
    assert (out / ".git/refs").is_dir()


def test_a_foreign_folder_is_never_replaced(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/manifest.json").write_text("{}")
    with pytest.raises(SteerscopeError, match="not a Steerscope site"):
        put(tmp_path / "app", {"index.html": "new"})
    assert content(tmp_path / "app") == {"manifest.json": "{}"}


@pytest.mark.parametrize(("inside", "given"), [(".", "."), ("scripts-1", "..")])
def test_the_working_folder_is_refused_before_the_project_is_read(out, monkeypatch, inside, given):
    monkeypatch.chdir(out / inside)
    with pytest.raises(SteerscopeError, match=r"working inside it.*--out dist"):
        run("site", "absent.toml", "--out", given)


def test_a_mount_point_is_refused_before_the_project_is_read(out, monkeypatch):
    monkeypatch.setattr(type(out), "is_mount", lambda path: path == out.resolve())
    with pytest.raises(SteerscopeError, match=r"mount point.*inside it"):
        run("site", "absent.toml", "--out", out)
    publish.check_replaceable(out / "site")


def test_a_link_to_the_site_stays_a_link(out, tmp_path):
    (tmp_path / "www").symlink_to(out)
    put(tmp_path / "www", {"index.html": "new"})
    assert (tmp_path / "www").is_symlink()
    assert content(out) == {"index.html": "new"}


@pytest.mark.parametrize(("moment", "survivor"), [("while writing", "old"), ("after the swap", "new")])
def test_a_killed_build_leaves_a_whole_site(out, moment, survivor):
    kill_a_build(out, moment)
    assert set(content(out).values()) == {survivor}
    put(out, {"other.html": "newest"})
    assert content(out) == {"other.html": "newest"}


def test_without_an_atomic_swap_the_next_build_restores_the_old_site(out):
    kill_a_build(out, "between two renames")
    with pytest.raises(RuntimeError), publish.replacing(out):
        raise RuntimeError
    assert set(content(out).values()) == {"old"}


def test_two_builds_at_once_never_mix(out):
    sites = [{f"{name}{number}": name for number in range(5)} for name in "ab"]
    with ThreadPoolExecutor() as builds:
        list(builds.map(put, [out, out], sites))
    assert content(out) in sites
