"""What autograd does around a compiled function: saved values, versions, modes and odd gradients."""

import pytest
import torch
import torch._functorch.config
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from braze.backend import seeds
from comparison import assert_close, recorded, schedulers_of


def budget_of(share):
    return torch._functorch.config.patch(activation_memory_budget=share)


def centred(x, w, centre):
    return ((x - centre) * w).sin()


def in_a_checkpoint(*inputs):
    return checkpoint(centred, *inputs, use_reentrant=False)


USES = {
    "plain": centred,
    "view": lambda x, w, centre: centred(x, w, centre[1:2]),
    "checkpoint": in_a_checkpoint,
    "nested": torch.compiler.nested_compile_region(centred),
    "between_updates": lambda x, w, centre: centred(x, w, centre.mul_(3)),
}


@pytest.mark.parametrize(
    ("use", "budget", "has_gradient"),
    [*((use, 1.0, False) for use in USES), ("plain", 0.0, False), ("view", 0.5, False), ("plain", 0.0, True)],
)
def test_gradients_see_a_buffer_as_it_was_when_used(use, budget, has_gradient, device):
    if use == "nested" and torch.__version__ < "2.13":
        pytest.skip("earlier versions cannot trace it for any backend")

    def step(use, x, w, centre):
        y = use(x, w, centre)
        centre.add_(x[0])
        return y

    x, w, start = (torch.randn(shape, device=device) for shape in [(5, 6), 6, 6])
    leaves = [w.requires_grad_(), start.requires_grad_()] if has_gradient else [w.requires_grad_()]

    def outcome(run, use):
        centre = start.clone()
        return centre, *torch.autograd.grad((run(use, x, w, centre) + run(use, x, w, centre)).sum(), leaves)

    compiled, recorder = recorded(step)
    # Eager's checkpoint would recompute from the new value itself.
    expected = outcome(step, centred if use == "checkpoint" else USES[use])
    with budget_of(budget):
        for ours, eager in zip(outcome(compiled, USES[use]), expected, strict=True):
            assert_close(ours, eager)
    assert "pointwise" in schedulers_of(recorder.report())


def test_a_large_buffer_is_not_copied_for_the_sake_of_one_row(device):
    class Queue(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rows = torch.nn.Buffer(torch.randn(500, 6, device=device))

        def forward(self, x, row):
            y = (x * (self.rows[row] + 1)).sum()
            self.rows[row] = x.detach()
            return y

    queue, saved = Queue(), []
    x, row = torch.randn(1, 6, device=device, requires_grad=True), torch.tensor([3], device=device)
    expected = queue.rows[row] + 1
    compiled, recorder = recorded(queue)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        compiled(x, row).backward()
    assert_close(x.grad, expected)
    assert sum(tensor.nbytes for tensor in saved) <= x.nbytes
    assert "pointwise" in schedulers_of(recorder.report())


class CountsItsPasses(torch.autograd.Function):
    @staticmethod
    def forward(context, x, count):
        context.count = count
        return x * 2

    @staticmethod
    def backward(context, gradient):
        context.count.add_(10)
        return gradient * 2, None


def test_a_buffer_that_both_passes_update(device):
    def function(x, count):
        y = (x * (count + 1)).sin()
        return CountsItsPasses.apply(y, count.add_(1))

    def outcome(run):
        count = torch.ones(5, device=device)
        return count, torch.autograd.grad(run(x, count).sum(), x)[0]

    x = torch.randn(4, 5, device=device, requires_grad=True)
    compiled, recorder = recorded(function)
    for ours, eager in zip(outcome(compiled), outcome(function), strict=True):
        assert_close(ours, eager)
    assert set(schedulers_of(recorder.report())) == {"pointwise"}


@pytest.mark.parametrize(
    ("budget", "fallback_random", "dynamic"),
    [(0.0, False, False), (0.0, False, True), (0.0, True, False), (0.1, True, False)],
)
def test_no_memory_budget_draws_again(budget, fallback_random, dynamic, device):
    def function(x):
        return F.dropout(x, 0.5) * torch.randint_like(x, 1, 9)

    x = torch.ones(32, 64, device=device, requires_grad=True)
    compiled, recorder = recorded(function, options={"fallback_random": fallback_random}, dynamic=dynamic)
    with budget_of(budget):
        (y := compiled(x)).sum().backward()
    assert torch.equal(x.grad, y)
    assert set(schedulers_of(recorder.report())) == {"pointwise"}


def test_a_float32_block_has_a_float32_backward_pass(device):
    def function(x, w):
        with torch.autocast(device, enabled=False):
            return x @ w

    x, w = torch.randn(24, 24, device=device), torch.randn(24, 24, device=device, requires_grad=True)
    compiled, recorder = recorded(function)
    with torch.autocast(device, torch.float16):
        results = compiled(x, w), function(x, w)
    assert_close(*(torch.autograd.grad(y.sum() * 2**17, w)[0] / 2**17 for y in results))
    assert torch._functorch.config.backward_pass_autocast == "same_as_forward"
    assert set(schedulers_of(recorder.report())) & {"matmul", "expr_eval"}


def test_a_graph_may_be_retained_after_a_plain_backward_pass(device):
    x = torch.randn(4, 9, device=device, requires_grad=True)
    compiled, recorder = recorded(lambda x: x.softmax(1).square().sum())
    (first,) = torch.autograd.grad(compiled(x), x)
    loss = compiled(x)
    for _ in range(2):
        assert torch.equal(torch.autograd.grad(loss, x, retain_graph=True)[0], first)
    assert "normalization" in schedulers_of(recorder.report())


@pytest.mark.parametrize("dynamic", [False, True])
def test_outputs_that_alias_share_a_version(dynamic, device):
    compiled, recorder = recorded(lambda x: ((y := x + 1), y[1:], y.T), dynamic=dynamic)
    results = compiled(torch.ones(3, 4, device=device))
    results[1].add_(torch.ones((), device=device, requires_grad=True))
    assert [result._version for result in results] == [1, 1, 1]
    assert schedulers_of(recorder.report()) == ["pointwise"]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [lambda x, w: ((h := x.softmax(1)), h @ w), lambda x, w: ((h := (x @ w).softmax(1)).T, h.sum(0))],
    ids=["its_view_is_saved", "its_base_is_saved"],
)
def test_a_write_to_a_saved_output_is_noticed(function, dynamic, device):
    compiled, recorder = recorded(function, dynamic=dynamic)
    saved, y = compiled(torch.randn(4, 5, device=device), torch.randn(5, 3, device=device, requires_grad=True))
    saved.mul_(3)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    assert set(schedulers_of(recorder.report())) & {"normalization", "matmul"}


