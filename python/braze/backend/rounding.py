"""Which values get eager's rounding to 16 bits: those that reach something discontinuous, with no sum in between.

The core follows the same rule within one fusion. Here it spans fusions, PyTorch's own ops, and both passes.
"""

import operator
import re

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from braze import _core
from braze.backend.effects import is_update
from braze.backend.nodes import subgraphs_of
from braze.backend.tensors import tensors_in, value_of
from braze.backend.translations import TRANSLATIONS

_PINNED = "braze_pinned"
#: Any op that makes integers or Booleans of floats is discontinuous too.
_DISCONTINUOUS = {*_core.discontinuous_ops(), "histc", "kthvalue", "median", "mode", "nanmedian", "sgn", "sort", "topk"}
#: A backward pass computes their operands again, and sets those against the saved result.
_SAVED_EXTREMES = {"amax", "amin", "logsumexp", "max", "min"}
#: Among the ops that are left to PyTorch.
_SUMS = re.compile("attention|conv|mm$")


def is_pinned(node: fx.Node) -> bool:
    return node.meta.get(_PINNED, False)


def pin_roundings(graph: fx.Graph) -> None:
    _pin([node for node in graph.nodes if _is_discontinuous(node)])


def pin_joint_roundings(graph: fx.Graph) -> None:
    """Before the graph is split, so that a value which is computed in both passes has the same bits in each."""
    equalities = [
        node
        for node in graph.nodes
        if _name_of(node) in ("eq", "ne") and len(node.all_input_nodes) == 2 and _is_backward(node) and _floats(node)
    ]
    # A sum that is computed again may be added in another order.
    for node in _pin(equalities):
        if not _is_backward(node) and node.op == "call_function" and not _repeats_exactly(node):
            for result in [node] if isinstance(value_of(node), torch.Tensor) else filter(is_pinned, node.users):
                result.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    _pin([node for node in graph.nodes if _is_discontinuous(node) or _name_of(node) in _SAVED_EXTREMES])


def _pin(readers: list[fx.Node]) -> set[fx.Node]:
    """Marks and returns all that these are computed from, as far back as a sum."""
    reached: set[fx.Node] = set()
    pending = [operand for reader in readers for operand in _floats(reader)]
    while pending:
        if (node := pending.pop()) not in reached:
            reached.add(node)
            node.meta[_PINNED] = True
            pending += () if _sums(node) else _floats(node)
    return reached


def _name_of(node: fx.Node) -> str | None:
    is_aten = isinstance(node.target, torch._ops.OpOverload) and node.target.namespace == "aten"
    return node.target.overloadpacket.__name__ if is_aten else None  # type: ignore[union-attr]


def _is_backward(node: fx.Node) -> bool:
    return node.meta.get("partitioner_tag") in ("is_backward", "must_be_in_backward")


def _floats(node: fx.Node) -> list[fx.Node]:
    return [x for x in node.all_input_nodes if any(t.is_floating_point() for t in tensors_in(value_of(x)))]


def _sums(node: fx.Node) -> bool:
    return TRANSLATIONS[node.target].sums if node.target in TRANSLATIONS else bool(_SUMS.search(_name_of(node) or ""))


def _repeats_exactly(node: fx.Node) -> bool:
    if node.target in TRANSLATIONS:
        return not _sums(node)
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or node.target is operator.getitem or getattr(node.target, "is_view", False)


def _is_discontinuous(node: fx.Node) -> bool:
    # Compensated summation reads the rounding of its own update.
    if is_update(node):
        return value_of(node.all_input_nodes[0]).dtype.itemsize <= 2
    if any(_is_discontinuous(inner) for graph in subgraphs_of(node) for inner in graph.nodes):
        return True
    if (name := _name_of(node)) is None or torch.Tag.nondeterministic_seeded in node.target.tags:  # type: ignore[union-attr]
        return False
    if name in _DISCONTINUOUS or node.kwargs.get("rounding_mode"):
        return True
    results = [node] if isinstance(value_of(node), torch.Tensor) else [user for user in node.users if user.users]
    return any(not tensor.is_floating_point() for result in results for tensor in tensors_in(value_of(result)))
