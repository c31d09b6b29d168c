import io
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.text import Text
from rich.console import Console

import steerscope as ss
from steerscope.evaluation import Calibration
from steerscope.evaluation.store import SHIPPED
from tests.support.yardstick import random_direction

PROMPT = "If the class is a name"
AWKWARD = "$\\bad{$中"


@pytest.fixture(scope="module")
def results(tiny_model):
    grid = tiny_model.lens(PROMPT, raw=True, position="all", track=[" value"], top=2)
    return {
        "grid": grid,
        "ladder": grid.at(-1),
        "trace": tiny_model.trace(PROMPT, "If the object is a name", " value", " type", raw=True),
        "readings": tiny_model.read(PROMPT, {"along": random_direction(tiny_model)}),
        "capture": tiny_model.capture([PROMPT, "Hi"], [0, 2], "all"),
        "one row": tiny_model.capture(PROMPT),
        "sweep": Calibration.model_validate_json(min(SHIPPED.glob("*.json")).read_bytes()),
    }


def drawn_texts(figure):
    figure.savefig(io.BytesIO(), dpi=40)
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("name", ["grid", "trace", "readings", "capture", "one row", "sweep"])
def test_a_result_draws_itself_in_a_notebook(results, name):
    assert results[name]._repr_png_()[0].startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error")
def test_tokens_and_names_are_drawn_as_text(results):
    ladder, trace, readings = (results[name] for name in ("ladder", "trace", "readings"))
    for figure in (
        replace(ladder, tokens=[[AWKWARD] * 2] * 4, tracked=[AWKWARD]).plot(),
        replace(results["grid"], prompt_tokens=[AWKWARD] * 7).plot(),
        replace(trace, tokens=[AWKWARD] * len(trace.tokens), answer=AWKWARD).plot(),
        replace(readings, tokens=[AWKWARD] * len(readings), values={AWKWARD: readings["along"]}).plot(),
        results["capture"].plot(labels=[AWKWARD, "other"]),
    ):
        assert any("$\\bad{$" in text for text in drawn_texts(figure))


def test_a_tracked_tokens_plot_holds_its_ranks(results):
    grid = results["grid"]
    assert {f"{rank:,}" for rank in grid.tracked_ranks.flat} <= set(drawn_texts(grid.plot(" value")))
    with pytest.raises(ss.SteerscopeError, match="was not tracked"):
        grid.plot(" type")
    with pytest.raises(ss.SteerscopeError, match="2 texts but 1 labels"):
        results["capture"].plot(labels=[True])


def test_a_lenss_table_has_top_and_tracked_tokens(results):
    grid, table = results["grid"], results["grid"].to_pandas()
    assert table[table["rank"] == 1].token_id.tolist() == grid.ids[..., 0].ravel().tolist()
    tracked = table[table.tracked].pivot(index="position", columns="layer", values="rank")
    assert tracked.to_numpy().tolist() == grid.tracked_ranks[..., 0].tolist()
    assert (
        results["ladder"]
        .to_pandas()
        .equals(table[table.position == grid.position[-1]].reset_index(drop=True))
    )


def test_scores_are_shown_as_probabilities_only_at_the_last_level(tiny_model, tiny_jacobian):
    grid = tiny_model.lens(PROMPT, raw=True, position="all", track=[" value"], top=2, jacobian=tiny_jacobian)
    ladder = replace(grid.at(-1), tokens=[["a", "b"]] * 4)
    with (console := Console(width=200)).capture() as terminal:
        console.print(ladder)
    for shown in (repr(ladder), ladder._repr_html_(), terminal.get(), " ".join(drawn_texts(ladder.plot()))):
        assert set(re.findall(r"\d+%", shown)) <= {
            f"{probability:.0%}" for probability in (*ladder.probs[-1], *ladder.tracked_probs[-1])
        }
        assert all(f"{score:z.1f}" in shown for score in ladder.scores[:-1].flat)
        assert "Jacobian lens, rough fit" in shown and "not probabilities" in shown and "first" not in shown
    assert not any("likelier" in text for text in drawn_texts(grid.plot()))
    table = grid.to_pandas()
    assert table.probability.notna().equals(table.layer == 2)
    assert table[table["rank"] == 1].score.tolist() == grid.scores[..., 0].ravel().tolist()


def test_the_other_tables_hold_their_results(results):
    trace, readings, capture, sweep = (results[name] for name in ("trace", "readings", "capture", "sweep"))
    assert np.array_equal(
        trace.to_pandas().pivot(index="layer", columns="position", values="effect"), trace.effects
    )
    assert readings.to_pandas().along.tolist() == readings["along"].tolist()
    rows = capture.to_pandas().query("layer == 2")
    assert np.array_equal(np.stack(rows.activation), capture[2]) and rows.token.tolist() == capture.tokens
    high = sweep.to_pandas().query("setting == 'direction' and side == 'high'")
    assert high.score.tolist() == [point.score.mean for point in sweep.high.curve]
