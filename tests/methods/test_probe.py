import numpy as np
import pytest
import torch

from steerscope.errors import SteerscopeError
from steerscope.methods.probes import Probe
from tests.core.examples import capture_of


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_a_planted_direction_is_recovered_from_badly_scaled_features():
    random = np.random.default_rng(0)
    scales, standard = np.logspace(-3, 3, 16), random.normal(size=(600, 2, 16))
    rows = ((standard + 20) * scales).astype(np.float32)
    planted = random.choice([-1, 1], 16) / scales
    labels = (standard[:, 1] * scales) @ planted > 0
    capture = capture_of(rows, layers=(1, 4))

    probe = Probe.fit(capture, labels)

    assert probe.layer == 4
    assert cosine(probe.direction.vectors[4], planted) > 0.99
    assert cosine(probe.weights * scales, planted * scales) > 0.99  # the small entries too
    assert np.mean((probe.score(capture) > 0.5) == labels) > 0.95
    assert probe.report.held_out.auc > 0.99
    assert probe.report.majority.accuracy < 0.6
    assert probe.report.shuffled.auc < 0.65
    assert np.linalg.norm(probe.steer(0.3).edits[0].vector) == pytest.approx(capture.norms[4])


@pytest.mark.parametrize("tie", ["prompt", "activation", "split_by"])
def test_memorising_related_rows_earns_nothing(tie):
    random = np.random.default_rng(1)
    family = np.repeat(np.arange(80), 3)
    rows = random.normal(size=(80, 1, 512))[family] + (tie != "activation") * random.normal(
        0, 0.01, (240, 1, 512)
    )
    prompts = [f"prompt {number}" for number in family] if tie == "prompt" else None
    labels = (random.random(80) < 0.5)[family]

    report = Probe.fit(capture_of(rows, prompts), labels, family if tie == "split_by" else None).report

    assert report.held_out.auc < 0.75
    assert not set(family[report.test_examples]) & set(np.delete(family, report.test_examples))
    assert report.test.rows == 3 * report.test.groups
    assert report.test.distinct == (report.test.rows if tie == "split_by" else report.test.groups)


@pytest.mark.parametrize("convert", [torch.tensor, lambda g: list(torch.tensor(g)), lambda g: np.c_[g, g]])
def test_groups_are_kept_apart_whatever_holds_them(convert):
    capture = capture_of(np.random.default_rng(0).normal(size=(24, 1, 4)))
    labels, groups = [True, False] * 12, [number // 2 for number in range(24)]
    assert Probe.fit(capture, labels, convert(groups)).report == Probe.fit(capture, labels, groups).report


def test_with_fewer_rows_than_dimensions_it_is_still_logistic_regression():
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows, labels = np.random.default_rng(2).normal(size=(40, 200)), np.arange(40) % 2 == 0
    rows[labels, :50] += 1
    probe = Probe.fit(capture_of(rows[:, None]), labels)
    seen = np.delete(np.arange(40), probe.report.test_examples)
    peer = make_pipeline(
        StandardScaler(), LogisticRegression(C=probe.report.inverse_regularisation, tol=1e-8)
    )
    assert cosine(probe.weights * peer.fit(rows[seen], labels[seen])[0].scale_, peer[1].coef_[0]) > 0.9999


@pytest.mark.parametrize(
    ("labels", "split_by", "message"),
    [
        ([True] * 8, None, "All 8 labels are True"),
        ([True, False], None, "8 captured texts but 2 labels"),
        (["Risky", "Safe"] * 4, None, "true or false, not 'Risky'"),
        ([True, None] * 4, None, "not None"),
        ([True, False] * 4, [1, 2], "2 values in split_by"),
        ([True, False] * 4, np.full(8, np.nan), "split_by holds NaN"),
        ([True, False] * 4, [1, 2] * 4, "Too few independent groups"),
    ],
)
def test_labels_that_cannot_be_learned_are_refused(labels, split_by, message):
    with pytest.raises(SteerscopeError, match=message):
        Probe.fit(capture_of(np.arange(32.0).reshape(8, 1, 4)), labels, split_by)


def test_a_bare_array_is_refused_with_the_remedy():
    with pytest.raises(SteerscopeError, match=r"not to ndarray.*model\.capture"):
        Probe.fit(np.ones((20, 16)), [True, False] * 10)
