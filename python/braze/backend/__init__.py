"""The torch.compile backend.

Dynamo's graph goes through AOTAutograd, which differentiates it, removes its mutations and applies `decompositions`.
Each resulting graph is then cut into regions (`partition`), each region becomes one fusion (`region`, `translations`),
and a new graph calls those and the ops that are left (`assembly`).
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import SkipFrame

from braze.backend.assembly import Observer, assemble
from braze.backend.autograd import (
    backward_outside_autocast,
    correct_wrappers,
    is_forward_mode,
    recompute_only_for_gradients,
)
from braze.backend.constant_masks import simplify_constant_masks
from braze.backend.decompositions import decompositions_for
from braze.backend.options import Options
from braze.backend.rounding import pin_joint_roundings, pin_roundings
from braze.backend.saving import split_passes
from braze.backend.seeds import seed_random_ops
from braze.backend.shortcut import is_plain_call, is_plain_graph
from braze.backend.streams import compile_by_stream, has_nested_stream_block, uses_streams
from braze.backend.whole_attention import keep_attention_whole
from braze.backend.whole_matmuls import keep_matmuls_whole


def compile_graph(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    observer: Observer | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(..., backend="braze")` calls for each graph."""
    settings = Options.parse(options or {}, mode)
    if is_forward_mode():
        # Only PyTorch's own ops carry tangents.
        return module.forward
    if has_nested_stream_block(module.graph):
        raise SkipFrame("braze: a stream block inside a higher-order op runs in PyTorch")
    compiler = functools.partial(_compile, settings=settings, observer=observer)
    return compile_by_stream(module, inputs, compiler) if uses_streams(module.graph) else compiler(module, inputs)


def _compile(
    module: fx.GraphModule, inputs: Sequence[Any], settings: Options, observer: Observer | None
) -> Callable[..., Any]:
    plain_call = is_plain_call(inputs)
    unwrapped: list[Callable[..., Any]] = []

    def compile_aten(graph: fx.GraphModule, _inputs: Sequence[Any], boxed: bool = True) -> Callable[..., Any]:
        if not settings.fallback_random:
            seed_random_ops(graph.graph)
        pin_roundings(graph.graph)
        return assemble(graph, settings, observer, boxed)

    def compile_forward(graph: fx.GraphModule, graph_inputs: Sequence[Any]) -> Callable[..., Any]:
        correct_wrappers(graph.graph)
        return compile_aten(graph, graph_inputs)

    def compile_inference(graph: fx.GraphModule, graph_inputs: Sequence[Any]) -> Callable[..., Any]:
        if not (plain_call and is_plain_graph(graph.graph, len(inputs))):
            return compile_aten(graph, graph_inputs)
        unwrapped.append(compile_aten(graph, graph_inputs, boxed=False))
        return unwrapped[0]

    def split_joint(joint: fx.GraphModule, *arguments: Any, **keywords: Any) -> tuple[fx.GraphModule, fx.GraphModule]:
        if not settings.fallback_random:
            seed_random_ops(joint.graph, only_forward=True)
        pin_joint_roundings(joint.graph)
        return split_passes(joint, *arguments, **keywords)

    simplify_constant_masks(module)
    keep_matmuls_whole(module)
    # Unless it is streamed, attention in plain ops would store its scores.
    if settings.streams_chains:
        keep_attention_whole(module)
    compiler = aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=compile_aten,
        inference_compiler=compile_inference,
        partition_fn=split_joint,
        decompositions=decompositions_for(settings.fallback_random),
        keep_inference_input_mutations=True,
    )
    with backward_outside_autocast(), recompute_only_for_gradients(module.graph):
        wrapped = compiler(module, inputs)
    return unwrapped[0] if unwrapped else wrapped
