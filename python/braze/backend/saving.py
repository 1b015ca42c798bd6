"""Splits a joint graph into its passes, and saves what PyTorch's partitioner would recompute to other values."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput, SavedForBackwardsAOTOutput
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx.experimental.proxy_tensor import is_sym_node
from torch.multiprocessing.reductions import StorageWeakRef

from braze.backend.editing import add_call
from braze.backend.effects import is_update
from braze.backend.nodes import results_of, subgraphs_of
from braze.backend.tensors import storages_of, value_of


def split_passes(
    joint: fx.GraphModule,
    inputs: Any,
    *,
    num_fwd_outputs: int,
    static_lifetime_input_indices: Sequence[int] | None = None,
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """The forward graph's results from `num_fwd_outputs` on are the backward graph's inputs."""
    # A buffer is free to save only if that takes no copy.
    updated, placeholders = _updated_memory(joint.graph), joint.graph.find_nodes(op="placeholder")
    changing = {i for i, node in enumerate(placeholders) if storages_of(node) & updated}
    free = [i for i in static_lifetime_input_indices or () if i not in changing]
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, static_lifetime_input_indices=free
    )
    _save_random_values(forward.graph, backward.graph, num_fwd_outputs)
    _save_old_values(forward.graph, backward.graph, num_fwd_outputs)
    forward.recompile()
    backward.recompile()
    return forward, backward


def _save_random_values(forward: fx.Graph, backward: fx.Graph, first_saved: int) -> None:
    """Under a small memory budget the partitioner would draw them again."""
    draws = {node.name: node for node in forward.nodes if _is_random(node)}
    for again in [node for node in backward.nodes if node.name in draws and _is_random(node)]:
        draw = draws[again.name]
        if isinstance(value_of(again), torch.Tensor):
            _save_instead(draw, again, first_saved)
            continue
        for part in [user for user in again.users if isinstance(value_of(user), torch.Tensor)]:
            _save_instead(add_call(draw.next, operator.getitem, draw, part.args[1]), part, first_saved)
        if not again.users:
            backward.erase_node(again)


def _is_random(node: fx.Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return any(_is_random(inner) for graph in subgraphs_of(node) for inner in graph.nodes)
    if torch.Tag.nondeterministic_seeded not in node.target.tags:
        return False
    # Attention has the tag even without dropout.
    parameters = node.target._schema.arguments
    arguments = {parameter.name: parameter.default_value for parameter in parameters}
    arguments.update(zip(list(arguments), node.args, strict=False), **node.kwargs)
    return arguments.get("dropout_p") != 0


def _save_instead(value: fx.Node, recomputed: fx.Node, first_saved: int) -> None:
    recomputed.replace_all_uses_with(_save(value, recomputed.graph, first_saved))
    recomputed.graph.erase_node(recomputed)


def _save(value: fx.Node, backward: fx.Graph, first_saved: int) -> fx.Node:
    """Makes it the first saved tensor. Those follow the sizes among the backward graph's inputs."""
    output, results = value.graph.output_node(), results_of(value.graph)
    output.args = ((*results[:first_saved], value, *results[first_saved:]),)
    described = output.meta["desc"]
    output.meta["desc"] = [*described[:first_saved], SavedForBackwardsAOTOutput(0), *described[first_saved:]]
    with backward.inserting_before(next(n for n in backward.nodes if n.op != "placeholder" or not is_sym_node(n))):
        saved = backward.placeholder(f"saved_{value.name}")
    saved.meta["val"] = value_of(value)
    return saved


def _save_old_values(forward: fx.Graph, backward: fx.Graph, first_saved: int) -> None:
    """A copy is saved in place of an input, or a view of one, that the call updates."""
    if not (updated := _updated_memory(forward)):
        return
    written_later = {node.all_input_nodes[0].name: node for node in backward.nodes if is_update(node)}
    stale = [node for node in results_of(forward)[first_saved:] if not is_update(node) and _memory_of(node) & updated]
    first_call = next(node for node in forward.nodes if node.op != "placeholder")
    for saved in dict.fromkeys(stale):
        old = add_call(max(first_call, saved.next), torch.ops.aten.clone.default, saved)
        if (update := written_later.get(saved.name)) is not None:
            # The backward pass updates the input too, and so needs both.
            target = update.all_input_nodes[0]
            target.replace_all_uses_with(_save(old, backward, first_saved))
            update.update_arg(0, target)
        else:
            results = results_of(forward)
            results[first_saved:] = [old if result is saved else result for result in results[first_saved:]]
            forward.output_node().args = (tuple(results),)


def _updated_memory(graph: fx.Graph) -> set[StorageWeakRef]:
    """An input that has a gradient is updated by AOTAutograd, from one of the graph's results."""
    by_result = [
        _whole(result).mutated_input
        for result in graph.output_node().meta.get("desc", ())
        if isinstance(_whole(result), InputMutationAOTOutput)
    ]
    inputs = [node for node in graph.find_nodes(op="placeholder") if _whole(node.meta.get("desc")) in by_result]
    inputs += [node.all_input_nodes[0] for node in graph.nodes if is_update(node)]
    return {storage for node in inputs for storage in storages_of(node)}


def _whole(description: Any) -> Any:
    """A tensor subclass's description, given that of a tensor inside it."""
    return _whole(description.base) if hasattr(description, "attr") else description


def _memory_of(saved: fx.Node) -> set[StorageWeakRef]:
    """A nested region saves an operand by returning it, which the fake tensors around the region do not show."""
    if saved.target is not operator.getitem:
        return storages_of(saved)
    call = saved.all_input_nodes[0]
    if call.target is not torch.ops.higher_order.invoke_subgraph:
        return storages_of(saved)
    (region,) = subgraphs_of(call)
    memory = _memory_of(results_of(region)[saved.args[1]])  # type: ignore[index]
    pairs = zip(region.find_nodes(op="placeholder"), call.args[2:], strict=True)
    returned = [outer for inner, outer in pairs if isinstance(outer, fx.Node) and storages_of(inner) & memory]
    return storages_of(saved).union(*map(_memory_of, returned))
