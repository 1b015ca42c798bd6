"""Cuts a graph into stages: one fusion, then the ops that PyTorch runs before the next fusion."""

import operator
from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import fx
from torch.multiprocessing.reductions import StorageWeakRef

from braze.backend.effects import is_update, written_by
from braze.backend.nodes import subgraphs_of
from braze.backend.sizes import Sizes
from braze.backend.support import Support, operands_of
from braze.backend.tensors import storages_of, value_of


@dataclass
class Stage:
    fused: list[fx.Node] = field(default_factory=list)
    eager: list[fx.Node] = field(default_factory=list)


def sources_of(node: fx.Node, support: Support, sizes: Sizes) -> list[fx.Node]:
    """What must have run before `node`: its operands, seen through views, less the sizes that the inputs give."""
    sources, pending = [], list(operands_of(node, support))
    while pending:
        operand = pending.pop()
        if operand in support.views:
            pending += operand.all_input_nodes
        elif not sizes.knows(value_of(operand)):
            sources.append(operand)
    return sources


def partition(graph: fx.Graph, support: Support, sizes: Sizes) -> list[Stage]:
    """As few stages as keep PyTorch's ops in their order, which effects, collectives and random state depend on.

    An update of an input that cannot join a fusion is taken out of `support`.
    """
    nodes = [
        node
        for node in graph.nodes
        if node.op.startswith("call") and node not in support.views and not sizes.knows(value_of(node))
    ]
    predecessors = _predecessors(nodes, support, sizes)
    stage, written_in = _earliest_stages(nodes, predecessors, support)
    _delay(nodes, predecessors, stage, written_in)
    stages = [Stage() for _ in range(max(stage.values(), default=0) + 1)]
    for node in nodes:
        (stages[stage[node]].fused if node in support.computed else stages[stage[node]].eager).append(node)
    return stages


def _is_barrier(node: fx.Node) -> bool:
    """An op that is there only for its effect, such as a wait for a stream, or a higher-order op around one."""
    target = node.args[1] if node.target is torch.ops.higher_order.with_effects else node.target
    if not isinstance(target, torch._ops.OpOverload):
        return any(_is_barrier(inner) for graph in subgraphs_of(node) for inner in graph.nodes)
    # ATen's own are just assertions.
    return target.namespace != "aten" and not target._schema.returns


def _predecessors(nodes: list[fx.Node], support: Support, sizes: Sizes) -> dict[fx.Node, list[fx.Node]]:
    """Each node's sources, and the nodes that it must follow because one of the two writes what the other touches."""
    predecessors = {}
    readers: dict[StorageWeakRef, list[fx.Node]] = defaultdict(list)
    writer: dict[StorageWeakRef, fx.Node] = {}
    for node in nodes:
        if is_update(node) and node.all_input_nodes[0].op != "placeholder":
            support.computed.discard(node)
        sources = sources_of(node, support, sizes)
        read, written = {storage for source in sources for storage in storages_of(source)}, written_by(node)
        writers = [writer[storage] for storage in read | written if storage in writer]
        # A fusion reads its inputs as they were before its updates.
        support.computed.difference_update(writers)
        predecessors[node] = sources + writers + [reader for storage in written for reader in readers.pop(storage, ())]
        writer.update(dict.fromkeys(written, node))
        for storage in read - written:
            readers[storage].append(node)
    return predecessors


def _earliest_stages(
    nodes: list[fx.Node], predecessors: dict[fx.Node, list[fx.Node]], support: Support
) -> tuple[dict[fx.Node, int], dict[fx.Node, int]]:
    """Also, for each fused node, the stage that follows the eager ops written before it. Stage 0 fuses nothing."""
    stage: dict[fx.Node, int] = {}
    written_in: dict[fx.Node, int] = {}
    last_eager, floor = 0, 1
    for node in nodes:
        before = [other for other in predecessors[node] if other in stage]
        if node in support.computed:
            stage[node] = max([floor, *(stage[other] + (other not in support.computed) for other in before)])
            written_in[node] = last_eager + 1
        elif _is_barrier(node):
            stage[node] = last_eager = max(stage.values(), default=0)
            floor = last_eager + 1
            # Nor may work sink below it: it may signal that the work is done.
            written_in = {other: min(latest, last_eager) for other, latest in written_in.items()}
        else:
            stage[node] = last_eager = max([last_eager, *(stage[other] for other in before)])
    return stage, written_in


def _delay(
    nodes: list[fx.Node],
    predecessors: dict[fx.Node, list[fx.Node]],
    stage: dict[fx.Node, int],
    written_in: dict[fx.Node, int],
) -> None:
    """Moves fused nodes back towards their first use, as far as the program had them.

    Otherwise the first fusion would hold every layer's weight casts and all of a backward pass's recomputation.
    """
    first_use: dict[fx.Node, int] = {}
    for node in reversed(nodes):
        if node in written_in and node in first_use:
            stage[node] = max(stage[node], min(first_use[node], written_in[node]))
        # An op's results belong to the op: their uses count as its own.
        use = first_use.get(node) if node.target is operator.getitem and node in written_in else stage[node]
        if use is not None:
            for other in predecessors[node]:
                first_use[other] = min(first_use.get(other, use), use)
    for node in written_in:
        if node.target is operator.getitem:
            stage[node] = stage[node.all_input_nodes[0]]
