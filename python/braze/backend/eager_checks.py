"""Finds the calls that eager refuses for a type or a number, which tracing with fake tensors lets through.

They are left to PyTorch, so the error is its own. Its rules differ by op, type and device, and so are not copied here:
the op is tried on tiny tensors.
"""

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

#: Like the pointwise ops, these take tensors of ones, whatever their other arguments.
_TRIED = frozenset(
    """
    _log_softmax _safe_softmax _softmax addmm addmv addr amax amin aminmax argmax argmin baddbmm
    binary_cross_entropy_with_logits bmm celu constant_pad_nd dot elu fill floor_divide full full_like hardshrink
    hardsigmoid hardswish hardtanh huber_loss leaky_relu linalg_vector_norm linear log_sigmoid_forward masked_fill
    matmul max mean min mish mm mse_loss mv new_full scalar_tensor smooth_l1_loss softplus softshrink threshold
    """.split()  # noqa: SIM905
)
#: These cannot be shrunk so simply. Their first operand must hold floats.
_FLOATS_ONLY = ("batch_norm", "glu", "group_norm", "layer_norm", "nll_loss", "prelu", "rms_norm", "weight_norm")
#: The arguments that hold sizes, and what stands for each size.
_SIZES = {"size": 2, "pad": 1}
#: Ops have their own rules for these, even on floats.
_PARAMETERS = ("alpha", "beta", "delta", "lambd", "min_val")
_LARGEST_HALF = torch.finfo(torch.float16).max
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclass(frozen=True)
class _Tiny:
    """Stands for a tensor."""

    ndim: int
    dtype: torch.dtype
    device: torch.device

    def make(self) -> torch.Tensor:
        # A fill of one element checks less.
        shape = [1] * (self.ndim - 2) + [2] * min(self.ndim, 2)
        return torch.ones(shape, dtype=self.dtype, device=self.device)


def eager_accepts(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """For fake arguments. If the answer depends on a dynamic number, the graph gets a guard on its range."""
    name = op.overloadpacket.__name__
    if op is torch.ops.aten.masked_fill.Tensor and _may_overflow(arguments[2].dtype, arguments[0].dtype):
        return False
    if name not in _TRIED and torch.Tag.pointwise not in op.tags:
        return not any(part in name for part in _FLOATS_ONLY) or arguments[0].is_floating_point()
    given = {**dict(zip((argument.name for argument in op._schema.arguments), arguments, strict=False)), **keywords}
    given.update({key: [size] * min(len(given[key]), 2) for key, size in _SIZES.items() if key in given})
    leaves = tree_leaves(given)
    types = [leaf.dtype for leaf in leaves if isinstance(leaf, torch.Tensor)]
    types += [leaf for leaf in leaves if isinstance(leaf, torch.dtype)]
    has_rules = any(isinstance(given.get(key), int | float) for key in _PARAMETERS)
    on_floats = all(dtype.is_floating_point for dtype in types)
    if on_floats and not has_rules and all(_is_harmless(leaf, types) for leaf in leaves):
        return True

    def runs_with(number: int) -> bool:
        return _runs(op, **{key: _stand_in(value, number) for key, value in given.items()})

    numbers = [leaf for leaf in leaves if isinstance(leaf, torch.SymInt | torch.SymFloat)]
    if not numbers or not runs_with(1):
        return runs_with(1)
    bounds = [] if runs_with(-1) else [number >= 0 for number in numbers]
    if not runs_with(2**62):
        for dtype in set(types) - {torch.bool}:
            limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
            bounds += [bound for number in numbers for bound in (number >= limits.min, number <= limits.max)]
    return all(map(guard_or_false, bounds))


def _may_overflow(source: torch.dtype, target: torch.dtype) -> bool:
    """Eager checks a value held in a tensor as it runs. bfloat16 and wider are trusted, so that masks fuse."""
    is_narrow = target == torch.float16 or not (target.is_floating_point or target == torch.bool)
    return is_narrow and torch.promote_types(source, target) != target


def _is_harmless(value: object, types: Sequence[torch.dtype]) -> bool:
    """Whether any op on floats of these types takes it."""
    if isinstance(value, _SYMBOLS):
        return torch.float16 not in types
    return not isinstance(value, int | float | complex) or (value.imag == 0 and abs(value) <= _LARGEST_HALF)


def _stand_in(value: Any, number: int) -> Any:
    if isinstance(value, torch.Tensor):
        return _Tiny(value.ndim, value.dtype, value.device)
    if isinstance(value, _SYMBOLS):
        return value.node.pytype(number)
    return tuple(_stand_in(item, number) for item in value) if isinstance(value, list | tuple) else value


@functools.lru_cache(maxsize=4096, typed=True)
def _runs(op: Any, /, **arguments: Any) -> bool:
    with _disable_current_modes(), no_python_dispatcher(), torch._C._DisableAutocast(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            op(**tree_map_only(_Tiny, _Tiny.make, arguments))
        except (RuntimeError, OverflowError, TypeError, ValueError):
            return False
    return True
