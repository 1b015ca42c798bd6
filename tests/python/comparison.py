"""Runs a function in eager PyTorch and under braze, and compares all that a caller can see."""

import copy
import functools

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from braze.backend import compile_graph
from braze.backend.explain import Recorder

TOLERANCES = {torch.bfloat16: 2e-2, torch.float16: 3e-3, torch.float32: 3e-5, torch.float64: 1e-10}
#: Eager's error in one element can be 0 by luck, so it is the largest over so many nearby inputs.
NEARBY_INPUTS = 16
#: Another order of summing may be this many times further off.
MARGIN = 8


def tolerance_of(expected):
    return TOLERANCES.get(getattr(expected, "dtype", None), 0)


def are_close(got, expected, slack=0):
    """For each element of float tensors. `slack` is a further absolute error, for all elements or for each."""
    tolerance, smallest = tolerance_of(expected), torch.finfo(expected.dtype).tiny
    got, expected = got.detach().double(), expected.detach().double()
    # Kernels may flush float32's subnormals.
    allowed = tolerance * (expected.abs() + smallest) + torch.finfo(torch.float32).tiny + slack
    near = ((got - expected).abs() <= allowed) & expected.isfinite()
    return near | (got == expected) | (got.isnan() & expected.isnan())


def assert_close(got, expected, slack=0):
    """Each error is relative to its own element."""
    if not tolerance_of(expected):
        torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
        return
    assert (got.shape, got.dtype, got.device) == (expected.shape, expected.dtype, expected.device)
    wrong = ~are_close(got, expected, slack)
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.numel()} elements differ. The first, at {wrong.nonzero()[0].tolist()}, "
        f"is {got[wrong][0].item()}; expected {expected[wrong][0].item()}"
    )


def finite_sizes(tensor):
    return tensor.detach().double().nan_to_num(0, 0, 0).abs()


def assert_sums_close(got, expected):
    """Only for a tensor whose elements all sum terms of one size, as a matmul's do. One near 0 has then cancelled."""
    typical = finite_sizes(expected).square().mean().sqrt().item()
    assert_close(got, expected, tolerance_of(expected) * min(typical, 1))


class InFloat64(TorchDispatchMode):
    """Also widens a function's own casts, and the tensors that it holds."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        args, kwargs = tree_map(widened, (args, kwargs or {}))
        return op(*args, **kwargs)


def widened(value):
    if isinstance(value, torch.dtype) and value.is_floating_point:
        return torch.float64
    return value.double() if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def call_on_copies(function, inputs, change=lambda tensor: tensor):
    def copied(tensor):
        return change(tensor.detach().clone()).requires_grad_(tensor.requires_grad)

    return tree_leaves(function(*tree_map_only(torch.Tensor, copied, inputs)))


def in_float64(function, inputs):
    with InFloat64():
        return call_on_copies(function, inputs, widened)


def eagers_errors(function, inputs):
    """For each float result of `function`, how far each element can lie from the one that float64 gives."""
    bits, errors = torch.Generator().manual_seed(0), {}

    def nudged(tensor):
        if not tensor.is_floating_point():
            return tensor
        steps = torch.randint(-4, 5, tensor.shape, generator=bits, device="cpu").to(tensor)
        return (tensor * (1 + steps * torch.finfo(tensor.dtype).eps)).detach().requires_grad_(tensor.requires_grad)

    for _ in range(NEARBY_INPUTS):
        nearby = tree_map_only(torch.Tensor, nudged, inputs)
        results = zip(call_on_copies(function, nearby), in_float64(function, nearby), strict=True)
        for position, (eager, truth) in enumerate(results):
            if tolerance_of(eager):
                error = finite_sizes(eager.double() - truth)
                errors[position] = error.maximum(errors.get(position, error))
    return errors


def slack_for(expected, error, scale=None):
    """Where values cancel, eager's own error. It has a cap, since a rounding that the program wrote is no error."""
    if scale is None:
        scale = finite_sizes(expected).max().item()
    if expected.dtype == torch.float64:
        # There is no wider type to measure it by.
        error = error + scale * torch.finfo(torch.float64).eps
    return (MARGIN * error).clamp(max=tolerance_of(expected) * min(scale, 1))


def assert_matches(got, function, *inputs):
    """`got` is what eager's `function` gives for the inputs, element by element. Returns eager's results."""
    expected = tree_leaves(function(*copy.deepcopy(inputs)))
    errors = functools.cache(lambda: eagers_errors(function, inputs))
    for position, (ours, eager) in enumerate(zip(tree_leaves(got), expected, strict=True)):
        cancels = tolerance_of(eager) and ours.shape == eager.shape and not are_close(ours, eager).all()
        assert_close(ours, eager, slack_for(eager, errors()[position]) if cancels else 0)
    return expected


def assert_same_strides(got, expected):
    if isinstance(expected, torch.Tensor) and expected.numel():
        axes = [axis for axis, size in enumerate(expected.shape) if size != 1]
        assert [got.stride(axis) for axis in axes] == [expected.stride(axis) for axis in axes]


def aliasing_of(values):
    tensors = [value for value in values if isinstance(value, torch.Tensor) and value.numel()]
    return [[torch._C._is_alias_of(a, b) for a in tensors] for b in tensors]


def recorded(function, *, options=None, fullgraph=True, **settings):
    """The compiled function, and the recorder of all its calls."""
    recorder = Recorder()
    backend = functools.partial(compile_graph, observer=recorder, options=options)
    return torch.compile(function, backend=backend, fullgraph=fullgraph, **settings), recorder


def compare_call(compiled, function, *inputs):
    our_inputs = copy.deepcopy(inputs)
    got = tree_leaves((compiled(*our_inputs), our_inputs))
    expected = assert_matches(got, lambda *given: (function(*given), given), *inputs)
    for ours, eager in zip(got, expected, strict=True):
        assert_same_strides(ours, eager)
    assert aliasing_of(got) == aliasing_of(expected)


def schedulers_of(report):
    return [segment.scheduler for segment in report.segments if segment.scheduler != "no_op"]


def check(function, *inputs, schedulers, fallbacks=(), **settings):
    """`schedulers` is the list that must run, or a set that holds each of them. Returns the report."""
    compiled, recorder = recorded(function, **settings)
    compare_call(compiled, function, *inputs)
    report = recorder.report()
    assert report.fallbacks == list(fallbacks)
    if isinstance(schedulers, set):
        assert schedulers_of(report)
        assert set(schedulers_of(report)) <= schedulers
    else:
        assert schedulers_of(report) == schedulers
    return report
