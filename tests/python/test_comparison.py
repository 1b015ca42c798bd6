"""The comparison with eager can fail."""

import pytest
import torch

from comparison import assert_close, assert_matches


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_a_wrong_small_value_beside_large_ones_is_caught(dtype):
    x = torch.tensor([1, -30], dtype=dtype)
    wrong = x.exp() * torch.tensor([1, 1.25], dtype=dtype)
    with pytest.raises(AssertionError, match=r"1 of 2 elements differ. The first, at \[1\]"):
        assert_close(wrong, x.exp())
    with pytest.raises(AssertionError, match="1 of 2"):
        assert_matches(wrong, torch.exp, x)


def test_only_values_that_cancel_get_eagers_error():
    x = torch.randn(2, 500) * torch.tensor([[1], [1e-9]])
    x[0, -1] -= x[0].sum()
    x = torch.cat([x, torch.ones(1, 500)])
    exact = x.double().sum(1).float()
    assert_matches(exact + torch.tensor([1e-6, 0, 0]), lambda x: x.sum(1), x)
    with pytest.raises(AssertionError, match=r"at \[1\]"):
        assert_matches(exact + torch.tensor([0, 1e-9, 0]), lambda x: x.sum(1), x)


def test_a_rounding_that_the_program_wrote_is_no_error_to_allow():
    with pytest.raises(AssertionError, match="differ"):
        assert_matches(torch.zeros(50), lambda x: x.half() - x, torch.randn(50))


@pytest.mark.parametrize(("got", "expected"), [(torch.nan, 1.0), (1.0, torch.nan), (1.0, torch.inf)])
def test_no_slack_covers_a_value_that_is_not_finite(got, expected):
    with pytest.raises(AssertionError, match="differ"):
        assert_close(torch.tensor(got), torch.tensor(expected), slack=torch.inf)
