"""The table of translations.

A translation takes a `Site` and the op's arguments, with tensors and symbolic numbers as TensorViews. Its results need
not have eager's types: a cast follows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from braze._core import DataType, Ops, TensorView
from braze.backend.tensors import device_name_of
from braze.data_types import data_type_of

Function = TypeVar("Function", bound=Callable[..., Any])
Extent = TensorView | int
Operand = TensorView | float


class UnsupportedError(Exception):
    """Leaves this call of the op to PyTorch."""


def require(condition: object) -> None:
    if not condition:
        raise UnsupportedError


def is_exactly(value: Operand, number: float) -> bool:
    """False for a value that only a run will tell."""
    return not isinstance(value, TensorView) and value == number


@dataclass(frozen=True)
class Site:
    """One call of an op."""

    ops: Ops
    #: The fake result and the fake positional arguments.
    result: Any
    arguments: Any
    #: Brings a fake tensor's size into the fusion.
    extent: Callable[[int | torch.SymInt], Extent]

    @property
    def dtype(self) -> DataType:
        return data_type_of(self.result.dtype)

    @property
    def shape(self) -> list[Extent]:
        return [self.extent(size) for size in self.result.shape]

    @property
    def device(self) -> str:
        return device_name_of(self.result)


@dataclass(frozen=True)
class Translation:
    function: Callable[..., Any]
    is_view: bool
    #: How many leading arguments give only a shape or a type. They are not passed.
    unread: int
    #: Whether it adds up many values, so that its bits depend on the schedule.
    sums: bool


TRANSLATIONS: dict[Any, Translation] = {}


def translates(*ops: Any, view: bool = False, unread: int = 0, sums: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        TRANSLATIONS.update(dict.fromkeys(ops, Translation(function, view, unread, sums)))
        return function

    return register


def functional_overloads(name: str) -> list[Any]:
    """Those of an ATen op that write into no argument. There are none if ATen has no op of that name."""
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return [op for op in overloads if not op._schema.is_mutable]


def with_axes(ops: Ops, x: TensorView, before: int = 0, after: int = 0) -> TensorView:
    """Adds axes of size 1."""
    return ops.broadcast(x, [True] * before + [False] * x.ndim + [True] * after)
