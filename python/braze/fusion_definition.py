"""The front door, with the interface that nvFuser's users know."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from braze import _core
from braze._core import DataType, Error, TensorView
from braze.arrays import copy_of, is_number, strides_of
from braze.data_types import data_type_of
from braze.report import Report
from braze.repro import repro_script

if TYPE_CHECKING:
    from typing_extensions import Self


class FusionDefinition:
    """Define inputs, apply `ops` to them, add outputs, execute.

    >>> with FusionDefinition() as fd:
    ...     x = fd.define_tensor([-1, -1])
    ...     fd.add_output(fd.ops.sum(fd.ops.exp(x), [1]))
    >>> (sums,) = fd.execute([torch.randn(4, 8)])
    """

    def __init__(self) -> None:
        self._definition = _core.Definition()
        self._written: list[TensorView] = []
        self._inputs: list[TensorView] = []
        self.ops = self._definition.make_ops()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __repr__(self) -> str:
        return self._definition.python_definition()

    def define_tensor(
        self,
        shape: Sequence[int] | None = None,
        contiguity: Sequence[bool | None] | bool = False,
        dtype: DataType = DataType.Float,
        is_cpu: bool = False,
        stride_order: Sequence[int] = (),
        *,
        sizes: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        static_sizes: bool = False,
    ) -> TensorView:
        """A tensor input, given by its `shape`, or by an example's `sizes` and `strides`.

        In `shape`, -1 is symbolic and 1 is a broadcast. `stride_order[i]` is axis i's rank, with 0 innermost.
        `contiguity` is listed in allocation order, with None for a broadcast or expanded axis. `is_cpu` marks a 0-D
        CPU tensor that is used as a scalar.
        """
        if shape is None and sizes is not None and strides is not None:
            if not is_cpu:
                return self._input(self._definition.define_tensor_like(sizes, strides, dtype, static_sizes))
            shape = sizes
        elif shape is None or sizes is not None or strides is not None:
            raise Error(f"define_tensor: got {shape=}, {sizes=} and {strides=}; expected the first, or the other two")
        if isinstance(contiguity, bool):
            contiguity = [True] * len(shape) if contiguity else []
        return self._input(self._definition.define_tensor(shape, dtype, contiguity, stride_order, is_cpu))

    def from_pytorch(self, tensor: Any, static_sizes: bool = False) -> TensorView:
        """An input with the rank, type and layout of a tensor or array."""
        dtype = data_type_of(tensor.dtype)
        return self.define_tensor(
            sizes=tensor.shape, strides=strides_of(tensor), dtype=dtype, static_sizes=static_sizes
        )

    def define_scalar(self, value: float | DataType | None = None, dtype: DataType | None = None) -> TensorView:
        """A constant, or without a value a scalar input, which is a Double unless a type is named."""
        if isinstance(value, DataType):
            value, dtype = None, value
        if value is not None:
            return self._definition.define_constant(value, dtype)
        return self._input(self._definition.define_scalar(DataType.Double if dtype is None else dtype))

    def define_vector(
        self, values: Sequence[TensorView | int] | int, dtype: DataType = DataType.Int
    ) -> list[TensorView]:
        """A shape, from its sizes, or from a count of new scalar inputs."""
        sizes = [None] * values if isinstance(values, int) else values
        return [size if isinstance(size, TensorView) else self.define_scalar(size, dtype) for size in sizes]

    def add_output(
        self, output: TensorView, alias_input: TensorView | None = None, *, stride_order: Sequence[int] | None = None
    ) -> None:
        """With `alias_input`, the output is written into that input, and not returned."""
        if stride_order is not None:
            output = self.ops.stride_order(output, stride_order)
        self._definition.add_output(output, alias_input)
        if alias_input is not None:
            self._written.append(alias_input)

    def execute(
        self,
        inputs: Sequence[Any],
        device: object = None,
        _enable_options: Sequence[str] = (),
        _disable_options: Sequence[str] = (),
    ) -> list[Any]:
        """Runs on PyTorch tensors, or on NumPy and CuPy arrays, and numbers. The outputs are of the inputs' kind.

        `device` is where tensors made from nothing live: by default, with the inputs.
        """
        return self._definition.execute(inputs, device, _enable_options, _disable_options)

    def explain(
        self,
        inputs: Sequence[Any],
        device: object = None,
        _enable_options: Sequence[str] = (),
        _disable_options: Sequence[str] = (),
    ) -> Report:
        """What `execute` would do. Nothing is compiled or run, unless autotune has a decision to time."""
        return Report(self._definition.explain(_core.listed(inputs), device, _enable_options, _disable_options), [])

    def validate(
        self,
        inputs: Sequence[Any],
        *,
        device: object = None,
        _enable_options: Sequence[str] = (),
        _disable_options: Sequence[str] = (),
    ) -> None:
        """Raises an Error unless the outputs agree with an op-by-op run in float64. No input is changed."""
        originals = _core.listed(inputs)
        written = {i for i, tensor in enumerate(self._inputs) if any(tensor is other for other in self._written)}
        copies = [copy_of(x) if i in written and not is_number(x) else x for i, x in enumerate(originals)]
        self._definition.validate(tuple(copies), originals, device, _enable_options, _disable_options)

    def repro_script_for(
        self,
        inputs: Sequence[Any] | None = None,
        device: object = None,
        _enable_options: Sequence[str] = (),
        _disable_options: Sequence[str] = (),
    ) -> str:
        """A script that defines this fusion, and makes this call of `execute` on random inputs of the same layouts."""
        enable, disable = _core.options_in_force(_enable_options, _disable_options)
        named = device if device is None or isinstance(device, int) else str(device)
        settings = {"device": named, "_enable_options": enable or None, "_disable_options": disable or None}
        return repro_script(repr(self), inputs, {key: value for key, value in settings.items() if value is not None})

    def _input(self, value: TensorView) -> TensorView:
        self._inputs.append(value)
        return value
