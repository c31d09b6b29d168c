"""usage: python -m build TASK [ARGS]

site    set up, then `steerscope site ARGS`
test    set up, a browser too, then run linters, type checkers and every test (ARGS go to pytest)
check   the same, without the tests that pytest runs
bench   set up, then measure a built site in a browser (ARGS go to bench.browser; by default, dist)
lock    pin what .venv holds now in requirements.lock
"""

import subprocess
import sys
import time

from build import environment
from build.environment import ROOT, npm, tool
from build.programs import install_test_programs


def site(arguments: list[str]) -> int:
    environment.set_up()
    # From the caller's folder, to which their paths are relative.
    return subprocess.call([tool("steerscope"), "site", *arguments])


def test(arguments: list[str]) -> int:
    environment.set_up(development=True)
    install_test_programs()
    return _run_all(_checks() | {"pytest": [tool("pytest"), *arguments]})


def check(_: list[str]) -> int:
    environment.set_up(development=True)
    return _run_all(_checks())


def bench(arguments: list[str]) -> int:
    environment.set_up()
    return subprocess.call([tool("python"), "-m", "bench.browser", *(arguments or ["dist"])], cwd=ROOT)


def lock(_: list[str]) -> int:
    environment.write_lock()
    return 0


def _checks() -> dict[str, list[str]]:
    return {
        "ruff": [tool("ruff"), "check"],
        "ruff format": [tool("ruff"), "format", "--check"],
        "import-linter": [tool("lint-imports")],
        "mypy": [tool("mypy")],
        "Biome and tsc": npm("run", "check"),
        "Vitest": npm("test"),
    }


def _run_all(commands: dict[str, list[str]]) -> int:
    """One failure does not hide the next."""
    failed = []
    for name, command in commands.items():
        print(f"\n== {name}", flush=True)
        started = time.monotonic()
        if subprocess.call(command, cwd=ROOT) != 0:
            failed.append(name)
        print(f"== {name} took {time.monotonic() - started:.0f} s", flush=True)
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nEverything passed.")
    return 1 if failed else 0


def main() -> int:
    tasks = {task.__name__: task for task in (site, test, check, bench, lock)}
    name, *arguments = sys.argv[1:] or [""]
    if name not in tasks:
        print(__doc__, end="")
        return 0 if name in ("-h", "--help") else 2
    try:
        return tasks[name](arguments)
    except subprocess.CalledProcessError as error:
        sys.exit(f"Setting up failed at: {' '.join(error.cmd)}")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
