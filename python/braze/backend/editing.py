"""Changes a traced graph, and keeps its fake tensors true."""

from typing import Any

from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode

from braze.backend.tensors import value_of


def trace(node: fx.Node) -> None:
    """Computes the node's fake value from those of its operands."""
    arguments, keywords = fx.map_arg((node.args, node.kwargs), value_of)
    with detect_fake_mode(arguments), enable_python_dispatcher():  # type: ignore[union-attr]
        node.meta["val"] = node.target(*arguments, **keywords)  # type: ignore[operator]


def add_call(before: fx.Node, op: Any, /, *arguments: Any, **keywords: Any) -> fx.Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(op, arguments, keywords)
    trace(node)
    return node
