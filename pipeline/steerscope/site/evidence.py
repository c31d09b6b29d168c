"""The evidence page: what was measured of a site's sliders, weights and lens. It runs no script."""

import base64
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import jinja2

from steerscope.evaluation import Calibration, conduct, verdicts
from steerscope.evaluation.check import Check
from steerscope.quantise import Fidelity
from steerscope.site.bundled import BUNDLE
from steerscope.site.manifest import Manifest

PAGE = "evidence.html"
CHARTS = "evidence-charts"
_SWEARING = re.compile(
    r"fuck|shit|\b(god)?damn|\b(bitch|bastard|cunt|piss|crap|whore|slut|wank|bollock|asshole|arsehole)|\b(ass|dick)\b",
    re.IGNORECASE,
)


def evidence_url(name: str) -> str:
    """Where the slider `name` stands on the evidence page, relative to the site."""
    return f"{PAGE}#{_anchor(name)}"


def render_evidence(
    out: Path,
    manifest: Manifest,
    calibrations: Mapping[str, Calibration],
    fidelity: Fidelity,
    check: Check | None,
    weights: str,
) -> None:
    """`calibrations` go by slider name. A slider without one is listed as uncalibrated.

    `weights` is the digest of the site's own, on which `check` was run.
    """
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
    }
    environment.tests["swearing"] = _SWEARING.search
    html = environment.get_template(f"{PAGE}.j2").render(
        manifest=manifest,
        stylesheets=[path for path in manifest.scripts if path.endswith("page.css")],
        calibrations=calibrations,
        charts={name: _write_charts(out, calibration) for name, calibration in calibrations.items()},
        fidelity=fidelity,
        check=check,
        weights=weights,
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


def _signed(strength: float) -> str:
    return f"{strength:+g}".replace("-", "−") if strength else "0"
