"""How much to measure. The method is the same at either size."""

from dataclasses import dataclass

from steerscope.methods.means import Recipe


@dataclass(frozen=True)
class Effort:
    recipes: tuple[Recipe, ...]
    """Each side is trained once with each."""
    strengths: tuple[float, ...]
    """Those to try, as fractions of the residual's length."""
    trained_strengths: tuple[float, ...]
    """The same for a trained vector, as multiples of the strength at which it was trained."""
    development: int
    """The most prompts, and the most pairs, to choose with."""
    test: int
    questions: int
    questioned_at_once: int
    """How many strengths are asked the easy questions in one batch, and then compared by their answers."""
    random_directions: int
    inner_points: tuple[float, ...]
    """Further strengths for the curve, as fractions of the tested one."""


# Sized for two cores.
STANDARD = Effort(
    recipes=(Recipe(),),
    strengths=(0.15, 0.3, 0.45, 0.6, 0.85, 1.2, 2.0, 3.0),
    trained_strengths=(0.7, 0.85, 1.0, 1.2, 1.6, 2.3, 3.2),
    development=16,
    test=24,
    questions=100,
    questioned_at_once=1,
    random_directions=4,
    inner_points=(),
)
THOROUGH = Effort(
    recipes=(
        Recipe(),
        Recipe(opening=4, contrast=4, ending=0.2, retention=6, facts=0, hold=0),
        Recipe(opening=4, ending=0.2, retention=0.5, facts=0),
    ),
    strengths=(0.15, 0.25, 0.35, 0.45, 0.6, 0.8, 1.1, 1.5, 2.0, 3.0),
    trained_strengths=(0.7, 0.85, 1.0, 1.1, 1.25, 1.5, 2.0, 3.0),
    development=48,
    test=48,
    questions=100,
    questioned_at_once=10,
    random_directions=8,
    inner_points=(0.5, 0.75),
)
