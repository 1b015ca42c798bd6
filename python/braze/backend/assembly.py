"""Builds the Python function that stands for a graph: calls of fusions, and of the ops left to PyTorch."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Protocol

import sympy
import torch
from torch import fx

from braze import _core
from braze.backend.aliases import aliased_results
from braze.backend.autograd import is_gradient, plain_gradient
from braze.backend.convolutions import convolve_channels_last
from braze.backend.effects import is_update
from braze.backend.in_place import scatter_into_inputs, scatter_into_intermediates
from braze.backend.nodes import chain_of_views
from braze.backend.options import Options
from braze.backend.partition import partition, sources_of
from braze.backend.region import RegionBuilder
from braze.backend.seeds import is_seed
from braze.backend.sizes import Sizes
from braze.backend.support import find_support
from braze.backend.tensors import is_dense, is_large, is_supported, storages_of, tensors_in, value_of

_reinterpret = torch._C._dynamo.guards._reinterpret_tensor  # type: ignore[attr-defined]


class Observer(Protocol):
    """Is told of each step of a graph as it runs."""

    def fusion(self, region: _core.Region, *inputs: Any) -> None: ...
    def fallback(self, name: str) -> None: ...


def assemble(module: fx.GraphModule, options: Options, observer: Observer | None, boxed: bool) -> Callable[..., Any]:
    """If `boxed`, the result takes its inputs as a list, which it empties, so that each is freed after its last use."""
    run = functools.partial(_Assembler(module, options, observer).assemble(boxed).forward)
    run._boxed_call = boxed  # type: ignore[attr-defined]
    return run


class _Assembler:
    def __init__(self, module: fx.GraphModule, options: Options, observer: Observer | None) -> None:
        self._module, self._options, self._observer = module, options, observer
        self._graph = fx.Graph()
        self._attributes: dict[str, Any] = {}
        self._copies: dict[fx.Node | sympy.Expr, Any] = {}
        _simplify(module.graph)
        scatter_into_inputs(module.graph)
        self._sizes = Sizes(module.graph)
        self._support = find_support(module.graph, self._sizes)
        scatter_into_intermediates(module.graph, self._support.computed)
        convolve_channels_last(module.graph, self._support)
        self._aliased = aliased_results(module.graph)
        self._shared_memory = {storage for node in self._aliased for storage in storages_of(node)}

    def assemble(self, boxed: bool) -> fx.GraphModule:
        source = self._module.graph
        stages = partition(source, self._support, self._sizes)
        readers: dict[fx.Node, list[fx.Node]] = {node: [] for node in source.nodes}
        for node in [source.output_node(), *(node for stage in stages for node in stage.fused + stage.eager)]:
            for operand in sources_of(node, self._support, self._sizes):
                readers[operand].append(node)
        for node in source.find_nodes(op="placeholder"):
            self._copies[node] = self._graph.placeholder(node.name)
        for node in source.find_nodes(op="placeholder"):
            if is_gradient(node) and readers[node] and any(map(is_supported, tensors_in(value_of(node)))):
                self._copies[node] = self._graph.call_function(plain_gradient, (self._copies[node],))
        for stage in stages:
            inside = set(stage.fused)
            self._call_fusion(stage.fused, {node for node in inside if not inside.issuperset(readers[node])})
            for node in stage.eager:
                self._call_eager(node)
        self._graph.output(fx.map_arg(source.output_node().args[0], self._result))
        if boxed:
            self._graph.set_codegen(fx.graph._BoxedCodeGen())
        return fx.GraphModule(self._attributes, self._graph)

    def _call_fusion(self, nodes: list[fx.Node], outputs: set[fx.Node]) -> None:
        if not outputs and not any(map(is_update, nodes)):
            return
        builder = RegionBuilder(self._sizes, self._support.views)
        for node in nodes:
            if is_update(node):
                builder.update(node)
            else:
                builder.add(node)
            if node in outputs:
                builder.store(node)
        devices = [tensor.device for node in nodes for tensor in tensors_in(value_of(node))]
        device = next((device for device in devices if device.type == "cuda"), devices[0])
        enable = self._options.enable + (("tf32",) if self._options.tf32 and device.type == "cuda" else ())
        region = _core.Region(builder.definition, device, enable, self._options.disable)
        arguments = (self._attribute("region", region), *map(self._copy, builder.inputs))
        if self._observer:
            self._graph.call_method("fusion", (self._attribute("observer", self._observer), *arguments))
        if any(is_large(value_of(source)) for source in builder.inputs if isinstance(source, fx.Node)):
            # The function drops its own references when the list is made, so a saved tensor can go early.
            results = self._graph.call_method(
                "consume", (arguments[0], self._graph.call_function(_listed, arguments[1:]))
            )
        else:
            results = self._graph.call_method("run", arguments)
        for position, node in enumerate(node for node in nodes if node in outputs):
            self._copies[node] = self._graph.call_function(operator.getitem, (results, position))

    def _call_eager(self, node: fx.Node) -> None:
        if is_seed(node):
            # Only a fusion can read a GPU's seed from the host.
            on_device = not self._support.computed.issuperset(node.users)
            seeds = _core.Seeds(value_of(node).device, self._options.enable, on_device)
            self._copies[node] = self._graph.call_method("draw", (self._attribute("seeds", seeds),))
            return
        if self._observer and isinstance(node.target, torch._ops.OperatorBase):
            self._graph.call_method("fallback", (self._attribute("observer", self._observer), str(node.target)))
        self._copy_call(node)

    def _copy_call(self, node: fx.Node) -> None:
        self._copies[node] = self._graph.node_copy(node, self._copy)
        if node.target is torch.ops.aten._unsafe_view.default and self._needs_version(node):
            self._copies[node].target = torch.ops.aten.view.default

    def _needs_version(self, view: fx.Node) -> bool:
        """Whether it must share its base's version counter."""
        return not self._shared_memory.isdisjoint(storages_of(view))

    def _result(self, node: fx.Node) -> Any:
        """Autograd would forbid writes to a view that was made in here. A detached one keeps the version counter."""
        if node in self._aliased and node not in self._support.computed:
            return self._graph.call_method("detach", (self._copy(node),))
        return self._copy(node)

    def _attribute(self, kind: str, value: object) -> fx.Node:
        name = f"{kind}_{len(self._attributes)}"
        self._attributes[name] = value
        return self._graph.create_node("get_attr", name)

    def _copy(self, source: fx.Node | sympy.Expr) -> Any:
        """What stands for a node or a size in the new graph. Constants, sizes and views are made on first use."""
        if source not in self._copies:
            self._copies[source] = self._make(source)
        return self._copies[source]

    def _make(self, source: fx.Node | sympy.Expr) -> Any:
        if not isinstance(source, fx.Node):
            return self._sizes.compute(source, self._graph, self._copy)
        value = value_of(source)
        if source.op == "get_attr":
            return self._attribute("constant", operator.attrgetter(str(source.target))(self._module))
        if self._sizes.knows(value):
            return self._copy(value.node.expr)
        base, chain = chain_of_views(source, self._support.views.__contains__)
        if base in self._support.computed and isinstance(value, torch.Tensor) and is_dense(value_of(base)):
            # A fusion's output lies exactly as traced, so a chain of views is one step.
            layout = (tuple(value.shape), value.stride(), value.storage_offset())
            if all(isinstance(number, int) for number in (*layout[0], *layout[1], layout[2])):
                if self._needs_version(source):
                    return self._graph.call_method("as_strided", (self._copy(base), *layout))
                # fx cannot name a function in C++.
                reinterpret = self._attribute("reinterpret", _reinterpret)
                return self._graph.call_method("__call__", (reinterpret, self._copy(base), *layout))
        for view in chain:
            if view not in self._copies:
                self._copy_call(view)
        return self._copies[source]


def _listed(*values: Any) -> list[Any]:
    return list(values)


def _simplify(graph: fx.Graph) -> None:
    """Lets the readers of an update read the updated input, and drops the results that nothing reads."""
    for node in reversed(graph.nodes):
        if is_update(node):
            node.replace_all_uses_with(node.all_input_nodes[0])
        elif node.target is operator.getitem and not node.users:
            graph.erase_node(node)
