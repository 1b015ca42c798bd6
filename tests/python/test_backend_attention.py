"""Attention and other chains of matmuls are one kernel."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from braze.backend import compile_graph
from braze.backend.constant_masks import simplify_constant_masks
from comparison import assert_close, assert_matches, assert_sums_close, check, recorded, schedulers_of


@pytest.fixture
def randn(device):
    """In the type that streams best on the device."""
    if device == "cuda" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("other GPUs keep PyTorch's attention")
    return lambda *shape: torch.randn(shape, device=device, dtype=torch.bfloat16 if device == "cuda" else torch.float32)


def test_plain_ops_with_a_soft_cap_and_a_triangle(randn, device):
    def attention(q, k, v):
        scores = 30 * torch.tanh((q @ k.transpose(-1, -2)).float() / 240)
        allowed = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=device).tril()
        return scores.masked_fill(~allowed, -torch.inf).softmax(-1).to(q.dtype) @ v

    report = check(attention, *(randn(2, 4, 300, 64) for _ in range(3)), schedulers=["streaming"])
    assert "in a band" in report.segments[0].parameters


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("key_heads", [4, 2])
def test_scaled_dot_product_attention(randn, is_causal, key_heads):
    def attention(q, k, v):
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal, enable_gqa=key_heads != 4)

    inputs = randn(2, 200, 4, 64), randn(2, 200, key_heads, 64), randn(2, 200, key_heads, 64)
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        check(attention, *inputs, schedulers=["streaming"])


def test_dynamic_lengths_and_an_expanded_mask(randn, device):
    def attention(q, k, mask):
        return F.scaled_dot_product_attention(q, k, k, mask.expand(-1, 1, q.shape[2], k.shape[2]))

    compiled, recorder = recorded(attention, dynamic=True)
    torch._dynamo.mark_static(q := randn(3, 4, 150, 64), 3)
    for keys in 230, 301:
        torch._dynamo.mark_static(k := randn(3, 4, keys, 64), 3)
        inputs = q, k, torch.ones(3, 1, 1, 1, dtype=torch.bool, device=device)
        assert_sums_close(compiled(*inputs), attention(*inputs))
    assert schedulers_of(recorder.report()) == ["streaming"] * 2


def test_a_fully_masked_row_is_zero(randn, device):
    mask = torch.rand(2, 1, 136, 200, device=device) < 0.7
    mask[:, :, 5] = False
    compiled, recorder = recorded(lambda *x: F.scaled_dot_product_attention(*x, scale=0.2))
    inputs = randn(2, 4, 136, 32), randn(2, 4, 200, 32), randn(2, 4, 200, 32)
    expected = F.scaled_dot_product_attention(*(x.cpu().double() for x in inputs), mask.cpu(), scale=0.2)
    got = compiled(*inputs, mask)
    torch.testing.assert_close(got.cpu().double(), expected, atol=2e-2, rtol=0)
    assert not got[:, :, 5].any()
    assert schedulers_of(recorder.report())[-1] == "streaming"


@pytest.mark.parametrize("is_causal", [False, True])
def test_a_row_of_infinite_scores_is_zero(randn, is_causal):
    compiled, recorder = recorded(lambda *x: F.scaled_dot_product_attention(*x, is_causal=is_causal))
    q, k, v = randn(2, 4, 136, 32), randn(2, 4, 200, 32).abs() + 0.1, randn(2, 4, 200, 32)
    q[:, :, 5] = -torch.inf
    got = compiled(q, k, v)
    assert not got[:, :, 5].any()
    assert got.isfinite().all()
    assert schedulers_of(recorder.report()) == ["streaming"]


def test_empty_heads_average_the_values(randn):
    q, v = randn(2, 4, 9, 0), randn(2, 4, 9, 16).abs()
    compiled, _ = recorded(lambda *x: F.scaled_dot_product_attention(*x))
    assert_close(compiled(q, q, v), v.mean(2, True).expand_as(v))


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("scale", [0.0, -0.25])
def test_a_triangle_at_a_scale_that_is_not_positive(randn, device, scale, trains):
    def attention(x):
        return F.scaled_dot_product_attention(x, x, x, _triangle(device), scale=scale)

    compiled, recorder = recorded(attention)
    got = compiled(x := randn(2, 3, 24, 32).requires_grad_(trains))
    assert_matches(got, attention, x)
    assert trains or schedulers_of(recorder.report())[-1] == "streaming"


@pytest.mark.parametrize(("options", "trains"), [({"disable": ["b2b_gemm"]}, False), ({}, True)])
def test_attention_stays_with_pytorch_where_it_could_not_stream(randn, options, trains):
    compiled, recorder = recorded(lambda x: F.scaled_dot_product_attention(x, x, x), options=options)
    compiled(randn(2, 4, 128, 64).requires_grad_(trains))
    assert ["scaled_dot_product" in name for name in recorder.report().fallbacks] == [True]


def test_the_environment_can_keep_attention_with_pytorch(randn, monkeypatch):
    monkeypatch.setenv("NVFUSER_DISABLE", "b2b_gemm")
    compiled, recorder = recorded(lambda x: F.scaled_dot_product_attention(x, x, x))
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        compiled(randn(2, 4, 128, 64))
    assert ["scaled_dot_product" in name for name in recorder.report().fallbacks] == [True]


def test_cross_entropy_over_a_vocabulary(randn, device):
    def loss(x, weight, target):
        return F.cross_entropy(F.linear(x, weight).float(), target)

    target = torch.randint(5000, (2048,), device=device)
    target[3] = -100
    inputs = randn(2048, 32), randn(5000, 32) / 8, target
    compiled, recorder = recorded(loss)
    torch.testing.assert_close(compiled(*inputs), loss(*inputs), atol=1e-3, rtol=0)
    assert "streaming" in schedulers_of(recorder.report())
    assert sum(segment.bytes for segment in recorder.report().segments) < 2048 * 5000 / 4


def _triangle(device):
    positions = torch.arange(24, device=device)
    # As model libraries look for sequences that are packed into one row.
    sequence = (torch.diff(positions, prepend=positions[:1] - 1) != 1).cumsum(0)
    return (positions[:, None] >= positions) & (sequence[:, None] == sequence)


def _changed(device, x):
    mask = _triangle(device)
    mask[:, 1:] &= x[0, 0, :, :1] > 0
    return mask


_library = torch.library.Library("test_masks", "FRAGMENT")
_library.define("hide(Tensor(a!) mask) -> ()")
_library.define("read(Tensor mask) -> Tensor")
_library.impl("hide", lambda mask: (mask.data[:, 9:].fill_(-torch.inf), None)[1], "CompositeExplicitAutograd")
_library.impl("read", torch.clone, "CompositeExplicitAutograd")


def _zeros_after(step):
    def make(device, x):
        mask = torch.zeros(24, 24, dtype=x.dtype, device=device)
        step(mask)
        return mask

    return make


MASKS = {
    "written through data": (_zeros_after(lambda mask: mask.data[:, 9:].fill_(-torch.inf)), False),
    "written through a view's data": (_zeros_after(lambda mask: mask.T[9:].data.sub_(3)), False),
    "written by a foreach op": (_zeros_after(lambda mask: torch._foreach_sub_([mask[:, 9:]], 3)), False),
    "written by an extension": (_zeros_after(lambda mask: torch.ops.test_masks.hide(mask)), False),
    "read by an extension": (_zeros_after(lambda mask: torch.ops.test_masks.read(mask)), True),
    "triangle": (lambda device, x: _triangle(device), True),
    "added triangle": (lambda device, x: torch.where(_triangle(device), 0, -torch.inf).to(x.dtype), True),
    "ones": (lambda device, x: torch.ones(2, 1, 1, 24, dtype=torch.bool, device=device), True),
    "band": (lambda device, x: _triangle(device).triu(-5), False),
    "first row of a triangle": (lambda device, x: _triangle(device)[:1], False),
    "finite triangle": (lambda device, x: torch.where(_triangle(device), 0, -2.0).to(x.dtype), False),
    "changed by an input": (_changed, False),
    "random": (lambda device, x: torch.rand(24, 24, device=device) < 2, False),
}


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("name", MASKS)
def test_a_constant_mask_that_says_nothing_new_is_dropped(randn, device, name, trains):
    make, dropped = MASKS[name]
    masks_left = []

    def attention(x):
        return F.scaled_dot_product_attention(x, x, x, make(device, x))

    def backend(module, inputs):
        simplify_constant_masks(module)
        (node,) = module.graph.find_nodes(op="call_function", target=F.scaled_dot_product_attention)
        masks_left.append(len(node.args) > 3)
        return compile_graph(module, inputs)

    x = randn(2, 3, 24, 32).requires_grad_(trains)
    got = torch.compile(attention, backend=backend, fullgraph=True)(x)
    assert masks_left == [not dropped]
    assert_matches(got, attention, x)
    if trains:
        assert_matches(torch.autograd.grad(got.mean(), x), lambda x: torch.autograd.grad(attention(x).mean(), x), x)


def test_rows_that_are_not_aligned(randn):
    compiled, recorder = recorded(lambda x: F.scaled_dot_product_attention(x[..., 1:], x[..., 1:], x[..., 1:]))
    x = randn(8, 8, 1024, 33)
    assert_matches(compiled(x), lambda x: F.scaled_dot_product_attention(*[x[..., 1:].contiguous()] * 3), x)
    assert "streaming" in schedulers_of(recorder.report())
