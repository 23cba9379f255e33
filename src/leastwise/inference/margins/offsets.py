"""The offset and the exposure at chosen values. One that is made of a regressor's columns moves when those do."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.expressions.computed import parse_arithmetic
from leastwise.design.inputs import Sampling
from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.tree import Node
from leastwise.inference.margins.regressors import Inputs, Regressors


@dataclass(frozen=True, eq=False)
class Offsets:
    """The function from any inputs to what is added to the index. It holds no data, so workers can be sent a copy."""

    regressors: Regressors
    nodes: tuple[Node, ...]  # the expressions that are added
    own_inputs: tuple[str, ...]  # the columns or expressions that are read as they stand, and are in no regressor
    stuck: frozenset[str]  # the regressors' columns that an expression has beside others, and so cannot follow

    @staticmethod
    def of(sampling: Sampling, regressors: Regressors) -> "Offsets":
        """Return the offsets of a fit, which may have none."""
        nodes = []
        own_inputs = []
        stuck: set[str] = set()
        for text, is_logged in ((sampling.offset, False), (sampling.exposure, True)):
            if text is None:
                continue
            value = parse_arithmetic(text)
            node = Node("name", 0, text)
            if value and set(value.numbers) <= set(regressors.numbers):
                node = value.node
            elif text not in regressors.numbers:
                own_inputs.append(text)
                stuck.update(value.numbers if value else ())
            nodes.append(Node("call", 0, "log", (node,)) if is_logged else node)
        return Offsets(regressors, tuple(nodes), tuple(own_inputs), frozenset(stuck))

    @property
    def followed(self) -> set[str]:
        """The columns that the offsets are computed from."""
        return {node.word for root in self.nodes for node in root.walk() if node.kind == "name"} | self.stuck

    def refuse_moving(self, names: Iterable[str | None]) -> None:
        """Refuse to move a column that the offset should follow and cannot."""
        for name in self.stuck.intersection(names):
            raise LeastwiseError(
                f"The offset is computed from {quoted(name)} and from columns that are in no regressor, so it cannot "
                "follow a change in it. Give those others as the exposure, or as a column of their own."
            )

    def value(self, inputs: Inputs) -> Floats | float:
        """Return the sum of the offsets at these inputs."""
        evaluate = self.regressors.evaluator(inputs)
        with np.errstate(all="ignore"):
            return sum((evaluate(node) for node in self.nodes), start=0.0)

    def slope(self, inputs: Inputs, by: str) -> Floats | float:
        """Return the derivative of that sum by one input."""
        return sum((self.regressors.derivative(node, inputs, by) for node in self.nodes), start=0.0)
