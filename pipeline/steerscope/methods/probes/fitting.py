"""Fits a probe without leaks: whole groups are held out, and every choice is made on the rest."""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from steerscope.core.capture import Capture
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.methods.probes.report import Counts, ProbeReport, Scores

INVERSE_REGULARISATIONS = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
FOLDS = 4
SHUFFLES = 10

Labels = NDArray[np.bool_]
Indices = NDArray[np.intp]
Split = tuple[Indices, Indices]


# numpy and scipy each bring a pool of threads, and in L-BFGS the two take turns at starving each other.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_probe(
    capture: Capture, labels: Sequence[bool] | ArrayLike, split_by: Sequence[Hashable] | None, seed: int
) -> tuple[Floats, float, ProbeReport]:
    truth = _as_labels(labels, len(capture.examples))[capture.example_of]
    activation_ids = _activation_ids(capture)
    groups = _groups(capture, split_by, activation_ids)
    development, test, folds = _split(truth, groups, seed)

    losses = {layer: _losses(capture[layer], truth, folds) for layer in capture.layers}
    layer = min(losses, key=lambda layer: losses[layer].min())
    chosen = INVERSE_REGULARISATIONS[losses[layer].argmin()]
    rows, known = capture[layer], truth[development]
    fitter = _Fitter(rows[development])
    weights, bias = fitter.fit(known, chosen)

    random = np.random.default_rng(seed)
    controls = [fitter.fit(random.permutation(known), chosen) for _ in range(SHUFFLES)]
    shuffled = [_scores(rows[test] @ w + b, truth[test]) for w, b in controls]

    def counts(part: Indices) -> Counts:
        distinct, apart = len(set(activation_ids[part])), len(set(groups[part]))
        return Counts(rows=len(part), distinct=distinct, groups=apart, positives=int(truth[part].sum()))

    report = ProbeReport(
        layer=layer,
        inverse_regularisation=chosen,
        development_loss={layer: float(loss.min()) for layer, loss in losses.items()},
        development=counts(development),
        test=counts(test),
        test_examples=np.unique(capture.example_of[test]).tolist(),
        held_out=_scores(rows[test] @ weights + bias, truth[test]),
        majority=_scores(np.full(len(test), known.mean() - 0.5), truth[test]),
        shuffled=Scores(
            accuracy=float(np.mean([s.accuracy for s in shuffled])),
            auc=float(np.mean([s.auc for s in shuffled])),
        ),
        seed=seed,
    )
    return weights.astype(np.float32), bias, report


class _Fitter:
    """Logistic regression on standardised rows, answered in the rows' own coordinates.

    The penalised optimum lies in the span of the rows, so where there are fewer rows than dimensions it is
    found there, exactly and much sooner.
    """

    def __init__(self, rows: Floats) -> None:
        self._scaler = StandardScaler()
        standard = self._scaler.fit_transform(rows.astype(np.float64))
        self._basis = np.linalg.qr(standard.T).Q if 2 * len(rows) < rows.shape[1] else None
        self._features = standard if self._basis is None else standard @ self._basis

    def fit(self, labels: Labels, inverse_regularisation: float) -> tuple[NDArray[np.float64], float]:
        fitted = LogisticRegression(C=inverse_regularisation, tol=1e-6, max_iter=2000)
        fitted.fit(self._features, labels)
        standard = fitted.coef_[0] if self._basis is None else self._basis @ fitted.coef_[0]
        weights = standard / self._scaler.scale_
        return weights, float(fitted.intercept_[0] - weights @ self._scaler.mean_)


def _losses(rows: Floats, labels: Labels, folds: list[Split]) -> NDArray[np.float64]:
    """Cross-validated log loss at each regularisation. Unlike accuracy and AUC, it seldom ties."""
    table = []
    for train, check in folds:
        fitter = _Fitter(rows[train])
        fits = (fitter.fit(labels[train], inverse) for inverse in INVERSE_REGULARISATIONS)
        table.append([log_loss(labels[check], expit(rows[check] @ w + b), labels=[0, 1]) for w, b in fits])
    return np.average(table, axis=0, weights=[len(check) for _, check in folds])


