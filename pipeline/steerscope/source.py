"""Steerscope's own code, as one of the inputs of whatever it stores for reuse."""

import ast
import hashlib
import io
import tokenize
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent


@cache
def code_digest(*parts: str, without: tuple[str, ...] = ()) -> str:
    """Of some files and folders of the package, such as "model". Prose and line endings do not count."""
    hashed = hashlib.sha256()
    for name in sorted(_files(parts) - _files(without)):
        text = (_PACKAGE / name).read_text(encoding="utf-8")
        hashed.update(repr((name, _without_prose(text) if name.endswith(".py") else text)).encode())
    return hashed.hexdigest()[:20]


def _files(parts: tuple[str, ...]) -> set[str]:
    paths = [_PACKAGE / part for part in parts]
    files = [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
    return {file.relative_to(_PACKAGE).as_posix() for file in files}


def _without_prose(code: str) -> list[str]:
    """As lines, because syntax trees and tokens differ between versions of Python."""
    lines = code.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column].rstrip()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # a docstring
            for row in range(node.lineno, (node.end_lineno or 0) + 1):
                lines[row - 1] = lines[row - 1][: node.col_offset].strip() if row == node.lineno else ""
    return [line for line in lines if line]
