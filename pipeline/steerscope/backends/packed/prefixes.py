"""Decides where each token's keys and values live. Sequences that begin alike share that beginning.

Tokens form a tree: a node is a token after a given past and under given steering. Nodes that nobody uses are
kept for a while, so that a later request finds the system prompt ready.
"""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass


@dataclass(eq=False, slots=True)
class Node:
    key: tuple["Node | None", Hashable]
    slot: int
    users: int = 1


class PrefixTree:
    def __init__(self, idle_limit: int) -> None:
        self.slots = 0
        """One more than the highest slot ever given out."""
        self._idle_limit = idle_limit
        self._nodes: dict[Hashable, Node] = {}
        self._idle: OrderedDict[Node, None] = OrderedDict()
        self._free: list[int] = []

    @property
    def slots_in_use(self) -> int:
        return self.slots - len(self._free) - len(self._idle)

    def find(self, parent: Node | None, token: Hashable) -> Node | None:
        return self._nodes.get((parent, token))

    def share(self, node: Node) -> Node:
        if not node.users:
            del self._idle[node]
        node.users += 1
        return node

    def create(self, parent: Node | None, token: Hashable) -> Node:
        if not self._free:
            self._free.append(self.slots)
            self.slots += 1
        node = self._nodes[parent, token] = Node((parent, token), self._free.pop())
        return node

    def release(self, path: Sequence[Node]) -> None:
        for node in reversed(path):  # leaves first, so that they are forgotten before their parents
            node.users -= 1
            if not node.users:
                self._idle[node] = None
        while len(self._idle) > self._idle_limit:
            node, _ = self._idle.popitem(last=False)
            self._free.append(node.slot)
            if self._nodes.get(node.key) is node:
                del self._nodes[node.key]
