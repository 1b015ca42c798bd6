"""Updates in place, aliasing, layouts and lifetimes."""

import weakref

import pytest
import torch
import torch.nn.functional as F

from braze.backend import assembly
from comparison import assert_close, assert_sums_close, check, recorded, schedulers_of

BANDWIDTH = {"pointwise", "transpose", "reduction", "normalization", "expr_eval"}


def test_an_update_joins_the_fusion(device):
    x, y = torch.randn(2, 9, 9, device=device)
    report = check(lambda x, y: x.mul_(2).add_(y), x.clone(), y.clone(), schedulers=["pointwise"])
    assert report.launches == 1


def shift(x):
    x[:-3] = x[3:] + 1
    return x.amax()


def every_third(x):
    x[:, 1::3] *= 2
    x[-1] = 5


def swap(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)


def mirror_each(x, y):
    torch._foreach_add_([x, y], [x.flip(1), y.flip(0)])
    return x.sum(0)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (shift, [(50000,)]),
        (every_third, [(4, 11)]),
        (lambda x: x.copy_(x.T * x), [(200, 200)]),
        (swap, [(300, 7), (300, 7)]),
        (mirror_each, [(900, 70), (900, 70)]),
    ],
)
def test_an_update_reads_the_old_values(function, shapes, device):
    check(function, *(torch.randn(shape, device=device) for shape in shapes), schedulers=BANDWIDTH)


def test_an_update_waits_for_pytorchs_reads(device):
    def function(x):
        order = x.T.cumprod(0)
        x.add_(1)
        return order

    check(function, torch.randn(5, 6, device=device), schedulers=BANDWIDTH, fallbacks=["aten.cumprod.default"])


def test_inputs_that_overlap(device):
    def function(whole, part):
        part.neg_()
        return whole + 1

    x = torch.randn(7, 5, device=device)
    expected = torch.cat([x[:3], -x[3:]])
    compiled, recorder = recorded(function)
    assert_close(compiled(x, x[3:]), expected + 1)
    assert torch.equal(x, expected)
    assert set(schedulers_of(recorder.report())) == {"pointwise"}


def test_outputs_alias_what_eagers_do(device):
    def function(x):
        y = x.sin()
        return x * 1, x.clone(), x.clone(), x[1:].T, y, y[:, ::2], y.expand(2, 4, 6), *y.split(3, 1), x.sum(()).view(1)

    check(function, torch.randn(4, 6, device=device), schedulers=BANDWIDTH)


def test_views_alone_need_no_fusion(device):
    check(lambda x: x.T[1:].unsqueeze(0), torch.randn(4, 6, device=device), schedulers=[])


def test_outputs_have_eagers_strides(device):
    x, y = torch.randn(3, 4, 5, device=device).permute(2, 0, 1), torch.randn(5, 3, 4, device=device)
    check(lambda x, y: (x + y, y + x, x.contiguous(), x[::2].exp(), x.softmax(1)), x, y, schedulers=BANDWIDTH)


def test_channels_last_survives_a_block(device):
    block = torch.nn.Sequential(
        torch.nn.Conv2d(4, 8, 1), torch.nn.BatchNorm2d(8), torch.nn.ReLU(), torch.nn.MaxPool2d(2)
    )
    block = block.to(device, torch.double, memory_format=torch.channels_last).eval().requires_grad_(False)
    x = torch.randn(2, 4, 6, 6).to(device, torch.double, memory_format=torch.channels_last)
    check(block, x, schedulers=BANDWIDTH, fallbacks=["aten.convolution.default"])


@pytest.mark.parametrize(("offset", "disable", "product"), [(1, [], "matmul"), (7, ["fuse_matmul"], "expr_eval")])
def test_cpu_tensors_may_start_at_any_byte(offset, disable, product):
    """Weights that are mapped from a file do."""

    def function(x, index):
        return x[index].exp(), (x @ x.T).relu(), x.T @ x[:, 0], x.softmax(1), x.sum(0), x + x.T

    x, index = torch.randn(70, 70), torch.tensor([3, 69])
    odd = torch.frombuffer(bytearray(bytes(offset) + x.numpy().tobytes()), dtype=x.dtype, offset=offset).view(70, 70)
    compiled, recorder = recorded(function, options={"disable": disable})
    for got, expected in zip(compiled(odd, index), function(x, index), strict=True):
        assert_close(got, expected)
    assert {product, "normalization"} <= set(schedulers_of(recorder.report()))


def test_as_strided_sees_eagers_memory(device):
    def function(x):
        return (x.T * 2).as_strided((3, 3), (1, 2), 1) + 1

    check(function, torch.randn(4, 5, device=device), schedulers=BANDWIDTH, fallbacks=["aten.as_strided.default"])


library = torch.library.Library("braze_tests", "FRAGMENT")
library.define("await_delivery() -> ()")
library.define("release() -> ()")
torch.fx.node.has_side_effect(torch.ops.braze_tests.release.default)
torch.fx.node.has_side_effect(torch.ops.braze_tests.await_delivery.default)


def test_no_work_moves_across_a_wait():
    def function(x):
        before = x + 1
        torch.ops.braze_tests.await_delivery()
        return before, x + 2

    def deliver():
        # Tracing calls this too.
        if deliveries:
            deliveries.pop().fill_(10)

    deliveries = []
    library.impl("await_delivery", deliver, "CompositeExplicitAutograd")
    compiled, _ = recorded(function)
    compiled(x := torch.zeros(1))
    deliveries.append(x)
    assert [result.item() for result in compiled(x)] == [1, 12]


def test_no_work_sinks_below_a_signal():
    def function(x, sent):
        order = (x + 1).cumprod(0)
        copy = sent * 2
        torch.ops.braze_tests.release()
        return copy + order

    def release():
        if released:
            released.pop().fill_(10)

    released = []
    library.impl("release", release, "CompositeExplicitAutograd")
    compiled, recorder = recorded(function)
    compiled(x := torch.zeros(1), sent := torch.ones(1))
    released.append(sent)
    assert compiled(x, sent).item() == 3
    assert set(schedulers_of(recorder.report())) == {"pointwise"}


seen = []


@torch.library.custom_op("braze_tests::watch", mutates_args=())
def watch(x: torch.Tensor) -> torch.Tensor:
    """Gives the number of earlier operands that are still alive."""
    alive = sum(earlier() is not None for earlier in seen)
    seen.append(weakref.ref(x))
    return torch.full_like(x, alive)


watch.register_fake(torch.empty_like)


def test_an_intermediate_is_freed_after_its_last_use(device):
    seen.clear()
    compiled, _ = recorded(lambda x: watch(F.relu(watch(F.relu(watch(x + 1))))))
    assert compiled(torch.ones(4, device=device)).tolist() == [0] * 4
    assert len(seen) == 3


def test_a_backward_pass_lets_go_of_what_it_has_read(device, monkeypatch):
    """The whole pass is one fusion, so nothing but the fusion itself can drop a saved tensor early."""
    lists = []
    monkeypatch.setattr(assembly, "_listed", lambda *values: lists.append([*values]) or lists[-1])

    def layers(x, weight):
        for _ in range(3):
            x = (x @ weight).sin()
        return x.mean()

    compiled, recorder = recorded(layers)
    inputs = torch.randn(4096, 64, device=device), (torch.randn(64, 64, device=device) / 8).requires_grad_()
    assert_sums_close(*(torch.autograd.grad(function(*inputs), inputs[1])[0] for function in (compiled, layers)))
    assert sum(value is None for value in lists[-1]) >= 2
    assert set(schedulers_of(recorder.report())) & {"matmul", "expr_eval"}
