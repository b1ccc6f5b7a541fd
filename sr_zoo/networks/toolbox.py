"""The chain task's tools, as one network so that they are trained jointly."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import permutations

from torch import Tensor, nn

from sr_zoo.networks.layers import Network

TOOL_NAMES = ("deblur", "denoise", "dejpeg")
"""Tool i removes the degradation of bit i in `StackedDegradation`'s map."""


class Toolbox(Network):
    """Networks of scale 1 that are applied in sequence."""

    def __init__(self, tools: Iterable[Network]) -> None:
        super().__init__(scale=1)
        self.tools = nn.ModuleList(tools)
        indices = range(len(self.tools))
        # Shorter chains come first, so each chain follows its prefix.
        self.chains = [chain for length in range(1, len(indices) + 1) for chain in permutations(indices, length)]

    def apply_chains(self, lr: Tensor) -> dict[tuple[int, ...], Tensor]:
        """Return the output of every chain of distinct tools, keyed by the tool indices in order of application."""
        outputs: dict[tuple[int, ...], Tensor] = {(): lr}
        for chain in self.chains:
            outputs[chain] = self.tools[chain[-1]](outputs[chain[:-1]])
        del outputs[()]
        return outputs

    def forward(self, lr: Tensor) -> Tensor:
        """Apply all tools, in the reverse order of the degradations."""
        image = lr
        for tool in reversed(self.tools):
            image = tool(image)
        return image
