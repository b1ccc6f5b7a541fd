"""The graph that defines every task's transition.

A region starts at the root. An action follows an edge, and the new node's image layer is pasted into the region.
A tool (a model of scale 1) leads to another inner node. An upscaler leads to a leaf, which finishes the region.
With one tool `t` and one upscaler `u`, the nodes are numbered like this:

    root 2 ──u──▶ leaf 0
      └──t──▶ 3 ──u──▶ leaf 1
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations

import numpy as np

from sr_zoo.typing import BoolArray

MAX_TOOLS = 4
"""A scene has a layer for each node. With one upscaler, four tools make 130 nodes and five would make 652."""
NO_EDGE = -1

type Path = tuple[int, ...]


class ActionGraph:
    """A tree of the action sequences that one region can receive, in which each tool occurs at most once.

    The leaves are numbered first, so a leaf's number is its chain's column in a scene's tables.
    Without tools, leaf `i` is action `i`.

    Attributes:
        tools, upscalers: the actions of each kind.
        paths: for each node, the actions that lead to it from the root.
        chains: the paths of the leaves.
        parents: each node's predecessor. The root is its own.
        successors: `[node][action]` is the next node, or `NO_EDGE` for a repeated tool. A leaf has the root's row.
    """

    def __init__(self, is_tool: Sequence[bool]) -> None:
        """`is_tool` has one element for each action."""
        self.action_count = len(is_tool)
        actions = range(self.action_count)
        self.tools = tuple(action for action in actions if is_tool[action])
        self.upscalers = tuple(action for action in actions if not is_tool[action])
        if not self.upscalers:
            raise ValueError("models must include an upscaler, got only models of scale 1")
        if len(self.tools) > MAX_TOOLS:
            raise ValueError(f"models may include at most {MAX_TOOLS} tools of scale 1, got {len(self.tools)}")
        self.has_tools = bool(self.tools)
        self.max_depth = len(self.tools) + 1

        tool_paths = [path for length in range(self.max_depth) for path in permutations(self.tools, length)]
        self.chains: list[Path] = [(*path, upscaler) for path in tool_paths for upscaler in self.upscalers]
        self.paths: list[Path] = self.chains + tool_paths
        self.chain_count = len(self.chains)
        self.node_count = len(self.paths)
        self.root = self.chain_count

        nodes = {path: node for node, path in enumerate(self.paths)}
        self.parents = [nodes[path[:-1]] for path in self.paths]
        inner_rows = [[nodes.get((*path, action), NO_EDGE) for action in actions] for path in tool_paths]
        self.successors = [inner_rows[0]] * self.chain_count + inner_rows
        self.edge_masks: BoolArray = np.array(self.successors) != NO_EDGE  # (nodes, actions)

    def get_inner_node(self, node: int) -> int:
        """Returns `node`, or for a leaf the node whose LR image it upscales."""
        return self.parents[node] if node < self.chain_count else node

    def traverse(self, actions: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Yields the region and the node that each of an episode's `actions` moves it to."""
        region = 0
        node = self.root
        for action in actions:
            node = self.successors[node][action]
            if node == NO_EDGE:
                raise ValueError(f"actions repeat the tool {action} in region {region}")
            yield region, node
            region += node < self.chain_count
