"""Where a reply says again what it has said."""

from collections.abc import Hashable, Sequence

PHRASE = 3


def repeated_phrases(tokens: Sequence[Hashable]) -> list[bool]:
    """For each token, whether the run of three that it ends has occurred before."""
    first_ends: dict[tuple[Hashable, ...], int] = {}
    return [
        first_ends.setdefault(tuple(tokens[max(end - PHRASE, 0) : end]), end) != end
        for end in range(1, len(tokens) + 1)
    ]
