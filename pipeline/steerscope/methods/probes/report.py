"""How well a probe did on data that it never saw, beside what chance does."""

from typing import Annotated

from pydantic import BaseModel, FailFast


class Scores(BaseModel, frozen=True):
    accuracy: float
    auc: float


class Counts(BaseModel, frozen=True):
    """Rows that repeat an activation add no evidence about it, so distinct ones are counted too."""

    rows: int
    distinct: int
    groups: int
    positives: int


class ProbeReport(BaseModel, frozen=True):
    layer: int
    # scikit-learn's C: smaller is more regularised.
    inverse_regularisation: float
    # The best cross-validated log loss of each layer on development data; the lowest chose the layer.
    development_loss: dict[int, float]
    development: Counts
    test: Counts
    # The examples that were held out, as indices into the capture's, for testing other predictors alike.
    test_examples: Annotated[list[int], FailFast()]
    held_out: Scores
    majority: Scores
    shuffled: Scores
    seed: int

    def __str__(self) -> str:
        counts = {"development": self.development, "test": self.test}
        scores = {"probe": self.held_out, "majority class": self.majority, "shuffled labels": self.shuffled}
        return "\n".join(
            [f"{name}: {c.rows} rows, {c.distinct} distinct, {c.groups} groups" for name, c in counts.items()]
            + [f"{name}: held-out accuracy {s.accuracy:.2f}, AUC {s.auc:.2f}" for name, s in scores.items()]
        )
