"""A calibration as files for a paper or a spreadsheet."""

from pathlib import Path

from steerscope.display.calibration_csv import as_csv
from steerscope.display.calibration_plot import draw_chart
from steerscope.evaluation.results import Calibration
from steerscope.evaluation.store import write_calibration


def write_report(calibration: Calibration, folder: Path) -> None:
    write_calibration(calibration, folder / "sweep.json")
    (folder / "sweep.csv").write_text(as_csv(calibration), encoding="utf-8", newline="")
    for ending in ("svg", "png"):
        draw_chart(calibration, folder / f"sweep.{ending}")