def _scores(logits: NDArray[np.float64], labels: Labels) -> Scores:
    return Scores(accuracy=float(np.mean((logits > 0) == labels)), auc=float(roc_auc_score(labels, logits)))


def _as_labels(labels: Sequence[bool] | ArrayLike, count: int) -> Labels:
    values = np.asarray(labels, dtype=object)
    if values.shape != (count,):
        raise SteerscopeError(f"There are {count} captured texts but {values.size} labels.")
    if odd := [value for value in values if value not in (0, 1)]:
        raise SteerscopeError(
            f"Labels must be true or false, not {odd[0]!r}. For text, pass [a == 'Yes' for a in answers]."
        )
    if len(set(values)) < 2:
        raise SteerscopeError(f"All {count} labels are {values[0]}. A probe needs examples of both.")
    return values.astype(bool)


def _as_keys(split_by: Sequence[Hashable], count: int) -> list[Hashable]:
    """As plain values. A tensor's items and NaNs never match each other, so each would be a group alone."""
    values = split_by.tolist() if hasattr(split_by, "tolist") else list(split_by)
    if len(values) != count:
        raise SteerscopeError(f"There are {count} captured texts but {len(values)} values in split_by.")
    plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    if any(isinstance(value, float) and math.isnan(value) for value in plain):
        raise SteerscopeError("split_by holds NaN. Give every text a group.")
    return [tuple(value) if isinstance(value, list) else value for value in plain]


def _numbered(keys: Sequence[Hashable]) -> Indices:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _activation_ids(capture: Capture) -> Indices:
    """Equal for equal rows, and for the same token of the same text, whose last bits vary with its batch."""
    texts = _numbered([(example.prompt, example.reply, example.intervention) for example in capture.examples])
    places = zip(texts[capture.example_of], capture.positions, capture.token_ids, strict=True)
    tokens = _numbered(list(places))
    # The deepest layer has seen the most context, so rows that agree there agree everywhere.
    return _numbered([row.tobytes() for row in capture[capture.layers[-1]]])[_first_rows(tokens)]


def _first_rows(ids: Indices) -> Indices:
    """For each row, the first one with its id."""
    _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
    return first[inverse]


def _groups(capture: Capture, split_by: Sequence[Hashable] | None, activation_ids: Indices) -> Indices:
    """Rows are one group if any chain of shared prompts, `split_by` values or activations links them."""
    ties = [_numbered(capture.prompts)[capture.example_of]]
    if capture.spec.one_row_each:  # token by token, all texts share their template's first activations
        ties.append(activation_ids)
    if split_by is not None:
        ties.append(_numbered(_as_keys(split_by, len(capture.examples)))[capture.example_of])
    first_rows = np.concatenate([_first_rows(tie) for tie in ties])
    rows = np.tile(np.arange(len(capture)), len(ties))
    links = coo_array((np.ones(len(rows)), (rows, first_rows)), shape=(len(capture), len(capture)))
    return connected_components(links, directed=False)[1]


def _split(labels: Labels, groups: Indices, seed: int) -> tuple[Indices, Indices, list[Split]]:
    """Development rows, test rows, and cross-validation folds within the development rows."""
    having = {side: len(set(groups[labels == side])) for side in (True, False)}
    for development, test in _folds(np.arange(len(labels)), labels, groups, seed):
        if len(set(labels[test])) == 2 and (folds := list(_folds(development, labels, groups, seed))):
            return development, test, folds
    raise SteerscopeError(
        f"Too few independent groups to fit and test a probe: {having[True]} have a positive label and "
        f"{having[False]} a negative one, and each needs at least 3. Identical prompts count as one group, "
        "as do texts with the same split_by value."
    )


def _folds(rows: Indices, labels: Labels, groups: Indices, seed: int) -> Iterator[Split]:
    """The folds that leave both labels to train on."""
    count = min(FOLDS, *(len(set(groups[rows][labels[rows] == side])) for side in (True, False)))
    if count < 2:
        return
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    for train, check in splitter.split(rows, labels[rows], groups[rows]):
        if len(check) and len(set(labels[rows[train]])) == 2:
            yield rows[train], rows[check]
