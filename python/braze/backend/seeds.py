"""Random ops as pure functions of a seed that PyTorch draws.

So they follow `torch.manual_seed`, differ between replays of a CUDA graph, and give the same values when recomputed.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, fx
from torch._guards import detect_fake_mode
from torch.utils.checkpoint import CheckpointPolicy

from braze import _core
from braze.backend.tensors import is_supported, value_of
from braze.data_types import data_type_of

aten = torch.ops.aten

_library = torch.library.Library("braze", "FRAGMENT")
_library.define("random(SymInt[] size, Tensor seed, int stream, bool normal, ScalarType dtype) -> Tensor")
RANDOM = torch.ops.braze.random.default

_LARGEST_SEED = 2**63 - 1
_IS_NORMAL = {aten.rand.default: False, aten.randn.default: True}


@torch.library.impl(RANDOM.name(), "CompositeExplicitAutograd", lib=_library)
def _random(size: Sequence[int], seed: Tensor, stream: int, normal: bool, dtype: torch.dtype) -> Tensor:
    """For a call outside a fusion. A value depends only on its place in row-major order, so any shape is one row."""
    (row,) = _random_row(seed.device, stream, normal, dtype).run(math.prod(size), seed)
    return aten._unsafe_view(row, size)


@torch.library.register_fake(RANDOM.name(), lib=_library)
def _fake_random(size: Sequence[int], seed: Tensor, _stream: int, _normal: bool, dtype: torch.dtype) -> Tensor:
    return seed.new_empty(size, dtype=dtype)


@functools.cache
def _random_row(device: torch.device, stream: int, normal: bool, dtype: torch.dtype) -> _core.Region:
    definition = _core.Definition()
    count, seed = definition.define_scalar(_core.DataType.Int), definition.define_tensor([], _core.DataType.Int)
    ops = definition.make_ops()
    draw = ops.normal if normal else ops.uniform
    values = draw(0, 1, [count], rng_seed=seed, dtype=data_type_of(dtype), stream=stream, device=str(device))
    definition.add_output(values)
    return _core.Region(definition, device, (), ())


def is_seed(node: fx.Node) -> bool:
    return node.meta.get("is_braze_seed", False)


def seed_random_ops(graph: fx.Graph, only_forward: bool = False) -> None:
    """Replaces each `rand` and `randn` by its own stream of one seed for each device."""
    seeds: dict[torch.device, fx.Node] = {}
    draws = [node for node in graph.nodes if node.target in _IS_NORMAL and _is_ours(node)]
    for position, node in enumerate(draws):
        # Those of a backward pass get their own seed later, so that they differ if it runs twice.
        if only_forward and node.meta.get("partitioner_tag") == "is_backward":
            continue
        result = value_of(node)
        if result.device not in seeds:
            seeds[result.device] = _draw_seed(graph, result)
        # A normal value takes two streams.
        node.args = (node.args[0], seeds[result.device], 2 * position, _IS_NORMAL[node.target], result.dtype)
        node.target, node.kwargs = RANDOM, {}


def _is_ours(node: fx.Node) -> bool:
    # braze's values have 24 random bits, too few for float64.
    result = value_of(node)
    return is_supported(result) and result.dtype != torch.float64 and not node.kwargs.get("pin_memory")


def _draw_seed(graph: fx.Graph, like: Tensor) -> fx.Node:
    """At the top, where it splits no fusion."""
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        seed = graph.call_function(aten.randint.default, (_LARGEST_SEED, []), {"device": like.device})
    with detect_fake_mode(like):  # type: ignore[union-attr]
        value = torch.empty((), dtype=torch.int64, device=like.device)
    seed.meta.update(val=value, is_braze_seed=True, recompute=CheckpointPolicy.MUST_SAVE)
    return seed
