"""axe-core on the page as it stands, light on a laptop and dark on a phone."""

from pathlib import Path

AXE = Path(__file__).parents[2] / "web/node_modules/axe-core/axe.min.js"
FIND_VIOLATIONS = "axe.run({ preload: false, resultTypes: ['violations'] }).then(found => found.violations)"


def assert_accessible(page):
    if page.evaluate("typeof axe") == "undefined":
        page.evaluate(AXE.read_text(encoding="utf-8"))
    for scheme, width in (("light", 1280), ("dark", 360)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        violations = page.evaluate(FIND_VIOLATIONS)
        assert not violations, [
            (v["id"], v["nodes"][0]["html"], v["nodes"][0]["failureSummary"]) for v in violations
        ]
        assert page.evaluate("document.documentElement.scrollWidth") == width
