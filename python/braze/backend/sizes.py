"""Symbolic sizes, computed from a graph's inputs. So no tensor is ever stored only to be measured."""

import functools
from collections.abc import Callable

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import guard_or_true
from torch.utils._sympy import functions
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from braze.backend.tensors import value_of

#: What PyTorch's interpreter can write into a graph. It has no working rule for much else, such as a float's rounding.
_INTEGER_ARITHMETIC = (
    *(sympy.Symbol, sympy.Integer, sympy.Add, sympy.Mul),
    *(functions.FloorDiv, functions.Mod, functions.PythonMod, functions.Min, functions.Max),
)


def fits_int64(number: int | torch.SymInt) -> bool:
    """Python's integers have no limit. A dynamic one gets a guard, unless it only counts elements."""
    if isinstance(number, torch.SymInt) and _is_count(number):
        return True
    return guard_or_true(number >= -(2**63)) and guard_or_true(number < 2**63)


def _is_count(number: torch.SymInt) -> bool:
    """Whether it is made of tensors' sizes, with no power and no large factor."""
    expression, ranges = number.node.expr, number.node.shape_env.var_to_range
    return (
        all(symbol in ranges and ranges[symbol].lower >= 0 for symbol in expression.free_symbols)
        and not expression.has(sympy.Pow, functions.PowByNatural, functions.FloatPow)
        and all(abs(factor) < 2**24 for factor in expression.atoms(sympy.Number))
    )


def _evaluator_of(expression: sympy.Expr, symbols: list[sympy.Symbol]) -> Callable[..., int]:
    @functools.lru_cache(maxsize=4096)
    def evaluate_size(*values: int) -> int:
        return int(expression.xreplace(dict(zip(symbols, map(sympy.Integer, values), strict=True))))

    return evaluate_size


class Sizes:
    def __init__(self, graph: fx.Graph) -> None:
        #: For each symbol, the input that is it, or a tensor input and the axis that has it as its size.
        self._sources: dict[sympy.Expr, tuple[fx.Node, int | None]] = {}
        for node in graph.find_nodes(op="placeholder"):
            value = value_of(node)
            if isinstance(value, torch.SymInt):
                self._sources[value.node.expr] = (node, None)
            elif isinstance(value, torch.Tensor) and not value.is_nested:
                for axis, size in enumerate(value.shape):
                    if isinstance(size, torch.SymInt):
                        self._sources.setdefault(size.node.expr, (node, axis))

    def knows(self, value: object) -> bool:
        """Whether `value` is an integer that follows from the inputs. One that depends on a tensor's data does not."""
        if not isinstance(value, torch.SymInt):
            return False
        expression = value.node.expr
        return expression in self._sources or expression.free_symbols <= self._sources.keys()

    def compute(self, expression: sympy.Expr, graph: fx.Graph, copy_of: Callable[[fx.Node], fx.Node]) -> fx.Node | int:
        """Appends to `graph` the Python arithmetic that gives `expression`."""
        if expression.is_number:
            return int(expression)
        if expression in self._sources:
            node, axis = self._sources[expression]
            return copy_of(node) if axis is None else graph.call_method("size", (copy_of(node), axis))
        symbols = sorted(expression.free_symbols, key=str)
        values = tuple(self.compute(symbol, graph, copy_of) for symbol in symbols)
        if not all(isinstance(part, _INTEGER_ARITHMETIC) for part in sympy.preorder_traversal(expression)):
            return graph.call_function(_evaluator_of(expression, symbols), values)
        tracer = fx.proxy.GraphAppendingTracer(graph)
        proxies = {symbol: fx.Proxy(value, tracer) for symbol, value in zip(symbols, values, strict=True)}  # type: ignore[arg-type]
        return sympy_interp(PythonReferenceAnalysis, proxies, expression).node
