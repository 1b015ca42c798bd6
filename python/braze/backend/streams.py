"""Cuts Dynamo's graph wherever it changes stream or synchronises, and compiles the pieces apart.

Dynamo only notes a stream on each node, and AOTAutograd drops some waits and moves updates past others. Between pieces
these run as written, and autograd puts each piece's backward pass on its stream, as it does for an op.
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index
from torch._dynamo.utils import to_fake_tensor
from torch._guards import TracingContext

from braze.backend.nodes import subgraphs_of

Compiler = Callable[[fx.GraphModule, Sequence[Any]], Callable[..., Any]]


@dataclass
class _Piece:
    function: Callable[..., Any]
    inputs: list[fx.Node]
    outputs: list[fx.Node]
    #: An index into Dynamo's table of objects, or None for the caller's stream.
    stream: int | None


def uses_streams(graph: fx.Graph) -> bool:
    return any(_stream_of(node) is not None or _synchronises(node) for node in _calls_of(graph))


def has_nested_stream_block(graph: fx.Graph) -> bool:
    """Whether a higher-order op changes stream inside, where no cut can be made."""
    return any(
        any(_stream_of(inner) not in (None, _stream_of(node)) for inner in _calls_of(subgraph))
        or has_nested_stream_block(subgraph)
        for node in _calls_of(graph)
        for subgraph in subgraphs_of(node)
    )


def compile_by_stream(module: fx.GraphModule, inputs: Sequence[Any], compiler: Compiler) -> Callable[..., Any]:
    placeholders, results = module.graph.find_nodes(op="placeholder"), module.graph.output_node().args[0]
    mode: Any = TracingContext.get().fake_mode
    examples = {
        node: to_fake_tensor(value, mode) if isinstance(value, torch.Tensor) else value
        for node, value in zip(placeholders, inputs, strict=True)
    }
    pieces = []
    with torch.set_grad_enabled(torch.is_grad_enabled()):
        for (stream, kind), group in itertools.groupby(_calls_of(module.graph), lambda n: (_stream_of(n), _kind_of(n))):
            part, operands, outputs = _extract(module, list(group))
            arguments = [examples[node] for node in operands]
            is_compiled = kind == "work" and torch._C._functorch.peek_interpreter_stack() is None
            pieces.append(_Piece(compiler(part, arguments) if is_compiled else part.forward, operands, outputs, stream))
            if kind == "stream":
                examples.update({node: _example_of(node) for node in outputs})
            else:
                with mode, enable_python_dispatcher(), mode.shape_env.ignore_fresh_unbacked_symbols():
                    examples.update(zip(outputs, part(*arguments), strict=True))

    def run(*arguments: Any) -> Any:
        # Nothing is freed before the end: another stream may still be reading it.
        values = dict(zip(placeholders, arguments, strict=True))
        for piece in pieces:
            with _on_stream(piece.stream):
                values.update(zip(piece.outputs, piece.function(*map(values.get, piece.inputs)), strict=True))
        return fx.map_arg(results, values.__getitem__)

    return run


def _on_stream(index: int | None) -> contextlib.AbstractContextManager[Any]:
    if index is None:
        return contextlib.nullcontext()
    stream = get_external_object_by_index(index)
    # The caller may have entered the stream itself, which not every version lets it do twice.
    return torch.cuda.stream(stream) if isinstance(stream, torch.cuda.Stream) else stream


def _calls_of(graph: fx.Graph) -> list[fx.Node]:
    return [node for node in graph.nodes if node.op.startswith("call")]


def _example_of(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def _stream_of(node: fx.Node) -> int | None:
    return node.meta.get("custom", {}).get("stream")


def _is_handle(node: fx.Node) -> bool:
    return isinstance(_example_of(node), (torch.Stream, torch.Event))


def _synchronises(node: fx.Node) -> bool:
    op = getattr(node.target, "overloadpacket", node.target)
    return (
        getattr(op, "_qualified_op_name", "").startswith("streams::")
        or op in (torch.cuda.synchronize, torch.accelerator.synchronize)
        or any(map(_is_handle, node.all_input_nodes))
    )


def _kind_of(node: fx.Node) -> str:
    """A call without a value may set a mode, such as autocast, that holds for later pieces."""
    if _synchronises(node) or _is_handle(node):
        return "stream"
    return "mode" if _example_of(node) is None else "work"


def _extract(module: fx.GraphModule, nodes: list[fx.Node]) -> tuple[fx.GraphModule, list[fx.Node], list[fx.Node]]:
    """The nodes as a module on no particular stream, with what it reads of the others, and what they read of it."""
    graph, inside = fx.Graph(), set(nodes)
    outside = dict.fromkeys(operand for node in nodes for operand in node.all_input_nodes if operand not in inside)
    inputs = [node for node in outside if node.op != "get_attr"]
    copies = {node: graph.placeholder(node.name) for node in inputs}
    for node in inputs:
        copies[node].meta["example_value"] = _example_of(node)
    for node in [*(node for node in outside if node.op == "get_attr"), *nodes]:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        copies[node].meta["custom"] = {k: v for k, v in node.meta.get("custom", {}).items() if k != "stream"}
    outputs = [node for node in nodes if not inside.issuperset(node.users)]
    graph.output(tuple(copies[node] for node in outputs))
    return fx.GraphModule(module, graph), inputs, outputs
