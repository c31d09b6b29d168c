"""What a finished build tells the person who ran it."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from steerscope.export.assets import ASSET_FOLDER
from steerscope.site.build import BuiltSite
from steerscope.site.manifest import Lens, Manifest
from steerscope.site.publish import files_under

GITHUB_PAGES_BYTES = 10**9


def summarise(site: BuiltSite) -> str:
    """What `steerscope site` prints about the `site` that it built."""
    sections = (_sizes(site), _sliders(site), _showcases(site), _next_steps(site))
    return "\n\n".join(filter(None, ("\n".join(section) for section in sections)))


def _sizes(site: BuiltSite) -> Iterator[str]:
    manifest = site.manifest
    written = [name for name in files_under(site.folder) if not name.startswith(".")]
    total = sum((site.folder / name).stat().st_size for name in written)
    yield f"Built {site.folder} ({_megabytes(total)}) from {manifest.source.name}."
    yield (
        "The page opens on recorded runs. A visitor who runs a prompt downloads about "
        f"{_megabytes(_download_bytes(manifest))}, once."
    )
    for name, lens in manifest.lenses.items():
        if lens.translator and name != manifest.default_lens:
            yield f"Switching on the {name} lens adds {_megabytes(_lens_bytes(lens))}."
        if lens.rough:
            yield f"{lens.title}: a rough fit, and labelled so. A first build on a GPU fits it well."
    if total > GITHUB_PAGES_BYTES and not manifest.assets_url:
        yield "That is more than the 1 GB that GitHub Pages allows. There, set `weights_url`."
    if site.quick:
        yield "This is a draft, with plainly rounded weights and fewer lenses. To publish, drop --quick."


def _sliders(site: BuiltSite) -> Iterator[str]:
    for slider in site.manifest.sliders:
        if calibration := site.calibrations.get(slider.name):
            yield from calibration.summary()
        elif slider.word:
            continue
        else:
            yield f"{slider.name}: uncalibrated"
        checked = site.check.sides.get(slider.name, {}) if site.check else {}
        if not all(side.holds for side in checked.values()):
            yield "  It does clearly worse on this build's weights. Run `steerscope calibrate`."
    if words := site.manifest.words:
        unusable = "no usable range" if words.evidence else "uncalibrated"
        yield f"Any word: {f'usable up to {words.usable[1]:g}' if words.usable else unusable}"
    unproven = [
        f"{slider.name} towards {side.label} ({side.verdict})"
        for slider in site.manifest.sliders
        for side in (slider.low, slider.high)
        if side.verdict in ("fails", "inconclusive")
    ]
    if unproven:
        yield f"Not shown to beat their controls, and marked so on the page: {', '.join(unproven)}."


def _showcases(site: BuiltSite) -> Iterator[str]:
    if site.unshown:
        yield f"No prompt that was tried plainly shows {', '.join(site.unshown)}."
        yield "To try other prompts, set `low_example`, `high_example` or [[swap]]."


def _next_steps(site: BuiltSite) -> Iterator[str]:
    manifest = site.manifest
    yield f"View it:     {_own_command()} preview {shlex.quote(str(site.folder))}"
    yield f"Publish it:  upload {site.folder} to any static host, or see `steerscope init --github-pages`."
    if manifest.assets_url:
        yield (
            f"The page fetches the model from {manifest.assets_url}{ASSET_FOLDER}/, so upload "
            f"{site.folder / ASSET_FOLDER} there and allow CORS. The site can do without that folder."
        )
    yield (
        "Publishing makes public the model's weights, the sliders' vectors, the example prompts and their "
        "replies, and the test prompts and replies on the evidence page."
    )
    if licence := manifest.source.licence:
        yield f"The model's licence is {licence}. licences.txt credits it."
    else:
        yield "The model states no licence. Make sure that you may publish it, and name one with `licence`."


def _download_bytes(manifest: Manifest) -> int:
    graphs = [graph for _, graph in manifest.network.graphs.float16]
    vectors = [
        asset for slider in manifest.sliders for asset in (slider.vectors, slider.low_vectors) if asset
    ]
    needed = [manifest.network.weights.asset, manifest.runtime.webgpu, manifest.tokenizer.definition]
    lens = _lens_bytes(manifest.lenses[manifest.default_lens])
    return lens + sum(asset.size for asset in (*needed, *graphs, *vectors))


def _lens_bytes(lens: Lens) -> int:
    return lens.translator.graph.size + lens.translator.weights.asset.size if lens.translator else 0


def _own_command() -> str:
    """In a checkout, the command lies in an environment that is not active."""
    return (
        "steerscope"
        if shutil.which("steerscope")
        else shlex.quote(str(Path(sys.executable).with_name("steerscope")))
    )


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 1e7 else f"{size / 1e6:.1f} MB"
