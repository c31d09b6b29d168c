"""The browser's files, which `npm run bundle` puts into the package."""

import shutil
from pathlib import Path

from steerscope.errors import SteerscopeError
from steerscope.export.assets import write_asset
from steerscope.site.cache import digest
from steerscope.site.manifest import Runtime
from steerscope.site.publish import copy_files, files_under

BUNDLE = Path(__file__).with_name("bundle")


def check_bundle() -> None:
    """Refuses an installation that lacks the browser's files."""
    if not (BUNDLE / "scripts/steerscope.js").is_file():
        raise SteerscopeError(
            "This Steerscope lacks its browser files. In a checkout, `python -m build site` makes them."
        )


def write_runtime(site: Path) -> Runtime:
    """In chunks like the weights, because one file is larger than some hosts allow."""
    webgpu, cpu = (
        write_asset((BUNDLE / f"runtime/{name}.wasm").read_bytes(), site) for name in ("webgpu", "cpu")
    )
    return Runtime(webgpu=webgpu, cpu=cpu)


def write_scripts(site: Path) -> Path:
    """Their folder is named by their content, so no cache can serve old scripts beside new ones."""
    source = BUNDLE / "scripts"
    version = digest({name: digest((source / name).read_bytes()) for name in sorted(files_under(source))})
    folder = site / f"scripts-{version[:12]}"
    copy_files(source, folder)
    (site / "steerscope.js").write_text(f'export * from "./{folder.name}/steerscope.js";\n', encoding="utf-8")
    for name in ("steerscope.d.ts", "offline.js"):
        shutil.copyfile(BUNDLE / name, site / name)
    return folder
