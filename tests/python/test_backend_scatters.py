"""Updates of KV caches, other scatters, and embedding's gradient."""

import pytest
import torch
import torch.nn.functional as F

from braze.backend.embeddings import spread_over_copies
from comparison import assert_sums_close, check, recorded, schedulers_of

BANDWIDTH = {"pointwise", "transpose", "reduction", "normalization"}
COPY, PUT, ASSIGN = "aten.index_copy_.default", "aten.index_put_.default", "aten.copy_.default"


def copy_rows(cache, positions, new):
    before = cache.amax(-1)
    cache.index_copy_(2, positions, new + 1)
    return before, cache.amax(-1)


def put_rows(cache, positions, new):
    cache[:, :, positions - 8] = new + 1
    return cache.flatten(0, 1).amax(-1), cache, cache[1]


def two_layers(cache, positions, new):
    cache[0].index_copy_(1, positions, new[0] + 1)
    first = cache.amax(2, True)[0]
    cache[1, :, positions] = new[1] + first
    return first, cache[:, :1].amax(-1)


def part_of_a_part(cache, positions, new):
    cache[1, :2].index_copy_(1, positions, new[0, :2] + 1)
    return cache.amax(-1)


def twice(cache, positions, new):
    cache.index_copy_(2, positions, new)
    old = cache.clone()
    cache.index_copy_(2, positions, new + 1)
    return old


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "fallbacks"),
    [(copy_rows, [COPY]), (put_rows, [PUT]), (two_layers, [COPY, PUT]), (part_of_a_part, [COPY]), (twice, [COPY] * 2)],
)
def test_a_cache_is_updated_in_place(function, fallbacks, dynamic, device):
    cache, new = torch.randn(2, 3, 8, 4, device=device), torch.randn(2, 3, 2, 4, device=device)
    positions = torch.tensor([5, 2], device=device)
    check(function, cache, positions, new, schedulers=BANDWIDTH, fallbacks=fallbacks, dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_slice_of_a_large_cache_is_assigned_in_place(dynamic, device):
    def function(cache, new, start):
        cache[:2, start : start + 1] = new + 1
        return cache[:2, : start + 1].amax(1)

    cache, new = torch.randn(3, 2048, 64, device=device), torch.randn(2, 1, 64, device=device)
    report = check(function, cache, new, 5, schedulers=BANDWIDTH, fallbacks=[ASSIGN], dynamic=dynamic)
    assert sum(segment.bytes for segment in report.segments) < cache.nbytes / 100


def test_a_scatter_that_was_written_out_of_place_stays_so(device):
    def function(cache, positions, new):
        updated = cache.index_copy(0, positions, new)
        difference = updated - cache
        cache.copy_(updated)
        return updated, difference

    inputs = torch.randn(8, 4, device=device), torch.tensor([5, 2], device=device), torch.randn(2, 4, device=device)
    check(function, *inputs, schedulers=BANDWIDTH, fallbacks=["aten.index_copy.default"])


def test_a_cache_with_gaps(device):
    whole, new = torch.randn(2, 3, 8, 8, device=device), torch.randn(2, 3, 2, 4, device=device)
    positions, expected = torch.tensor([5, 2], device=device), whole.clone()
    compiled, recorder = recorded(put_rows)
    got = compiled(whole[..., ::2], positions, new)[0]
    assert "reduction" in schedulers_of(recorder.report())
    assert torch.equal(got, put_rows(expected[..., ::2], positions, new)[0])
    assert torch.equal(whole, expected)


def test_a_backward_pass_sees_the_cache_as_it_was(device):
    def function(cache, positions, new, weight):
        return (cache.index_copy_(0, positions, new).clone() * weight).sum()

    cache, positions = torch.zeros(4, device=device), torch.tensor([3, 1], device=device)
    weight = torch.ones(4, device=device, requires_grad=True)
    compiled = torch.compile(function, backend="braze")
    sum(compiled(cache, positions, torch.full((2,), value, device=device), weight) for value in (1.0, 2.0)).backward()
    assert weight.grad.tolist() == [0, 3, 0, 3]


def test_scatters_overwrite_only_an_intermediate_that_nothing_else_reads(device):
    def function(x, positions, new):
        kept = x + 1
        return kept.index_add(0, positions, new), kept, (x + 2).index_add(0, positions, new).index_fill(1, positions, 7)

    inputs = torch.randn(8, 6, device=device), torch.tensor([5, 2], device=device), torch.randn(2, 6, device=device)
    fallbacks = ["aten.index_add.default", "aten.index_add_.default", "aten.index_fill_.int_Scalar"]
    check(function, *inputs, schedulers=BANDWIDTH, fallbacks=fallbacks)


def test_one_row_of_a_copy_is_fused(device):
    def function(x, position, new):
        return x.index_copy(0, position, new) + x.index_put((position - 8,), new[0], True)

    inputs = torch.randn(8, 6, device=device), torch.tensor([5], device=device), torch.randn(1, 6, device=device)
    check(function, *inputs, schedulers=["pointwise"])


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x, i, new: x.index_copy_(0, i, new), 8),
        (lambda x, i, new: x.index_put_((i,), new), -9),
        (lambda x, i, new: x.index_copy(0, i, new), -1),
        (lambda x, i, new: x.index_put((i,), new), 8),
    ],
)
def test_a_position_out_of_range_raises(function, bad):
    compiled, cache, new = torch.compile(function, backend="braze"), torch.zeros(8, 6), torch.ones(1, 6)
    with pytest.raises(IndexError, match=str(bad)):
        compiled(cache, torch.tensor([bad]), new)
    assert not cache.any()
    assert compiled(cache, torch.tensor([7]), new).sum(1).tolist() == [0] * 7 + [6]


@pytest.mark.parametrize(("padding", "by_frequency"), [(-1, False), (2, True)])
def test_a_gradient_spread_over_copies_of_the_table(padding, by_frequency, device):
    arguments = torch.randn(4, 9, 6, device=device), torch.randint(4, (4, 9), device=device), 5, padding, by_frequency
    compiled, recorder = recorded(spread_over_copies)
    assert_sums_close(compiled(*arguments, 3), torch.ops.aten.embedding_dense_backward(*arguments))
    assert recorder.report().fallbacks == ["aten.embedding_dense_backward.default"]


@pytest.mark.parametrize("rows", [2, 100, 600, 5000])
def test_an_embeddings_gradient_has_the_same_bits_in_every_run(rows, device):
    table = torch.randn(rows, 96, device=device, requires_grad=True)
    index, gradient = torch.randint(rows, (8, 4000), device=device) // 2, torch.randn(8, 4000, 96, device=device)
    compiled = torch.compile(lambda index, table: F.embedding(index, table), backend="braze")
    first, *others = (torch.autograd.grad(compiled(index, table), table, gradient)[0] for _ in range(5))
    assert all(torch.equal(first, other) for other in others)
    expected = torch.zeros_like(table).double().index_add(0, index.flatten(), gradient.flatten(0, 1).double())
    assert (first - expected).norm() <= 1e-5 * expected.norm()
