"""One address for a place in the model, the same for reading and for editing."""

from typing import Literal, NamedTuple, get_args

from steerscope.errors import SteerscopeError

Point = Literal["embedding", "attention", "mlp", "residual"]
"""In the order in which a forward pass reaches them."""
POINTS: tuple[Point, ...] = get_args(Point)


class Site(NamedTuple):
    """A place in the model. Each holds one vector of the hidden size for each token.

    Args:
        layer: The block, counted from 0.
        point: "residual" is the block's output. "attention" and "mlp" are what those two parts of the block
            add to the residual. "embedding" is what enters block 0, so it goes with layer 0 only.
    """

    layer: int
    point: Point = "residual"

    @classmethod
    def of_level(cls, level: int) -> "Site":
        """A level of the lens: 0 is the embedding, and k + 1 is layer k."""
        return cls(level - 1) if level else EMBEDDING

    @property
    def order(self) -> tuple[int, int]:
        """Sorts sites as a forward pass reaches them."""
        return self.layer, POINTS.index(self.point)

    def check(self) -> None:
        """Refuses a site that no model has."""
        if not hasattr(self.layer, "__index__"):
            raise SteerscopeError(f"A site's layer must be a whole number, not {self.layer!r:.80}.")
        if self.layer < 0:
            raise SteerscopeError(f"There is no layer {self.layer}: layers are counted from 0.")
        if self.point not in POINTS:
            raise SteerscopeError(f"The point is one of {', '.join(POINTS)}, not {self.point!r}.")
        if self.point == "embedding" and self.layer != 0:
            raise SteerscopeError(f"The embedding is what enters layer 0, so it has no layer {self.layer}.")

    def __str__(self) -> str:
        names = {"embedding": "the embedding", "residual": f"layer {self.layer}"}
        return names.get(self.point, f"layer {self.layer}'s {self.point}")


EMBEDDING = Site(0, "embedding")
