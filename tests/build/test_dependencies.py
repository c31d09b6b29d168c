"""The install tests borrow this environment's packages, so here is the proof that none is undeclared."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from build.environment import LOCK, ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PACKAGE = ROOT / "pipeline/steerscope"
EXTRAS_OF = {"server": ["serve", "ray"], "edsl": ["edsl"]}
COMPANIONS = {"pydantic-core": "pydantic", "starlette": "fastapi", "markupsafe": "jinja2"}


def declared(*extras):
    lines = PROJECT["dependencies"] + [x for extra in extras for x in PROJECT["optional-dependencies"][extra]]
    return {canonicalize_name(needed.name): needed for needed in map(Requirement, lines)}


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_a_declared_dependency():
    providers = packages_distributions()
    undeclared = set()
    for file in PACKAGE.rglob("*.py"):
        allowed = declared(*EXTRAS_OF.get(file.relative_to(PACKAGE).parts[0].removesuffix(".py"), []))
        for module in set(imported_by(file)) - sys.stdlib_module_names - {"steerscope"}:
            names = map(canonicalize_name, providers[module])
            if not any(COMPANIONS.get(name, name) in allowed for name in names):
                undeclared.add((module, file.name))
    assert undeclared == set()


def test_the_lock_pins_every_dependency_within_its_range():
    pins = dict(line.split("==") for line in LOCK.read_text().splitlines()[1:])
    pins = {canonicalize_name(name): version for name, version in pins.items()}
    needed = declared(*PROJECT["optional-dependencies"])
    del needed["steerscope"]
    assert [
        name for name, need in needed.items() if name not in pins or pins[name] not in need.specifier
    ] == []
