"""What the fusions around a convolution take over, and pooling."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from comparison import assert_same_strides, check, recorded, schedulers_of


def block(x, first, second, bias):
    x = F.conv2d(x, first, bias, padding=1).relu()
    return (F.conv2d(x, second).relu() + x).flatten(2), F.conv2d(x, second)


@pytest.mark.parametrize("dynamic", [False, True])
def test_convolutions_between_fusions_have_their_channels_last(dynamic, device):
    shapes = (2, 3, 9, 7), (8, 3, 3, 3), (8, 8, 1, 1), (8,)
    inputs = [torch.randint(-3, 4, shape, device=device).float() for shape in shapes]
    compiled, recorder = recorded(block, dynamic=dynamic)
    for got, expected in zip(compiled(*inputs), block(*inputs), strict=True):
        assert torch.equal(got, expected)
        assert_same_strides(got, expected)
    assert recorder.report().fallbacks == ["aten.convolution.default"] * 3
    assert set(schedulers_of(recorder.report())) <= {"pointwise", "transpose"}

    operands = []

    class Watch(TorchDispatchMode):
        @classmethod
        def ignore_compile_internals(cls):
            return True

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op is torch.ops.aten.convolution.default:
                operands.append(args[0].stride(1) == 1)
            return op(*args, **kwargs or {})

    with Watch():
        compiled(*inputs)
    # The caller sees the result of the last one.
    assert operands == [True, True, False]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_small_pooling_windows_are_unrolled(layout, dynamic, device):
    def function(x):
        return F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, (2, 3), (3, 1), (1, 0))

    x = torch.randn(2, 5, 11, 8, device=device).contiguous(memory_format=layout) - 2
    x[1, 2, 3, 4] = torch.nan
    check(function, x, schedulers={"pointwise"}, dynamic=dynamic)
