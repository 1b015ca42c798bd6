"""Inputs on which fused code tends to go wrong. Eager's answer is the right one."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import bfloat16, float16, inf, nan, randn, tensor

from comparison import assert_close, check, compare_call, recorded, schedulers_of

POINTWISE, MATMULS = {"pointwise", "transpose"}, {"matmul", "expr_eval", "pointwise", "transpose"}
# Beside a GPU, the evaluator computes 0-D CPU tensors.
CPU_SCALARS = {"expr_eval"}
ROWS = POINTWISE | {"reduction", "normalization"}
# On a GPU, so small a float32 chain is estimated to be faster as two kernels.
FLOAT_CHAIN = {"cpu": ["streaming"], "cuda": MATMULS}


def poked(x, index, value):
    x[index] = value
    return x


# name: (function, inputs, a list of the schedulers that run or a set of those that may)
CASES = {
    "k_of_zero": (lambda a, b: (a @ b).exp() + 1, lambda: [randn(3, 0), randn(0, 4)], MATMULS),
    "operand_expanded": (
        lambda a, b: (a @ b.expand(3, 20, 28)).sin(),
        lambda: [randn(3, 9, 20), randn(1, 28)],
        MATMULS,
    ),
    "operands_start_off_alignment": (
        lambda a, b: (a[3:, 1:] @ b[1::2, 5:]) / 8,
        lambda: [randn(40, 33).half(), randn(64, 50).half()],
        MATMULS,
    ),
    "infinity_stays_in_its_row": (
        lambda a, b: (a @ b).isfinite(),
        lambda: [poked(randn(70, 35, dtype=bfloat16), (9, 34), -inf), randn(35, 40, dtype=bfloat16)],
        MATMULS,
    ),
    "one_tensor_in_every_role": (lambda x: x.T @ x - x, lambda: [randn(24, 24)], MATMULS),
    "addmm_factors": (
        lambda c, a, b: (torch.addmm(c * nan, a, b, beta=0), torch.addmm(c, a, b, beta=-2, alpha=0.1).relu()),
        lambda: [randn(5), randn(7, 4), randn(4, 5)],
        MATMULS,
    ),
    "mul_sum_of_large_integers": (
        lambda a, b: (a[:, :, None] * b).sum(1),
        lambda: [torch.randint(2**27, (9, 21)), torch.randint(2**27, (21, 10))],
        ["reduction"],
    ),
    "mul_sum_in_true_float32": (
        lambda a, b: ((a[:, :, None] * b).sum(1) - 1) * 8192,
        lambda: [1 + torch.randint(9, (32, 32)) / 8192, torch.eye(32)],
        ["matmul"],
    ),
    "mul_sum_with_casts_on_either_side": (
        lambda a, b: (a[:, :, None].float() * b.float()[None]).sum(1),
        lambda: [randn(24, 40).bfloat16(), randn(40, 16).bfloat16()],
        ["matmul"],
    ),
    "ragged_chain_whose_function_moves_zero": (
        lambda a, b, c: (a @ b).exp() @ c,
        lambda: [randn(515, 12) / 8, randn(12, 301) / 8, torch.ones(301, 5)],
        FLOAT_CHAIN,
    ),
    "chain_that_returns_its_middle": (
        lambda a, b, c: (h := a @ b, h.tanh() @ c),
        lambda: [randn(260, 8), randn(8, 130), randn(130, 8) / 8],
        FLOAT_CHAIN,
    ),
    "narrow_product_meets_float32": (
        lambda a, b, c: (c - a @ b).bfloat16(),
        lambda: [randn(16, 24).bfloat16() / 4, randn(24, 8).bfloat16(), randn(16, 8)],
        MATMULS,
    ),
    "outer_products_with_odd_strides": (
        lambda a, b: (a.mT @ b).sum(0),
        lambda: [randn(5, 1, 7), randn(5, 1, 11)],
        ["reduction"],
    ),
    "rows_that_are_masked_out": (
        lambda x: (x.softmax(1), x.logsumexp(1), (x * 2e13).softmax(1)),
        lambda: [poked(poked(randn(3, 66000), 2, -inf), (0, slice(40000)), -inf)],
        ROWS,
    ),
    "variance_beside_a_large_mean": (lambda x: x.std(1), lambda: [randn(3, 4100) - 2000], ROWS),
    "variance_without_freedom": (lambda x: (x.var(0), x.var(0, correction=0)), lambda: [randn(1, 5)], ROWS),
    "nothing_to_reduce": (lambda x: (x.sum(1), x.prod(1), x.mean(1), x.any(1), x.all(1)), lambda: [randn(4, 0)], ROWS),
    "extremes_with_nan_and_ties": (
        lambda x: (x.amin(1), x.argmin(1), x.argmax(1), *x.max(1), x.clamp(max=0)),
        lambda: [poked(torch.ones(2, 531), (0, [77, 530]), nan)],
        ROWS,
    ),
    "sum_of_an_expanded_axis": (lambda x: x.expand(19, 6).sum(1), lambda: [randn(19, 1)], ROWS),
    "half_mean_past_halfs_range": (lambda x: x.mean(), lambda: [torch.full((100003,), 5.0, dtype=float16)], ROWS),
    "unused_lanes_stay_out": (lambda x: (x.cos().sum(1), x.amin(1)), lambda: [2 + torch.rand(3, 21)], ROWS),
    "sum_spread_along_the_other_axis": (lambda x: x * x.sum(0)[:, None], lambda: [randn(33, 33)], ROWS),
    "signs_of_integer_quotients": (
        lambda a, b: (a // b, a % b, a / b, torch.fmod(a, b), torch.div(a, b, rounding_mode="trunc")),
        lambda: [torch.arange(-9, 10)[:, None], tensor([-4, -1, 3, 5, 7])],
        POINTWISE,
    ),
    "floor_of_a_float_quotient": (
        lambda a: (a // 0.1, a // tensor(0.3)),
        lambda: [torch.arange(1.0, 20)],
        POINTWISE | CPU_SCALARS,
    ),
    "written_casts_round": (lambda x: (x.half() - x, x.bfloat16().double() - x), lambda: [randn(50)], POINTWISE),
    "a_maximum_equals_one_of_its_values": (
        lambda x: (torch.eq((y := x * 1.1).T, y.amax(1)), ((y - y.amax(1, True)) == 0).any(1)),
        lambda: [randn(30, 200).bfloat16()],
        ROWS,
    ),
    "bytes_wrap": (lambda x: (x * x + 100) / 2, lambda: [torch.arange(-60, 60, dtype=torch.int8)], POINTWISE),
    "promotion_comes_before_each_step": (
        lambda x, b, i: (
            torch.add(x, b, alpha=2),
            torch.sub(i, b, alpha=3),
            torch.rsub(b, x, alpha=2),
            torch.add(x, i, alpha=2**40),
            torch.add(x, 2**40, alpha=2**40),
            b.clamp(-1, 2.5),
        ),
        lambda: [randn(3), tensor([0, 1, 200], dtype=torch.uint8), tensor([1, -5, 2**40])],
        POINTWISE,
    ),
    "promotion_by_kind": (
        lambda x, i, s: (x + s, i * s, i - 0.5, i + tensor(3), (i > 2) + (i < 1)),
        lambda: [randn(5).bfloat16(), torch.arange(5).int(), tensor(0.5, dtype=torch.double, device="cpu")],
        POINTWISE | CPU_SCALARS,
    ),
    "zeros_keep_their_sign": (
        lambda x: ((x * -0.0).signbit(), (x * 0.0).signbit(), x.round().reciprocal()),
        lambda: [torch.arange(-3, 3, 0.25)],
        POINTWISE,
    ),
    "saturated_activations": (
        lambda x: (F.gelu(x, approximate="tanh"), F.silu(x), F.softplus(x), x.tanh(), x.cos(), x.expm1()),
        lambda: [tensor([-3e4, -90.0, -1e-9, 0.0, 1e-7, 30.0, 90.0, 3e4])],
        POINTWISE,
    ),
    "indices_from_the_end": (
        lambda x, i: (x[i], x[:, i, i], x[i, :, i[:, None]]),
        lambda: [randn(5, 6, 7), tensor([-5, 4, -1, 0])],
        POINTWISE,
    ),
    "embedding": (lambda w, i: F.embedding(i, w) * 2, lambda: [randn(11, 8), torch.randint(11, (3, 4))], POINTWISE),
    "targets_ignored": (
        lambda x, some, every: (F.cross_entropy(x, some), F.cross_entropy(x, every)),
        lambda: [randn(3, 29), tensor([-100, 28, 0]), tensor([-100] * 3)],
        ROWS,
    ),
    "padding_is_not_computed_on": (
        lambda x: F.pad(x.cos(), (-2, 3, 1, 0), value=4.0).sum(1),
        lambda: [randn(4, 9)],
        ROWS,
    ),
    "cat_of_unlike_parts": (
        lambda a, b, c: -torch.cat([a, b, c, torch.empty(0, device=a.device)]),
        lambda: [randn(2, 3).bfloat16(), randn(0, 3), torch.ones(4, 3).long()],
        POINTWISE,
    ),
    "reshape_after_transpose": (
        lambda x: x.T.reshape(4, 21).softmax(0).reshape(6, 14) * 2,
        lambda: [randn(7, 12)],
        ROWS,
    ),
    "one_value_at_two_places": (lambda x: (y := x.exp())[2:] * y[:-2], lambda: [randn(77)], POINTWISE),
    "cat_promotes_once": (
        lambda *parts: torch.cat(parts),
        lambda: [tensor([[70001]]), torch.ones(1, 1, dtype=float16), torch.zeros(0)],
        POINTWISE,
    ),
    "masks_past_a_byte": (
        lambda x: (x * torch.eye(300, device=x.device), x.tril(), x.triu(200)),
        lambda: [randn(300, 300)],
        POINTWISE,
    ),
    "bounds_keep_the_sign_of_zero": (
        lambda x: [y.reciprocal() for y in (x.relu(), x.clamp_min(0), x.clamp(0, 1), F.relu6(x))],
        lambda: [tensor([-0.0, 0.0, -1.0, 2.0, nan] * 7)],
        POINTWISE,
    ),
    "16_bit_values_on_a_bound": (
        lambda x: (
            x <= 0.3,
            F.threshold(x, 0.3, 0.0),
            F.hardshrink(x, 0.3),
            torch.ops.aten.threshold_backward(x, x, 0.3),
            torch.ops.aten.hardtanh_backward(x, x, 0.3, 0.7),
        ),
        lambda: [tensor([0.3, 0.5, 0.7], dtype=bfloat16)],
        POINTWISE,
    ),
    "pooling": (
        lambda x: (F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), F.max_pool2d(x, (2, 3), padding=1)),
        lambda: [randn(2, 3, 9, 10)],
        ROWS,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_awkward_inputs(name, device):
    function, make_inputs, schedulers = CASES[name]
    with torch.device(device):
        inputs = make_inputs()
    check(function, *inputs, schedulers=schedulers[device] if isinstance(schedulers, dict) else schedulers)


def test_sizes_pass_through_one_and_zero(device):
    def function(a, b):
        return (a @ b).tanh()

    compiled, recorder = recorded(function)
    for m, k in (8, 16), (9, 17), (1, 17), (5, 1), (0, 4), (70, 3):
        compare_call(compiled, function, randn(m, k, device=device), randn(k, 12, device=device))
    assert recorder.report().fallbacks == []
    assert "matmul" in schedulers_of(recorder.report())


def test_roundings_that_the_program_did_not_write_are_skipped(device):
    x = torch.full((8,), 256.0, dtype=bfloat16, device=device)
    compiled, _ = recorded(
        lambda x: (torch.addcmul(x, x / x, x / x) - x, (x + 1) - x, (x.float() + 1).to(bfloat16) - x)
    )
    assert [result[0].item() for result in compiled(x)] == [1, 1, 0]


def test_the_default_type_can_be_float64(device):
    torch.set_default_dtype(torch.float64)
    try:
        check(lambda i: (i / 7, i.sqrt(), i * 0.1), torch.arange(9, device=device), schedulers=["pointwise"])
        check(lambda i: i > 1.7e9 + 0.5, torch.arange(9, device=device) + 1700000000, schedulers=["pointwise"])
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("function", "index", "error", "message"),
    [
        (lambda x, i: x[i] + 1, 4, IndexError, r"index.*4"),
        (lambda x, i: x[i, i] + 1, -5, IndexError, r"index.*-5"),
        (lambda x, i: x.index_select(1, i) + 1, -1, IndexError, r"index_select.*-1.*6"),
        (lambda x, i: F.embedding(i, x), -1, IndexError, r"embedding.*-1.*4"),
        (lambda x, i: F.cross_entropy(x[:2], i), 6, IndexError, "6"),
        (lambda x, i: 7 % i, 0, RuntimeError, "(?i)zero"),
    ],
)
def test_bad_values_raise_on_the_cpu(function, index, error, message):
    with pytest.raises(error, match=message):
        torch.compile(function, backend="braze")(randn(4, 6), tensor([1, index]))


def doubled_odd_columns(x):
    y = x.clone()
    y[:, 1::2] *= 2
    y[:, 4:3:2] = 7
    y[:, 3:-3:3] += 1
    return y


SIZED = {
    "rounding": lambda x: x[: math.ceil(len(x) / 3)] * round(len(x) / 4) + math.floor(len(x) * 0.3),
    "roots_and_powers": lambda x: x[: int(math.sqrt(len(x)))] * int(len(x) ** 1.5) + math.trunc(len(x) / -3),
    "extremes": lambda x: x.new_ones(int(max(len(x) / 3, 4.5))) * min(len(x) / 7, 2.0) * len(x) ** -0.5,
    "truth": lambda x: x * (len(x) / 2 > 6) + torch.sym_ite(len(x) > 12, len(x), len(x) * 2),
    "empty_stepped_slices": lambda x: doubled_odd_columns(x[None, : len(x) // 5 - 1]),
}


@pytest.mark.parametrize("name", SIZED)
def test_arithmetic_on_dynamic_sizes(name, device):
    compiled, recorder = recorded(SIZED[name], dynamic=True)
    for size in 37, 50, 14, 10:
        compare_call(compiled, SIZED[name], randn(size, device=device))
    assert recorder.report().fallbacks == []
    assert set(schedulers_of(recorder.report())) == {"pointwise"}


def test_an_image_is_halved_at_any_size(device):
    def function(x):
        return F.interpolate(x, scale_factor=0.5, mode="bilinear") + 1

    compiled, _ = recorded(function)
    for size in 8, 12, 13:
        compare_call(compiled, function, torch.rand(1, 3, size, size, device=device))


@pytest.mark.parametrize("function", [lambda x, n: x / (n * n), lambda x, n: x.new_full([3], n * n) + x.clamp(max=n)])
def test_a_number_beyond_int64_goes_to_pytorch(function, device):
    compiled, recorder = recorded(function)
    for n in 3, 4, 5:
        compare_call(compiled, function, randn(3, device=device), n)
    assert (schedulers_of(recorder.report()), recorder.report().fallbacks) == (["pointwise"] * 3, [])
    compare_call(compiled, function, randn(3, device=device), 3 << 30)


def test_an_update_of_interleaved_rows(device):
    compiled, recorder = recorded(lambda x: x.add_(1).sum())
    memory = torch.zeros(8, device=device)
    assert compiled(memory.as_strided((3, 2), (2, 3))) == 6
    assert memory.tolist() == [1, 0, 1, 1, 1, 1, 0, 1]
    assert recorder.report().fallbacks == ["aten.copy_.default"]


def test_a_sum_on_the_host_joins_the_device(gpu):
    def function(x, counter):
        return x.cumsum(1) + counter.add_(1).sum(), x * counter[1]

    check(function, randn(8, 4, device=gpu), torch.arange(3.0), schedulers=ROWS | CPU_SCALARS | {"scan"})


@pytest.mark.parametrize("dtype", [torch.float32, bfloat16])
def test_a_deviation_whose_square_is_out_of_range(dtype):
    x = (randn(2, 3000) * tensor([[1e28], [1e-28]])).to(dtype)
    check(lambda x: (x.std(1), torch.std_mean(x, 1)[0]), x, schedulers=ROWS)


def test_an_alpha_of_zero_is_eagers(device):
    compiled, _ = recorded(lambda c, a: torch.addmm(c, a, a, alpha=0, beta=2))
    c, a = randn(9, 9, device=device), torch.full((9, 9), nan, device=device)
    assert_close(compiled(c, a), torch.addmm(c, a, a, alpha=0, beta=2))


REFUSED = {
    "clamp": lambda x: x.clamp(1, 300),
    "fill": lambda x: x.clone().fill_(300),
    "full": lambda x: x + torch.full((3,), -256, dtype=x.dtype, device=x.device),
    "masked_fill": lambda x: x.half().masked_fill(x > 1, -1e9),
    "masked_fill_by_a_tensor": lambda x: x.masked_fill(x > 1, x.sum()),
    "masked_fill_of_half_by_a_tensor": lambda x: x.half().masked_fill(x > 1, x.sum() * 1e6),
    "pad": lambda x: F.pad(x, (1, 1), value=300),
    "where": lambda x: torch.where(x > 1, x, 300),
    "alpha": lambda x: x.add(x, alpha=300),
    "threshold": lambda x: F.threshold(x, 1, 300),
    "beyond_float32": lambda x: torch.full_like(x.float(), 1e39),
    "softmax": lambda x: x.softmax(0),
    "log_softmax": lambda x: x.log_softmax(0),
    "gelu": lambda x: F.gelu(x),
    "silu": lambda x: F.silu(x),
    "softplus": lambda x: F.softplus(x),
    "glu": lambda x: F.glu(x[:2]),
    "argmax_of_bool": lambda x: (x > 1).argmax(),
    "alpha_that_is_a_bool": lambda x: torch.add(x.float(), x.float(), alpha=True),
    "celu": lambda x: F.celu(x.float(), 0.0),
    "smooth_l1_loss": lambda x: F.smooth_l1_loss(x.float(), x.float(), beta=-1.0),
    "relu_of_bool": lambda x: (x > 1).relu(),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_eager_refuses_raises(name, device):
    x = tensor([0, 100, 255], dtype=torch.uint8, device=device)
    for function in REFUSED[name], torch.compile(REFUSED[name], backend="braze"):
        with pytest.raises(RuntimeError, match=r"(?i)overflow|not implemented|bool|cannot be 0|negative"):
            function(x)


def test_a_dynamic_number_that_leaves_its_type_raises(device):
    compiled, recorder = recorded(lambda x, n: x.clamp(1, n), dynamic=True)
    x = tensor([0, 100, 255], dtype=torch.uint8, device=device)
    assert [compiled(x, n).tolist() for n in (50, 200)] == [[1, 50, 50], [1, 100, 200]]
    assert (schedulers_of(recorder.report()), recorder.report().fallbacks) == (["pointwise"] * 2, [])
    with pytest.raises(RuntimeError, match="overflow"):
        compiled(x, 300)
