"""Translates nodes of a graph into one fusion."""

import operator
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch import fx

from braze import _core
from braze._core import DataType, TensorView
from braze.backend.nodes import chain_of_views
from braze.backend.rounding import is_pinned
from braze.backend.sizes import Sizes
from braze.backend.tensors import device_name_of, stride_order_of, value_of
from braze.backend.translations import TRANSLATIONS, Site, UnsupportedError
from braze.data_types import data_type_of

_SCALAR_TYPES = {torch.SymInt: DataType.Int, torch.SymFloat: DataType.Double, torch.SymBool: DataType.Bool}


class RegionBuilder:
    """A node that is asked for, and was not added, becomes an input. Only `views` are made again on demand."""

    def __init__(self, sizes: Sizes, views: set[fx.Node]) -> None:
        self.definition = _core.Definition()
        #: What the fusion must be called with.
        self.inputs: list[fx.Node | sympy.Expr] = []
        self._ops = self.definition.make_ops()
        self._sizes = sizes
        self._views = views
        self._values: dict[fx.Node | sympy.Expr, Any] = {}

    def add(self, node: fx.Node) -> Any:
        """Returns the node's value: a TensorView, or a list of them in which an unavailable one is None."""
        if node.target is operator.getitem:
            values, position = self._arguments(node.args)
            self._values[node] = values[position]
            return values[position]
        translation = TRANSLATIONS[node.target]
        site = Site(self._ops, value_of(node), fx.map_arg(node.args, value_of), self._number)
        arguments = self._arguments(node.args[translation.unread :])
        keywords = {name: self._arguments([value])[0] for name, value in node.kwargs.items()}
        value = translation.function(site, *arguments, **keywords)
        self._values[node] = self._typed(value, site.result, is_pinned(node) and not translation.is_view)
        return self._values[node]

    def store(self, node: fx.Node) -> None:
        """Makes an added node the next output, in memory of its own that is laid out as eager's."""
        self._values[node] = self._ops.stride_order(self._values[node], stride_order_of(value_of(node)))
        self.definition.add_output(self._values[node])

    def update(self, node: fx.Node) -> None:
        """Adds a `copy_` into an input."""
        self.definition.add_output(self.add(node), self._arguments(node.args[:1])[0])

    def _arguments(self, arguments: Sequence[Any]) -> Any:
        return fx.map_arg(tuple(arguments), self._value)

    def _value(self, node: fx.Node) -> Any:
        if node in self._values:
            return self._values[node]
        if node in self._views:
            _, chain = chain_of_views(node, lambda base: base in self._views and base not in self._values)
            return [self.add(view) for view in chain][-1]
        value = value_of(node)
        if self._sizes.knows(value) or isinstance(value, (int, float)):
            return self._number(value)
        if isinstance(value, torch.Tensor):
            shape = [size if isinstance(size, int) else -1 for size in value.shape]
            return self._input(node, self.definition.define_tensor(shape, data_type_of(value.dtype)))
        if type(value) not in _SCALAR_TYPES:
            raise UnsupportedError
        return self._input(node, self.definition.define_scalar(_SCALAR_TYPES[type(value)]))

    def _number(self, value: Any) -> Any:
        if not isinstance(value, torch.SymInt):
            return value
        expression = value.node.expr
        if expression.is_number:
            return int(expression)
        if not self._sizes.knows(value):
            raise UnsupportedError
        if expression in self._values:
            return self._values[expression]
        return self._input(expression, self.definition.define_scalar(DataType.Int))

    def _input(self, source: fx.Node | sympy.Expr, value: TensorView) -> TensorView:
        self.inputs.append(source)
        self._values[source] = value
        return value

    def _typed(self, value: Any, eager: Any, pinned: bool) -> Any:
        """Gives each result eager's type. Unless it is pinned, it is rounded to 16 bits only if it goes to memory."""
        if isinstance(eager, (list, tuple)):
            return [self._typed(part, like, pinned) for part, like in zip(value, eager, strict=True)]
        if value is None:
            return None
        if value.is_scalar:
            value = self._ops.full([], value, value.dtype(), device_name_of(eager))
        return self._ops.cast(value, data_type_of(eager.dtype), optional=True, pinned=pinned)
