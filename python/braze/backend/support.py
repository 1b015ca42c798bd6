"""Decides which nodes of a graph braze takes."""

import operator
from dataclasses import dataclass, field

import torch
from torch import fx

from braze import _core
from braze.backend.eager_checks import eager_accepts
from braze.backend.effects import is_update
from braze.backend.nodes import operands_with_repeats
from braze.backend.region import RegionBuilder
from braze.backend.sizes import Sizes, fits_int64
from braze.backend.tensors import has_distinct_addresses, is_dense, is_supported, tensors_in, value_of
from braze.backend.translations import TRANSLATIONS, UnsupportedError

aten = torch.ops.aten

# These address a tensor's memory, not its elements.
_READS_STORAGE = {aten.as_strided, aten.as_strided_copy, aten.as_strided_scatter, aten.as_strided_, aten.sym_stride}


@dataclass
class Support:
    #: Nodes that a fusion can compute.
    computed: set[fx.Node] = field(default_factory=set)
    #: Views, which are free: each fusion makes the ones that it reads, and PyTorch makes those that others read. So a
    #: fusion's outputs never alias anything, and all aliasing is PyTorch's own.
    views: set[fx.Node] = field(default_factory=set)


def operands_of(node: fx.Node, support: Support) -> list[fx.Node]:
    """The nodes whose values this one reads."""
    if node not in support.computed or node.target is operator.getitem:
        return node.all_input_nodes
    return _read_by(node)


def _read_by(node: fx.Node) -> list[fx.Node]:
    return operands_with_repeats(node, TRANSLATIONS[node.target].unread)


def find_support(graph: fx.Graph, sizes: Sizes) -> Support:
    support = Support()
    exact_layouts = any(getattr(node.target, "overloadpacket", None) in _READS_STORAGE for node in graph.nodes)
    for node in graph.nodes:
        if node.target is operator.getitem:
            for nodes in support.computed, support.views:
                if node.args[0] in nodes:
                    nodes.add(node)
        elif node.op == "call_function" and node.target in TRANSLATIONS and _translates(node, sizes):
            if TRANSLATIONS[node.target].is_view:
                support.views.add(node)
            elif not exact_layouts or all(map(is_dense, tensors_in(value_of(node)))):
                support.computed.add(node)
    return support


def _translates(node: fx.Node, sizes: Sizes) -> bool:
    """Tries it in a fusion of its own, so that the core's checks need no copy here."""
    results = tensors_in(value_of(node))
    operands = [tensor for operand in _read_by(node) for tensor in tensors_in(value_of(operand))]
    if not (results and all(map(is_supported, results + operands)) and _on_one_device(node, operands, results[0])):
        return False
    if not _takes_arguments(node):
        return False
    try:
        value = RegionBuilder(sizes, set()).add(node)
    except (UnsupportedError, _core.Error):
        return False
    if not isinstance(value, list):
        return True
    return all(user.target is operator.getitem and value[user.args[1]] is not None for user in node.users)  # type: ignore[index]


def _takes_arguments(node: fx.Node) -> bool:
    arguments, keywords = fx.map_arg((node.args, node.kwargs), value_of)
    if is_update(node):
        return has_distinct_addresses(value_of(node.all_input_nodes[0]))
    # A list holds sizes or axes.
    numbers = [x for x in (*arguments, *keywords.values()) if isinstance(x, int | torch.SymInt)]
    return all(map(fits_int64, numbers)) and eager_accepts(node.target, arguments, keywords)


def _on_one_device(node: fx.Node, operands: list[torch.Tensor], result: torch.Tensor) -> bool:
    """A pointwise op or a fill on a GPU may also read 0-D CPU tensors."""
    elsewhere = [tensor for tensor in operands if tensor.device != result.device]
    if not elsewhere:
        return True
    pointwise = torch.Tag.pointwise in node.target.tags or node.target is aten.floor_divide.default  # type: ignore[union-attr]
    placed = node.target is aten.fill.Tensor or (pointwise and len(elsewhere) < len(operands))
    return placed and all(t.ndim == 0 and t.is_cpu for t in elsewhere)
