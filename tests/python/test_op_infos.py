"""PyTorch's own samples, for every op that braze translates or decomposes. `--whole` runs them all."""

import contextlib
import functools
import random

import pytest
import torch
from torch import fx
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from braze.backend import compile_graph
from braze.backend.decompositions import decompositions_for
from braze.backend.explain import Recorder
from braze.backend.translations import TRANSLATIONS
from braze.backend.translations.registry import functional_overloads
from comparison import (
    aliasing_of,
    are_close,
    assert_close,
    assert_same_strides,
    eagers_errors,
    in_float64,
    slack_for,
    tolerance_of,
)

DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.bool]
OURS = TRANSLATIONS.keys() | decompositions_for(fallback_random=True).keys()
SLICE_OPS, SLICE_SAMPLES = 60, 3
# The values of these are undefined, or they are no operations on tensors that a graph can hold.
LEFT_OUT = ("empty", "new_empty", "resize", "item", "to_sparse", "jiterator")
# Casts to types that braze lacks.
LEFT_OUT += ("cdouble", "cfloat", "chalf", "short")
# A translation that raises is left to PyTorch, and eager agrees with itself. Only these refuse some of the samples.
REFUSE_SOME = {"addmm", "addmv", "arange", "avg_pool2d", "baddbmm", "index_copy", "index_put"}
REFUSE_SOME |= {"convolution", "embedding_dense_backward", "max_pool2d_with_indices"}
REFUSE_0D_OR_EMPTY = {"_log_softmax", "_safe_softmax", "_softmax", "gather", "index_select"}


class OpRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.ops = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.ops.add(op)
        return op(*args, **(kwargs or {}))


def functional_twins(op):
    return {op, *(functional_overloads(op.overloadpacket.__name__.removesuffix("_")) if op._schema.is_mutable else ())}


def is_ours(function, tensors):
    """Whether eager runs the sample, with no op that braze would leave to it."""
    with contextlib.suppress(RuntimeError), OpRecorder() as recorder:
        function(*tensors)
        random_ops = any(torch.Tag.nondeterministic_seeded in op.tags for op in recorder.ops)
        return recorder.ops and not random_ops and all(functional_twins(op) & OURS for op in recorder.ops)
    return False


def as_function(info, sample):
    """The sample as a function of its tensors, and those."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        first, rest, keywords = tree_unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)], structure)
        return [leaf for leaf in tree_leaves(info.op(first, *rest, **keywords)) if isinstance(leaf, torch.Tensor)]

    return function, [leaves[i].detach().requires_grad_(leaves[i].requires_grad) for i in places]


def compiled(function, tensors, observer):
    """Without Dynamo, which cannot trace all of OpInfo's wrappers."""
    graph = fx.Graph()
    inputs = tuple(graph.placeholder(f"x{i}") for i in range(len(tensors)))
    graph.output(graph.call_function(function, inputs))
    return compile_graph(fx.GraphModule({}, graph), tensors, observer=observer)


def with_gradients(function, tensors):
    outputs = function(*tensors)
    roots = [output for output in outputs if output.requires_grad]
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    if not roots or not leaves:
        return outputs, []
    seeds = [torch.linspace(-1, 2, root.numel()).view(root.shape).to(root) for root in roots]
    return outputs, torch.autograd.grad(roots, leaves, seeds, materialize_grads=True)


def assert_accurate(got, expected, function, tensors):
    """Both are pairs of outputs and gradients."""

    def whole(*given):
        return with_gradients(function, given)

    measured = functools.cache(lambda: (in_float64(whole, tensors), eagers_errors(whole, tensors)))
    for position, (ours, eager) in enumerate(zip(tree_leaves(got), tree_leaves(expected), strict=True)):
        slack = 0
        if tolerance_of(eager) and ours.shape == eager.shape and not are_close(ours, eager).all():
            truth, error = (values[position] for values in measured())
            # A gradient sums terms of its seed's size, which may cancel entirely.
            slack = slack_for(eager, error, 1 if position >= len(got[0]) else None)
            # braze rounds less often than eager, so it may be nearer the truth than eager is.
            nearer = ((ours - truth).abs() <= (eager - truth).abs()) & eager.isfinite()
            eager = torch.where(nearer | are_close(ours, truth.to(eager.dtype), slack), ours, eager).to(eager.dtype)
        assert_close(ours, eager, slack)


def check_sample(function, tensors):
    """Returns the ops that were left to PyTorch, though braze has a translation or a decomposition."""
    expected = with_gradients(function, tensors)
    recorder = Recorder()
    got = with_gradients(compiled(function, tensors, recorder), tensors)
    for ours, eager in zip(got[0], expected[0], strict=True):
        assert_same_strides(ours, eager)
    assert aliasing_of([*got[0], *tensors]) == aliasing_of([*expected[0], *tensors])
    assert_accurate(got, expected, function, tensors)
    return {op.overloadpacket.__name__ for op in OURS if str(op) in recorder.report().fallbacks}


def samples_of(info, device, dtype):
    differentiable = (
        dtype == torch.float32 and info.supports_autograd and dtype in info.supported_backward_dtypes(device)
    )
    samples = [as_function(info, sample) for sample in info.sample_inputs(device, dtype, requires_grad=differentiable)]
    return [sample for sample in samples if is_ours(*sample)]


def pytest_generate_tests(metafunc):
    cases = [(info, dtype) for info in op_db if not info.name.startswith(LEFT_OUT) for dtype in DTYPES]
    if not metafunc.config.getoption("whole"):
        names = {op.overloadpacket.__name__ for op in OURS}
        cases = [
            (info, dtype) for info, dtype in cases if info.aten_name in names and info.supports_dtype(dtype, "cpu")
        ]
        cases = random.Random(0).sample(cases, SLICE_OPS)
    metafunc.parametrize(("info", "dtype"), cases, ids=[f"{info.full_name}-{str(dtype)[6:]}" for info, dtype in cases])


def test_samples_match_eager(info, dtype, device, pytestconfig):
    samples = samples_of(info, device, dtype) if info.supports_dtype(dtype, device) else []
    if not samples:
        pytest.skip("PyTorch runs this op")
    if not pytestconfig.getoption("whole"):
        samples = random.Random(0).sample(samples, min(len(samples), SLICE_SAMPLES))
    translated = False
    for function, tensors in samples:
        # PyTorch cannot trace a sample whose shapes depend on its values.
        with contextlib.suppress(DataDependentOutputException, DynamicOutputShapeException):
            refused = check_sample(function, tensors)
            degenerate = any(tensor.ndim == 0 or tensor.numel() == 0 for tensor in tensors)
            assert refused - REFUSE_SOME <= (REFUSE_0D_OR_EMPTY if degenerate else set())
            translated |= not refused
    if not translated:
        pytest.skip("PyTorch ran every sample")
