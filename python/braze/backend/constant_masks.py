"""Drops the attention masks that no input bears on, where they are only a triangle or hide nothing.

Under torch.compile, model libraries build such masks in full where eager code would say `is_causal`.
"""

import functools
import re
from collections.abc import Callable
from enum import Enum
from typing import Any

import torch
from torch import Tensor, fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn.functional import scaled_dot_product_attention
from torch.utils._python_dispatch import TorchDispatchMode

from braze.backend.tensors import tensors_in

#: A mask with more elements is not worth the memory to look at it.
_MOST_ELEMENTS = 2**28
#: Their functions do nothing but call ops.
_MODULES = {"_operator", "torch", "torch._C._nn", "torch._ops.aten", "torch.functional", "torch.nn.functional"}
#: The names of ops that work in place, other than operators such as `and_`, and of those that keep running statistics.
_WRITERS = re.compile(r"(?<!_)(?<!^and)(?<!^or)(?<!^not)_($|\.)|batch_norm|instance_norm|fake_quant")


class _Pattern(Enum):
    HIDES_NOTHING = "hides nothing"
    CAUSAL = "causal"


class _ImpureError(Exception):
    pass


class _OnlyPureOps(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, _types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if op.namespace != "aten" or torch.Tag.nondeterministic_seeded in op.tags or "empty" in op.name():
            raise _ImpureError
        return op(*arguments, **(keywords or {}))


def _example_of(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def _is_pytorchs(node: fx.Node) -> bool:
    module = getattr(node.target, "__module__", None)
    return node.op == "call_method" or (node.op == "call_function" and module in _MODULES)


def _may_write_unseen(node: fx.Node) -> bool:
    """Whether it could change an operand and leave that tensor's version as it was."""
    if node.op == "output" or node.target is getattr:
        return False
    if _is_pytorchs(node):
        return _WRITERS.search(getattr(node.target, "__name__", str(node.target))) is not None
    if isinstance(node.target, torch._ops.OpOverloadPacket):
        return any(schema.is_mutable for schema in node.target._schemas.values())
    return not isinstance(node.target, torch._ops.OpOverload) or node.target._schema.is_mutable


def _is_as_made(tensor: Tensor) -> bool:
    return torch._C._has_storage(tensor) and not tensor.is_inference() and tensor._version == 0


def _may_alias(tensor: Tensor, other: Tensor) -> bool:
    return not torch._C._has_storage(other) or torch._C._is_alias_of(tensor, other)  # type: ignore[attr-defined]


def _is_never_written(nodes: set[fx.Node]) -> bool:
    """Follows the aliases too, since some, such as `.data`, count their versions apart."""
    seen, pending = set(nodes), list(nodes)
    while pending:
        node = pending.pop()
        tensors = tensors_in(_example_of(node))
        if not all(map(_is_as_made, tensors)) or any(map(_may_write_unseen, node.users)):
            return False
        for user in node.users.keys() - seen:
            if any(_may_alias(x, result) for x in tensors for result in tensors_in(_example_of(user))):
                seen.add(user)
                pending.append(user)
    return True


def _is_fixed(node: fx.Node) -> bool:
    """Whether this is a tensor of known sizes that PyTorch makes."""
    return (
        _is_pytorchs(node)
        and isinstance(example := _example_of(node), Tensor)
        and all(isinstance(size, int) for size in example.shape)
        and example.numel() <= _MOST_ELEMENTS
        and not (example.requires_grad or example.is_meta)
    )


def _evaluate(mask: fx.Node) -> Tensor | None:
    needed, pending = {mask}, [mask]
    while pending:
        if not _is_fixed(node := pending.pop()):
            return None
        pending += set(node.all_input_nodes) - needed
        needed.update(node.all_input_nodes)
    if not _is_never_written(needed):
        return None
    values: dict[fx.Node, Tensor] = {}
    for node in sorted(needed):
        arguments, keywords = fx.map_arg((node.args, node.kwargs), values.__getitem__)
        function: Callable[..., Tensor] = getattr(Tensor, node.target) if isinstance(node.target, str) else node.target
        try:
            with _OnlyPureOps():
                values[node] = function(*arguments, **keywords)
        except _ImpureError:
            return None
        # The graph may set a mode, such as autocast, that is not in force here.
        if (values[node].dtype, values[node].device) != (_example_of(node).dtype, _example_of(node).device):
            return None
    return values[mask]


def _pattern_of(mask: fx.Node) -> _Pattern | None:
    """For a node of Dynamo's graph. A triangle is one over the mask's own last two axes."""
    with unset_fake_temporarily():
        values = _evaluate(mask)
        if values is None or values.ndim < 2:
            return None
        shown = values == 0 if values.is_floating_point() else values
        if shown.all():
            return _Pattern.HIDES_NOTHING
        if values.is_floating_point() and not (shown | values.isneginf()).all():
            return None
        triangle = torch.ones(shown.shape[-2:], dtype=torch.bool, device=shown.device).tril()
        return _Pattern.CAUSAL if (shown == triangle).all() else None


def _bind(query: Any, key: Any, value: Any, attn_mask: Any = None, *rest: Any, **keywords: Any) -> dict[str, Any]:
    given = {"query": query, "key": key, "value": value, "attn_mask": attn_mask}
    return {**given, **dict(zip(("dropout_p", "is_causal"), rest, strict=False)), **keywords}


def _is_positive(scale: Any) -> bool:
    """PyTorch's kernels scale after their own masking, so any other scale makes NaN of a hidden score."""
    scale = _example_of(scale) if isinstance(scale, fx.Node) else scale
    is_number = isinstance(scale, int | float | torch.SymInt | torch.SymFloat)
    return is_number and statically_known_true(scale >= torch.finfo(torch.float32).tiny)


def simplify_constant_masks(module: fx.GraphModule) -> None:
    """Rewrites Dynamo's graph, so that whichever kernel runs the attention reads no mask."""
    known_pattern = functools.cache(_pattern_of)
    for node in module.graph.find_nodes(op="call_function", target=scaled_dot_product_attention):
        given = _bind(*node.args, **node.kwargs)
        mask = given.pop("attn_mask")
        if given.get("scale") is not None and not _is_positive(given["scale"]):
            continue
        if not isinstance(mask, fx.Node) or given.get("is_causal") or (pattern := known_pattern(mask)) is None:
            continue
        operands = given.pop("query"), given.pop("key"), given.pop("value")
        lengths = zip(_example_of(mask).shape[-2:], (_example_of(x).shape[-2] for x in operands), strict=False)
        if pattern is _Pattern.HIDES_NOTHING or all(statically_known_true(own == full) for own, full in lengths):
            node.args, node.kwargs = operands, {**given, "is_causal": pattern is _Pattern.CAUSAL}
    module.recompile()
