"""A calibration as CSV: a row for each strength and for each control."""

import csv
import io
from collections.abc import Iterator

from steerscope.display import Result

# No column holds a model's or a user's text, so a spreadsheet finds no formula in any.
COLUMNS = (
    "setting",
    "strength",
    "score",
    "score_low",
    "score_high",
    "judged",
    "looping",
    "perplexity",
    "coherent",
    "side",
    "refusing",
    "answering",
    "usable",
    "cross_validated",
)


def as_csv(calibration: Result) -> str:
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    writer.writerows(_rows(calibration))
    return text.getvalue()


def _rows(calibration: Result) -> Iterator[dict[str, object]]:
    """A score is of its own side, so strength zero comes twice."""
    cross_validated = calibration.measure and calibration.measure.cross_validated
    for name, side in (("low", calibration.low), ("high", calibration.high)):
        shared = {"side": name, "cross_validated": cross_validated}
        for point in sorted(side.curve, key=lambda point: point.strength):
            yield {
                "setting": "direction",
                "strength": point.strength,
                **_score(point.score),
                "looping": f"{point.looping.mean:.4g}",
                "perplexity": f"{point.perplexity:.4g}",
                "coherent": point.coherent,
                "refusing": f"{point.refusing.mean:.4g}",
                "answering": f"{point.answering.mean:.4g}",
                "usable": point.coherent and abs(point.strength) <= abs(side.usable),
                **shared,
            }
        if side.controls:
            for number, control in enumerate(side.controls.random, 1):
                yield {"setting": f"random {number}", "strength": side.tested, **_score(control), **shared}
            prompted = _score(side.controls.prompted)
            yield {"setting": f"{name} system prompt", "strength": 0.0, **prompted, **shared}


def _score(estimate: Result) -> dict[str, object]:
    names = ("score", "score_low", "score_high", "judged")
    return dict(zip(names, estimate.model_dump().values(), strict=True)) if estimate else {}
