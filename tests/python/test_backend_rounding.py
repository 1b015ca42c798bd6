"""A 16-bit value has eager's rounding, in both passes, wherever it reaches something discontinuous."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from comparison import assert_sums_close, recorded, schedulers_of

pytestmark = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])

JUMPS = {
    "integer": lambda y: y.long(),
    "floor": lambda y: y.floor(),
    "comparison": lambda y: y > y.roll(1, 0).neg().flip(1),
    "floor_division": lambda y: y.div(3, rounding_mode="floor"),
    "argmax": lambda y: y.argmax(1),
    "sort": lambda y: y.sort(stable=True).indices,
    "median": lambda y: y.median(1).values,
    "window": lambda y: y.unfold(1, 4, 3).floor(),
    "running_maximum": lambda y: y.cummax(1).values.floor(),
    "branch": lambda y: torch.cond(y.isfinite().all(), torch.floor, torch.ceil, (y,)),
    "bucketize": lambda y: torch.bucketize(y, torch.arange(-200, 200, device=y.device, dtype=y.dtype)),
}


@pytest.mark.parametrize("name", JUMPS)
def test_what_jumps_sees_eagers_bits(name, dtype, device):
    def function(x):
        return JUMPS[name]((x * 1.1 + 0.25) * 97)

    x = torch.randn(40, 300, dtype=dtype, device=device)
    compiled, recorder = recorded(function)
    assert torch.equal(compiled(x), function(x))
    assert set(schedulers_of(recorder.report())) <= {"pointwise", "reduction"}


def test_a_product_is_rounded_before_it_is_compared(dtype, device):
    def function(a, b):
        return (a @ b) == (a @ b).amax(1, keepdim=True)

    a, b = (torch.randint(0, 30, size, device=device).to(dtype) for size in [(64, 32), (32, 500)])
    compiled, recorder = recorded(function)
    assert torch.equal(compiled(a, b), function(a, b))
    assert not recorder.report().fallbacks


@pytest.mark.parametrize("decays", [False, True])
def test_compensated_summation_keeps_what_rounding_drops(decays, dtype, device):
    def step(total, rest, change):
        rest.add_(change)
        old = total.clone()
        total.add_(rest)
        rest.add_(old.sub_(total))
        if decays:
            total.mul_(0.5).mul_(2)

    compiled, recorder = recorded(step)
    ours, eager = ([torch.full((8,), v, dtype=dtype, device=device) for v in (1, 0, 1e-4)] for _ in range(2))
    for _ in range(100):
        compiled(*ours), step(*eager)
    assert all(map(torch.equal, ours, eager))
    assert ours[0][0] > 1
    assert set(schedulers_of(recorder.report())) == {"pointwise"}


def _nearest(x, y):
    return (x[:, None] - y).square().sum(2)


PICKS = {
    "amin": lambda x, y: _nearest(x, y).amin(1),
    "checkpointed": lambda x, y: checkpoint(lambda: _nearest(x, y) * 1.3, use_reentrant=False).amax(1),
    "product": lambda x, y: checkpoint(lambda: ((x * 1.1) @ y.T).tanh(), use_reentrant=False).amax(1),
    "median": lambda x, y: (x.tanh() * 1.7 + y[:100]).median(),
    "scatter_reduce": lambda x, y: y[:100].scatter_reduce(
        0, torch.arange(100, device=x.device).unsqueeze(1).expand(100, 3), x.tanh() * 1.7, "amax"
    ),
}


@pytest.mark.parametrize("name", PICKS)
def test_the_gradient_finds_what_the_forward_pass_picked(name, dtype, device):
    x, y = (torch.randn(rows, 3, dtype=dtype, device=device, requires_grad=True) for rows in (100, 120))
    compiled, recorder = recorded(PICKS[name])
    gradients = torch.autograd.grad(compiled(x, y).sum(), (x, y))
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert any(gradient.any() for gradient in gradients)
    assert schedulers_of(recorder.report())


def test_large_logits_fit_their_saved_maximum(dtype, device):
    def function(x):
        return (x * 91.3 * 7.7).float().logsumexp(1)

    x = torch.randn(30, 500, dtype=dtype, device=device, requires_grad=True)
    compiled, recorder = recorded(function)
    assert_sums_close(*(torch.autograd.grad(run(x).sum(), x)[0] for run in (compiled, function)))
    assert set(schedulers_of(recorder.report())) <= {"normalization", "pointwise"}