@pytest.mark.parametrize(
    "make", [torch._neg_view, lambda x: torch._efficientzerotensor(x.shape, device=x.device)], ids=["negated", "zero"]
)
def test_lazy_tensors_as_inputs_and_gradients(make, device):
    x = torch.randn(7, device=device, requires_grad=True)
    lazy = make(torch.randn(7, device=device))
    compiled, recorder = recorded(lambda x: x * x + 1)
    assert_close(torch.autograd.grad(compiled(x), x, lazy)[0], 2 * x * lazy.clone())
    assert_close(compiled(lazy), lazy.clone().square() + 1)
    assert set(schedulers_of(recorder.report())) == {"pointwise"}


def test_tangents_are_carried_after_a_call_without_them(device):
    x = torch.randn(7, device=device)
    compiled, recorder = recorded(lambda x: x.sin() * 2)
    compiled(x)
    with forward_ad.dual_level():
        assert_close(forward_ad.unpack_dual(compiled(forward_ad.make_dual(x, x))).tangent, 2 * x.cos() * x)
    compiled(x)
    assert schedulers_of(recorder.report()) == ["pointwise"] * 2


def test_a_gradient_with_a_tangent_is_refused(device):
    x = torch.randn(7, device=device, requires_grad=True)
    y = torch.compile(lambda x: x * x + 1, backend="braze")(x)
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="has a forward-mode tangent"):
        y.backward(forward_ad.make_dual(x.detach(), x.detach()))


@pytest.mark.parametrize(
    ("draw", "dtype"), [(torch.rand, torch.float32), (torch.randn, torch.float32), (torch.rand, torch.half)]
)
def test_random_values_are_the_same_outside_a_fusion(draw, dtype, device):
    def function(seed):
        return seeds.RANDOM([3, 5, 7], seed, 4, draw is torch.randn, dtype)

    seed = torch.tensor(2**40 + 3, device=device)
    compiled, recorder = recorded(function)
    assert torch.equal(compiled(seed), function(seed))
    assert (recorder.report().fallbacks, schedulers_of(recorder.report())) == ([], ["pointwise"])


def test_random_values_of_too_many_axes_for_a_fusion(device):
    results = []
    for shape in [9], [9, *[1] * 32]:
        torch.manual_seed(1)
        results.append(torch.compile(torch.rand_like, backend="braze")(torch.ones(shape, device=device)))
    assert torch.equal(results[0], results[1].flatten())


@pytest.mark.parametrize("budget", [1.0, 0.0])
def test_dropout_in_a_nested_region(budget, device):
    block = torch.compiler.nested_compile_region(lambda x: F.dropout(x, 0.5))
    x = torch.ones(400, device=device, requires_grad=True)
    with budget_of(budget):
        (y := torch.compile(lambda x: block(block(x)), backend="braze")(x)).sum().backward()
    assert torch.equal(x.grad, y)
    assert 50 < y.count_nonzero() < 150


def test_compiled_autograd_recomputes_a_checkpointed_mask(device):
    x = torch.ones(40, device=device, requires_grad=True)
    y = torch.compile(lambda x: checkpoint(lambda z: F.dropout(z).sin(), x, use_reentrant=False), backend="braze")(x)
    with torch._dynamo.compiled_autograd._enable(lambda graph: torch.compile(graph, backend="braze")):
        y.sum().backward()
    assert torch.equal(x.grad != 0, y != 0)


def test_inference_through_a_checkpoint_with_dropout(device):
    compiled, recorder = recorded(lambda x: checkpoint(lambda y: F.dropout(y + 1), x, use_reentrant=False))
    assert compiled(torch.ones(1000, device=device)).unique().tolist() == [0, 4]
    assert schedulers_of(recorder.report()) == ["pointwise"]
