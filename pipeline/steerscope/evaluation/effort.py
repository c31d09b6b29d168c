"""How much to measure. The method is the same at either size."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    layers: int
    """How many are screened, spread over the middle of the model."""
    finalists: int
    ladder: tuple[float, ...]
    """The strengths to climb, as fractions of the residual's length."""
    development: int
    """The most prompts, and the most pairs, to choose with."""
    test: int
    random_directions: int
    inner_points: int
    """On each side of the curve, among the strengths that were coherent."""


# Sized for two cores: under 100,000 tokens, read or written.
STANDARD = Effort(
    layers=4,
    finalists=2,
    ladder=(0.12, 0.25, 0.35, 0.45, 0.6, 0.8, 1.1, 1.5, 2.0, 3.0),
    development=10,
    test=16,
    random_directions=5,
    inner_points=1,
)
THOROUGH = Effort(
    layers=8,
    finalists=4,
    ladder=(0.12, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.85, 1.0, 1.25, 1.5, 2.0, 3.0),
    development=32,
    test=48,
    random_directions=8,
    inner_points=4,
)
