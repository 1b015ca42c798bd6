"""Walks among the nodes of a graph."""

import operator
from collections.abc import Callable
from typing import Any

from torch import fx


def operands_with_repeats(node: fx.Node, skipped: int = 0) -> list[fx.Node]:
    """Less those among the first `skipped` arguments."""
    operands: list[fx.Node] = []
    fx.map_arg((node.args[skipped:], node.kwargs), operands.append)
    return operands


def results_of(graph: fx.Graph) -> list[Any]:
    results = graph.output_node().args[0]
    return list(results) if isinstance(results, (list, tuple)) else [results]


def subgraphs_of(node: fx.Node) -> list[fx.Graph]:
    """The graphs that a higher-order op runs."""
    names = [str(operand.target) for operand in node.all_input_nodes if operand.op == "get_attr"]
    attributes = [operator.attrgetter(name)(node.graph.owning_module) for name in names]
    return [attribute.graph for attribute in attributes if isinstance(attribute, fx.GraphModule)]


def chain_of_views(view: fx.Node, is_link: Callable[[fx.Node], bool]) -> tuple[fx.Node, list[fx.Node]]:
    """The base, and the views from it outwards. A loop, since a chain can be deeper than Python's stack."""
    chain = [view]
    while is_link(base := chain[-1].all_input_nodes[0]):
        chain.append(base)
    return base, chain[::-1]
