"""Max-min fair shares, of a batch's rows and memory or of a server's queue."""

from collections.abc import Sequence


def fair_share(capacity: int, wants: Sequence[int]) -> int:
    """The most that any one may take, when what the modest leave is split evenly among the others."""
    for served, want in enumerate(sorted(wants)[:-1]):
        if want > (share := capacity // (len(wants) - served)):
            return share
        capacity -= want
    return capacity
