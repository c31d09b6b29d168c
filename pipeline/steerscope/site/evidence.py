"""The evidence page: what was measured of a site's sliders, words, lenses and weights. It runs no script."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import jinja2

from steerscope.evaluation import Calibration, conduct, verdicts
from steerscope.evaluation.check import Check
from steerscope.evaluation.words.results import WORKS_FROM, SwapReply, WordCalibration
from steerscope.methods.lenses import quality
from steerscope.methods.lenses.quality import LensQuality
from steerscope.quantise import Fidelity
from steerscope.site.bundled import BUNDLE
from steerscope.site.highlight import top_ids
from steerscope.site.manifest import Manifest, Recording

PAGE = "evidence.html"
WORDS_URL = f"{PAGE}#words"
CHARTS = "evidence-charts"
_SWEARING = re.compile(
    r"fuck|shit|\b(god)?damn|\b(bitch|bastard|cunt|piss|crap|whore|slut|wank|bollock|asshole|arsehole)|\b(ass|dick)\b",
    re.IGNORECASE,
)


def evidence_url(name: str) -> str:
    """Where the slider `name` stands on the evidence page, relative to the site."""
    return f"{PAGE}#{_anchor(name)}"


@dataclass(frozen=True)
class SampleStep:
    """One step of a reply, through every lens."""

    prompt: str
    before: str
    word: str
    top_tokens: dict[str, list[str]]
    """By lens, for each level."""


@dataclass(frozen=True)
class Findings:
    """All that a build measured."""

    calibrations: Mapping[str, Calibration]
    """By slider name. A slider without one is listed as uncalibrated."""
    check: Check | None
    words: WordCalibration | None
    lenses: Mapping[str, LensQuality]
    step: SampleStep
    fidelity: Fidelity
    weights: str
    """The digest of the site's own, on which `check` was run."""


def sample_step(site: Path, manifest: Manifest) -> SampleStep:
    """The highlight of the first example's unsteered reply, from the recordings in `site`."""
    example = manifest.page.examples[0]
    paths = example.unsteered.paths
    found = {name: Recording.model_validate_json((site / paths[name]).read_bytes()) for name in paths}
    texts, position = found[manifest.default_lens].texts, found[manifest.default_lens].highlight
    tops = {name: [one.labels[i] for i in top_ids(one, position)] for name, one in found.items()}
    return SampleStep(example.prompt, "".join(texts[:position]), texts[position], tops)


def render_evidence(out: Path, manifest: Manifest, findings: Findings) -> None:
    """Writes the page and its charts into `out`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(BUNDLE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "anchor": _anchor,
        "sha256": _sha256,
        "percent": "{:.0%}".format,
        "signed": _signed,
        "middle_third": quality.middle_third,
        "place": _place,
        "spread": _spread,
    }
    environment.tests["swearing"] = _SWEARING.search
    html = environment.get_template(f"{PAGE}.j2").render(
        manifest=manifest,
        stylesheets=[path for path in manifest.scripts if path.endswith("page.css")],
        charts={name: _write_charts(out, found) for name, found in findings.calibrations.items()},
        **vars(findings),
        swaps_by_question=_by_question(findings.words.swap_replies if findings.words else []),
        quality=quality,
        faded_below=quality.FADED_BELOW,
        words_work_from=WORKS_FROM,
        conduct=conduct,
        verdicts=verdicts,
    )
    (out / PAGE).write_text(html, encoding="utf-8")


def _write_charts(out: Path, calibration: Calibration) -> dict[str, str]:
    from steerscope.display.calibration_plot import draw_chart  # matplotlib is slow to import
    from steerscope.display.style import DARK, LIGHT

    (out / CHARTS).mkdir(exist_ok=True)
    stem = hashlib.sha256(calibration.model_dump_json().encode()).hexdigest()[:12]
    paths = {scheme: f"{CHARTS}/{stem}-{scheme}.svg" for scheme in ("light", "dark")}
    for path, theme in zip(paths.values(), (LIGHT, DARK), strict=True):
        draw_chart(calibration, out / path, theme, transparent=True)
    return paths


def _anchor(name: str) -> str:
    return f"slider-{quote(name, safe='')}"


def _sha256(text: str) -> str:
    """How a content security policy names an inline style."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _place(layers: list[int]) -> str:
    """Visitors count layers from 1, as the page does."""
    first, *rest = (layer + 1 for layer in layers)
    if len(rest) > 1 and rest[-1] - first == len(rest):
        return f"layers {first} to {rest[-1]}"
    return f"layer{'s' if rest else ''} {', '.join(map(str, (first, *rest)))}"


def _by_question(replies: list[SwapReply]) -> dict[str, list[SwapReply]]:
    groups = defaultdict(list)
    for reply in replies:
        groups[reply.question.replace(reply.word, "…")].append(reply)
    return groups


def _spread(items: list[object], count: int) -> list[object]:
    """Evenly spaced, so that samples are not chosen for how they came out."""
    places = {round(n * (len(items) - 1) / (count - 1)) for n in range(count)}
    return [item for place, item in enumerate(items) if place in places]


def _signed(strength: float) -> str:
    return f"{strength:+g}".replace("-", "−") if strength else "0"
