import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from comparison import assert_close, recorded, schedulers_of

# name: (function of a tensor of 0.25s, mean, standard deviation)
DRAWS = {
    "rand_like": (torch.rand_like, 0.5, 12**-0.5),
    "randn": (lambda x: torch.randn(x.shape, device=x.device), 0, 1),
    "uniform": (lambda x: x.clone().uniform_(-3, 1), -1, 4 * 12**-0.5),
    "normal": (lambda x: x.clone().normal_(2, 3), 2, 3),
    "bernoulli": (lambda x: torch.bernoulli(x, 0.3), 0.3, 0.21**0.5),
    "bernoulli_of_a_tensor": (torch.bernoulli, 0.25, 0.1875**0.5),
    "bernoulli_in_place": (lambda x: x.clone().bernoulli_(x * 2), 0.5, 0.5),
    "dropout": (lambda x: F.dropout(x, 0.2), 0.25, 0.125),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_are_fused_seeded_and_well_distributed(name, device):
    function, mean, deviation = DRAWS[name]
    x = torch.full((200, 200), 0.25, device=device).T
    compiled, recorder = recorded(function)
    first = compiled(x)
    assert recorder.report().fallbacks == []
    assert schedulers_of(recorder.report()) == ["pointwise"]
    assert not torch.equal(compiled(x), first)
    torch.manual_seed(0)
    assert torch.equal(compiled(x), first)
    assert first.stride() == function(x).stride()
    # Four standard errors.
    assert first.mean().item() == pytest.approx(mean, abs=deviation / 50)
    assert first.std().item() == pytest.approx(deviation, rel=0.02)


@pytest.mark.parametrize("disable", [[], ["horizontal_fusion"]])
def test_two_draws_are_independent(disable, device):
    compiled, recorder = recorded(lambda x: [torch.randn_like(x) for _ in range(3)], options={"disable": disable})
    draws = torch.stack(compiled(torch.empty(40000, device=device)))
    assert (draws.corrcoef() - torch.eye(3, device=device)).abs().max() < 0.02
    assert set(schedulers_of(recorder.report())) == {"pointwise"}
    assert recorder.report().fallbacks == []


def test_16_bit_draws_stay_below_one(device):
    compiled, recorder = recorded(lambda x: torch.rand_like(x))
    assert compiled(torch.empty(9000, device=device).bfloat16()).max() < 1
    assert (schedulers_of(recorder.report()), recorder.report().fallbacks) == (["pointwise"], [])


@pytest.mark.parametrize("checkpointed", [False, True])
def test_the_backward_pass_sees_the_same_mask(checkpointed, device):
    def block(x):
        return F.dropout(F.dropout(x, 0.5) * 3, 0.25)

    compiled, recorder = recorded((lambda x: checkpoint(block, x, use_reentrant=False)) if checkpointed else block)
    x = torch.ones(3000, device=device, requires_grad=True)
    y = compiled(x)
    forward_segments = len(recorder.report().segments)
    y.sum().backward()
    assert_close(x.grad, y.detach())
    assert recorder.report().fallbacks == []
    assert any("random" in segment.ops for segment in recorder.report().segments[forward_segments:]) == checkpointed


def test_fallback_random_gives_eagers_bits(device):
    def function(x):
        return F.dropout(x, 0.5) + torch.rand_like(x), torch.bernoulli(x / 2)

    x = torch.ones(500, device=device)
    got = torch.compile(function, backend="braze", options={"fallback_random": True})(x)
    torch.manual_seed(0)
    assert all(map(torch.equal, got, function(x)))


BAD_DRAWS = {
    "bernoulli": lambda x: torch.bernoulli(x, 1.5),
    "bernoulli_in_place": lambda x: x.clone().bernoulli_(-0.1),
    "dropout": lambda x: torch.native_dropout(x, 1.5, True),
    "uniform_backwards": lambda x: x.clone().uniform_(2, 1),
    "uniform_beyond_the_type": lambda x: x.half().uniform_(0, 1e6),
    "uniform_integers": lambda x: x.long().uniform_(),
    "normal": lambda x: x.clone().normal_(0, -1),
    "normal_of_a_size": lambda x: x + torch.normal(0.0, -1.0, x.shape),
    "rand_integers": lambda x: torch.rand_like(x.long()),
}


@pytest.mark.parametrize("name", BAD_DRAWS)
def test_bad_parameters_raise_on_the_cpu(name):
    for function in BAD_DRAWS[name], torch.compile(BAD_DRAWS[name], backend="braze"):
        with pytest.raises(RuntimeError, match=r"expects|not implemented|out of bounds|std"):
            function(torch.ones(9))


@pytest.mark.parametrize("bad", [1.5, -0.5, torch.nan])
@pytest.mark.parametrize("function", [torch.bernoulli, lambda p: torch.empty_like(p).bernoulli_(p)])
def test_a_tensor_of_probabilities_is_checked_on_the_cpu(function, bad):
    compiled, _ = recorded(function)
    assert compiled(torch.tensor([0.0, 1.0] * 20)).tolist() == [0, 1] * 20
    with pytest.raises(IndexError, match="bernoulli_probability"):
        compiled(torch.tensor([0.5] * 39 + [bad]))
