import gc
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

import braze
from braze import DataType, FusionDefinition, _core
from braze.pytorch_utils import torch_dtype_to_nvfuser_dtype
from comparison import assert_close, assert_sums_close, schedulers_of
from processes import run_python


def defined(function, *examples):
    with FusionDefinition() as fd:
        outputs = function(fd.ops, *map(fd.from_pytorch, examples))
        for output in outputs if isinstance(outputs, tuple) else [outputs]:
            fd.add_output(output)
    return fd


def test_a_reproducer_in_nvfusers_style_runs(device):
    with FusionDefinition() as fd:
        x = fd.define_tensor(
            shape=[-1, -1], contiguity=[True, True], dtype=DataType.BFloat16, is_cpu=False, stride_order=[1, 0]
        )
        count = fd.define_scalar(None, dtype=DataType.Double)
        wide = fd.ops.cast(x, dtype=DataType.Float)
        total = fd.ops.sum(fd.ops.mul(wide, wide), dims=[1], keepdim=False, dtype=DataType.Null)
        shape = fd.define_vector([x.size(0), fd.define_scalar(1, dtype=DataType.Int)], dtype=DataType.Int)
        column = fd.ops.broadcast_in_dim(total, shape=shape, broadcast_dims=[0])
        spread = fd.ops.broadcast_in_dim(fd.ops.rsqrt(fd.ops.div(column, count)), x.shape(), [0, 1])
        fd.add_output(fd.ops.cast(fd.ops.mul(wide, spread), dtype=DataType.BFloat16))
    for rows, width in (6, 40), (3, 17):
        x = torch.randn(rows, width, device=device).bfloat16()
        assert_close(fd.execute([x, float(width)])[0], F.rms_norm(x, [width], eps=0))
        assert schedulers_of(fd.explain([x, float(width)])) == ["normalization"]


def test_every_elementwise_op_is_bound():
    fd = FusionDefinition()
    x = fd.define_tensor([-1], dtype=DataType.Int)
    for name, arity in _core.elementwise_ops():
        assert getattr(fd.ops, name)(*[x] * arity).ndim == 1


# name: (in braze, in PyTorch, the scheduler), for x of [4, 6] and i of [4, 6] with values below 4
OPS = {
    "operators": (lambda o, x, i: -(2 - x) * x / 3 + x**2, lambda x, i: -(2 - x) * x / 3 + x**2, "pointwise"),
    "where": (lambda o, x, i: o.where(o.gt(i, 1), x, 0.5), lambda x, i: torch.where(i > 1, x, 0.5), "pointwise"),
    "comparisons": (
        lambda o, x, i: (o.where(i == 0, 9.0, x), x * (i != x), i < 2, i <= 2, 1 - i > x, 2 <= i),  # noqa: SIM300
        lambda x, i: (torch.where(i == 0, 9.0, x), x * (i != x), i < 2, i <= 2, 1 - i > x, i >= 2),
        "pointwise",
    ),
    "shorthands_promote_first": (
        lambda o, x, i: (o.addcmul(x, b := o.cast(i * 80, DataType.UInt8), b), o.lerp(b, 0, x)),
        lambda x, i: (torch.addcmul(x, b := (i * 80).byte(), b), b * (1 - x)),
        "pointwise",
    ),
    "one_axis_reversed": (lambda o, x, i: o.slice_axis(x, 1, 4, step=-2), lambda x, i: x[:, [4, 2, 0]], "pointwise"),
    "clamp": (lambda o, x, i: o.clamp(x, max_val=0.1), lambda x, i: x.clamp(max=0.1), "pointwise"),
    "shorthands": (
        lambda o, x, i: o.triu(o.addcmul(o.lerp(x, 2, 0.25), o.threshold(x, 0, 3), o.mod(i - 2, 2), 4), 1),
        lambda x, i: torch.addcmul(0.75 * x + 0.5, F.threshold(x, 0, 3), (i - 2).fmod(2), value=4).triu(1),
        "pointwise",
    ),
    "reversed": (lambda o, x, i: o.slice(x, [0, 4], [4, 0], [1, -2]), lambda x, i: x[:, [4, 2]], "pointwise"),
    "pad": (lambda o, x, i: o.pad(x, [1, -2, 0, 1], 7.0), lambda x, i: F.pad(x, [1, -2, 0, 1], value=7), "pointwise"),
    "cat": (lambda o, x, i: o.cat([x, i], dim=1), lambda x, i: torch.cat([x, i], 1), "pointwise"),
    "gather": (lambda o, x, i: o.gather(x, i, 0), lambda x, i: x.gather(0, i), "pointwise"),
    "take": (lambda o, x, i: o.take_along_axis(x, i - 4, 0), lambda x, i: x.gather(0, i), "pointwise"),
    "index_select": (lambda o, x, i: o.index_select(x, o.select(i, 1, 0), 1), lambda x, i: x[:, i[1]], "pointwise"),
    "sources": (
        lambda o, x, i: o.full(o.shape(x), 2, DataType.Float) + o.iota(x.size(1), 1, 2),
        lambda x, i: torch.full_like(x, 2) + torch.arange(1, 13, 2, device=x.device),
        "pointwise",
    ),
    "sum_of_all": (lambda o, x, i: o.sum(i, dtype=DataType.Int32), lambda x, i: i.sum(dtype=torch.int32), "reduction"),
    "max": (lambda o, x, i: o.max(x, 0, keepdim=True), lambda x, i: x.amax(0, True), "reduction"),
    "argmin": (lambda o, x, i: o.argmin(x, [-1]), lambda x, i: x.argmin(-1), "reduction"),
    "var_mean": (
        lambda o, x, i: o.var_mean(x, [1], 0),
        lambda x, i: torch.var_mean(x, 1, correction=0),
        "normalization",
    ),
    "logsumexp": (lambda o, x, i: o.logsumexp(x, [1]), lambda x, i: x.logsumexp(1), "normalization"),
    "softmax": (lambda o, x, i: o.softmax(x, -1), lambda x, i: x.softmax(-1), "normalization"),
    "a_maximum_beside_its_softmax": (
        lambda o, x, i: (o.max(x, 1), o.safe_softmax(x, 1)),
        lambda x, i: (x.amax(1), x.softmax(1)),
        "normalization",
    ),
    "layer_norm": (lambda o, x, i: o.layer_norm(x), lambda x, i: F.layer_norm(x, [6]), "normalization"),
    "matmul": (lambda o, x, i: o.matmul(x, o.permute(x, [1, 0])), lambda x, i: x @ x.T, "expr_eval"),
    "linear": (lambda o, x, i: o.linear(x, x), lambda x, i: F.linear(x, x), "expr_eval"),
}


@pytest.mark.parametrize("name", OPS)
def test_ops_match_pytorch_and_their_printed_definitions(name, device):
    ours, eager, scheduler = OPS[name]
    inputs = [torch.randn(4, 6, device=device), torch.randint(4, (4, 6), device=device)]
    expected = eager(*inputs)
    fd = defined(ours, *inputs)
    assert schedulers_of(fd.explain(inputs)) == [scheduler]
    fd.validate(inputs)
    script = {}
    exec(fd.repro_script_for(inputs), script)
    for definition in fd, script["fd"]:
        outputs = definition.execute(inputs)
        for got, value in zip(outputs, expected if isinstance(expected, tuple) else [expected], strict=True):
            assert_close(got, value)


def test_a_repro_script_runs_on_its_own(device):
    x = torch.randn(3, 8, 1, device=device).half().expand(3, 8, 2)[:, ::2]
    with FusionDefinition() as fd:
        noise = fd.ops.normal(0.0, 1.0, fd.define_vector(1))
        fd.add_output(fd.ops.minimum(fd.from_pytorch(x) + noise, fd.define_scalar()), stride_order=[0, 1, 2])
    script = fd.repro_script_for([2, x, float("inf")]) + "print(inputs[1].stride(), outputs[0].stride())"
    printed = run_python(script)
    assert printed.stdout.strip() == "(8, 2, 0) (1, 3, 12)"


def test_a_repro_script_makes_the_same_plan(device, monkeypatch):
    a = torch.randn(64 * 64 + 3, device=device).bfloat16()[3:].view(64, 64)
    fd = defined(lambda o, a: o.relu(o.matmul(a, a)), a)
    with monkeypatch.context() as environment:
        environment.setenv("NVFUSER_ENABLE", "fuse_matmul")
        text = fd.repro_script_for([a], a.device, _disable_options=["matmul_expr_eval"])
    script = {}
    exec(text.replace("fd.execute", "fd.explain"), script)
    assert f"device='{a.device}'" in text
    assert script["inputs"][0].data_ptr() % 16 == 6
    assert schedulers_of(script["outputs"])[-1] == "matmul"


def test_softmaxes_take_an_empty_axis(device):
    for shape in [-1, -1], [4, 0]:
        with FusionDefinition() as fd:
            x = fd.define_tensor(shape)
            for op in fd.ops.softmax, fd.ops.safe_softmax, fd.ops.log_softmax, fd.ops.logsumexp:
                fd.add_output(op(x, 1))
            fd.add_output(fd.ops.logsumexp(x))
        empty = torch.empty(4, 0, device=device)
        assert [output.tolist() for output in fd.execute([empty])] == [*[[[]] * 4] * 3, [-math.inf] * 4, -math.inf]
        fd.validate([empty])
    with pytest.raises(braze.Error, match=r"max: axes \[1\] of \[4, 0\] are empty"):
        defined(lambda o, x: (o.softmax(x, 1), o.max(x, 1)), empty).execute([empty])


def test_a_softmax_shares_a_maximum_and_pads_nothing(device):
    x = torch.randn(4, 6, device=device)
    (segment,) = defined(lambda o, x: (o.max(x, 1), o.softmax(x, 1)), x).explain([x]).segments
    assert (segment.ops.count("max"), segment.ops.count("pad")) == (1, 0)


def test_lerp_reaches_both_ends(device):
    weight = torch.tensor([0.0, 1.0], device=device)
    fd = defined(lambda o, w: (o.lerp(1e8, 1.0, w), o.lerp(1.0, 1e8, w)), weight)
    assert [output.tolist() for output in fd.execute([weight])] == [[1e8, 1], [1, 1e8]]


@pytest.mark.parametrize("index", [-(2**63), -9, -4, -3, -1, 0, 2, 3, 2**63 - 1])
@pytest.mark.parametrize(("size", "is_input"), [(3, False), (-1, False), (-1, True)])
def test_select_refuses_an_index_past_either_end(index, size, is_input):
    def select(x):
        with FusionDefinition() as fd:
            tensor = fd.define_tensor([size])
            fd.add_output(fd.ops.select(tensor, fd.define_scalar(DataType.Int) if is_input else index, 0))
        return fd.execute([x, index] if is_input else [x])[0]

    x = torch.arange(3.0)
    if -3 <= index < 3:
        assert torch.equal(select(x), x[index])
    else:
        with pytest.raises(braze.Error, match=f"select: the index {index} .* -3 to 2" if size == 3 else "has size 0"):
            select(x)


def test_a_scalar_must_fit_its_type():
    with FusionDefinition() as fd:
        fd.add_output(fd.ops.full([], fd.define_scalar(DataType.Int32), DataType.Int))
        with pytest.raises(braze.Error, match="the value is 256; expected one that UInt8 can hold"):
            fd.define_scalar(256, DataType.UInt8)
    assert fd.execute([-(2**31)], device="cpu")[0].item() == -(2**31)
    with pytest.raises(braze.Error, match="input 0 is 4294967297; expected a value that Int32 can hold"):
        fd.execute([2**32 + 1], device="cpu")


@pytest.mark.parametrize(("name", "meant"), [("cuda", "cuda:3"), ("cuda:0", "cuda:0"), (" CPU ", "cpu")])
def test_cuda_alone_names_the_current_gpu(name, meant, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    with FusionDefinition() as fd:
        fd.add_output(fd.ops.iota(2, device=name))
    assert f'device="{meant}"' in repr(fd)


def test_a_view_launches_nothing(device):
    x = torch.randn(9, 6, device=device)[1:]
    fd = defined(lambda o, x: o.permute(o.reshape(o.slice(x, [2, 0], [8, 6]), [3, 2, 6]), [2, 0, 1]), x)
    (view,) = fd.execute([x])
    assert fd.explain([x]).launches == 0
    assert view.data_ptr() == x[2:].data_ptr()
    assert torch.equal(view, x[2:].reshape(3, 2, 6).permute(2, 0, 1))


def test_outputs_are_ordinary_tensors(device):
    x = torch.randn(5, device=device)
    fd = defined(lambda o, x: (y := x + 1, y, o.unsqueeze(y, 0)), x)
    first, second, third = fd.execute([x])
    assert first.data_ptr() == third.data_ptr()
    assert torch.equal(second, x + 1)
    assert torch.equal(first.resize_(1000)[:5], x + 1)


def test_an_update_in_place_is_seen_by_autograd(device):
    x, weight = torch.ones(7, device=device), torch.ones(7, device=device, requires_grad=True)
    loss = (x * weight).sum()
    with FusionDefinition() as fd:
        tensor = fd.from_pytorch(x)
        fd.add_output(tensor * 3, tensor)
        fd.add_output(tensor + 1)
    fd.validate([x])
    assert x.tolist() == [1] * 7
    assert [output.tolist() for output in fd.execute([x])] == [[2] * 7]
    assert x.tolist() == [3] * 7
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("of_an_input", [True, False])
def test_a_write_to_a_view_is_seen_by_autograd(of_an_input, device):
    x, weight = torch.ones(3, 3, device=device), torch.ones(3, 3, device=device, requires_grad=True)
    y, *views = defined(lambda o, x: (y := x + 1, o.transpose(x), o.transpose(y)), x).execute([x])
    loss = ((x if of_an_input else y) * weight).sum()
    views[0 if of_an_input else 1].mul_(5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_through_execute_is_refused(device):
    x, target = torch.ones(3, device=device, requires_grad=True), torch.zeros(3, device=device)
    with FusionDefinition() as fd:
        tensor = fd.from_pytorch(x)
        fd.add_output(tensor * 3, fd.from_pytorch(target))
        fd.add_output(-tensor)
    with torch.no_grad():
        assert not fd.execute([x, target])[0].requires_grad
    (y,) = fd.execute([x, target])
    assert (y.tolist(), target.tolist()) == ([-1] * 3, [3] * 3)
    for result in y, target:
        with pytest.raises(braze.Error, match="has no backward pass"):
            torch.autograd.grad((result + x).sum(), x)


def test_a_tangent_is_refused(device):
    x = torch.ones(3, device=device)
    fd = defined(lambda o, x: -x, x)
    with forward_ad.dual_level():
        assert fd.execute([x])[0].tolist() == [-1] * 3
        with pytest.raises(braze.Error, match="has a forward-mode tangent"):
            fd.execute([forward_ad.make_dual(x, x.clone())])


def test_a_zero_tensor_is_read_as_zeros(device):
    zeros = torch._efficientzerotensor(7, device=device)[2:]
    assert defined(lambda o, x: x + 1, zeros).execute([zeros])[0].tolist() == [1] * 5


@pytest.mark.parametrize(("through", "kept"), [("execute", 0), ("execute", 32), ("compile", 0)])
def test_a_storage_that_is_too_small_is_an_error(through, kept, device):
    x = torch.ones(9, device=device)[2:]
    fd, compiled = defined(lambda o, x: -x, x), torch.compile(lambda x: -x, backend="braze")
    run = compiled if through == "compile" else lambda x: fd.execute([x])[0]
    assert run(x).tolist() == [-1] * 7
    x.untyped_storage().resize_(kept)
    with pytest.raises(braze.Error, match=f"its storage has {kept} bytes; expected at least 36"):
        run(x)


CALLING_FROM_A_NEW_THREAD = """
import os, threading, torch, braze
torch.set_num_threads(1)
x = torch.ones(2**20)
with braze.FusionDefinition() as fd:
    fd.add_output(-fd.from_pytorch(x))
fd.execute([x])
def call():
    before = len(os.listdir("/proc/self/task"))
    fd.execute([x])
    print(len(os.listdir("/proc/self/task")) - before)
threading.Thread(target=call).start()
"""


def test_a_new_thread_uses_pytorchs_thread_count():
    assert run_python(CALLING_FROM_A_NEW_THREAD, OMP_NUM_THREADS=4).stdout.split() == ["0"]


def test_a_cpu_scalar_joins_any_device(device):
    with FusionDefinition() as fd:
        fd.add_output(fd.define_tensor([], is_cpu=True) * fd.define_tensor([-1]))
    x = torch.randn(9, device=device)
    assert_close(fd.execute([torch.tensor(3.0), x])[0], 3 * x)


def test_random_ops_follow_pytorchs_seed(device):
    with FusionDefinition() as fd:
        fd.add_output(fd.ops.uniform(2.0, 4.0, shape=[5000], dtype=DataType.Float))
    first, second = (fd.execute([], device=device)[0] for _ in range(2))
    torch.manual_seed(0)
    assert torch.equal(fd.execute([], device=torch.device(device))[0], first)
    assert not torch.equal(first, second)
    assert first.device.type == device
    assert 2 <= first.min() < 2.01
    assert 3.99 < first.max() < 4


def test_a_given_seed_and_offset_fix_the_values(device):
    with FusionDefinition() as fd:
        seed, offset = fd.define_scalar(DataType.Int), fd.define_scalar(DataType.Int)
        fd.add_output(fd.ops.normal(0.0, 1.0, [64], rng_seed=seed, rng_offset=offset))
    draws = [fd.execute(inputs, device=device)[0] for inputs in ([1, 0], [1, 0], [1, 4], [5, 0])]
    assert [torch.equal(draws[0], draw) for draw in draws] == [True, True, False, False]
    assert not torch.equal(draws[2], draws[3])


def test_options_apply_to_one_call(device):
    a = torch.randn(64, 64, device=device).bfloat16()
    fd = defined(lambda o, a: o.cast(o.relu(o.matmul(a, a)), DataType.BFloat16), a)
    options = {"_enable_options": ["fuse_matmul"], "_disable_options": ["matmul_expr_eval"]}
    assert schedulers_of(fd.explain([a], **options)) == ["matmul"]
    assert schedulers_of(fd.explain([a])) == ["expr_eval", "pointwise"]
    assert_sums_close(fd.execute([a], **options)[0], (a @ a).relu())


def test_threads_share_a_definition(device):
    inputs = [torch.randn(size, 50, device=device) for size in range(2, 34)]
    fd = defined(lambda o, x: o.sum(o.softmax(x, 1), [0]), inputs[0])
    with ThreadPoolExecutor(4) as pool:
        for x, (got,) in zip(inputs, pool.map(lambda x: fd.execute([x]), inputs), strict=True):
            assert_close(got, x.softmax(1).sum(0))
    assert schedulers_of(fd.explain(inputs[:1]))[0] == "normalization"


def test_a_long_chain_of_operators_can_be_freed():
    script = """
import braze
x = braze.FusionDefinition().define_tensor([-1])
for _ in range(150_000):
    x = -(1 + x)
print(x.ndim)
del x
"""
    assert run_python(script).stdout == "1\n"


def test_a_value_keeps_its_fusion_alive():
    value = FusionDefinition().define_tensor([2, -1], dtype=torch_dtype_to_nvfuser_dtype(torch.half))
    gc.collect()
    assert ((value + 1).dtype(), value.known_shape) == (DataType.Float, [2, -1])


@pytest.mark.parametrize(
    ("inputs", "settings", "error", "message"),
    [
        (lambda x: [], {}, braze.Error, "0 inputs"),
        (lambda x: x, {}, TypeError, "are a Tensor; expected a list"),
        (lambda x: ["x"], {}, braze.Error, "is a str"),
        (lambda x: [x.double()], {}, braze.Error, "Double"),
        (lambda x: [x[0]], {}, braze.Error, "has 1 axes"),
        (lambda x: [x.cfloat()], {}, braze.Error, "type"),
        (lambda x: [x.to("meta")], {}, RuntimeError, "(?i)meta|device"),
        (lambda x: [x._neg_view()], {}, braze.Error, "resolve_neg"),
        (lambda x: [x], {"device": "tpu"}, braze.Error, "'tpu'; expected cpu"),
        (lambda x: [x], {"_enable_options": ["fuse"]}, braze.Error, "'fuse' is no option; .* fuse_matmul"),
    ],
)
def test_bad_calls_say_what_is_wrong(inputs, settings, error, message):
    x = torch.randn(2, 3)
    fd = defined(lambda o, x: o.exp(x), x)
    with pytest.raises(error, match=message):
        fd.execute(inputs(x), **settings)
    assert_close(fd.execute([x])[0], x.exp())


def test_bad_definitions_say_what_is_wrong():
    fd, other = FusionDefinition(), FusionDefinition()
    x = fd.define_tensor([4, 8])
    with pytest.raises(RuntimeError, match="sum: axis 2 is out of range"):
        fd.ops.sum(x, [2])
    with pytest.raises(braze.Error, match=r"exp: .* another fusion"):
        other.ops.exp(x)
    with pytest.raises(braze.Error, match="slice: 2 starts, 1 ends"):
        fd.ops.slice(x, [0, 0], [1])
    with pytest.raises(braze.Error, match=r"torch\.int16; expected one of"):
        fd.from_pytorch(torch.zeros(1, dtype=torch.int16))
    with pytest.raises(braze.Error, match="define_tensor: got shape=None"):
        fd.define_tensor(sizes=[1])
    with pytest.raises(braze.Error, match=r"neither true nor false.*ops\.where"):
        bool(x == 0)
    with pytest.raises(braze.Error, match=r"triu: .* at least two axes"):
        fd.ops.triu(fd.ops.sum(x, 0))
    with pytest.raises(TypeError, match="add"):
        fd.ops.add(x, None)


def test_an_index_out_of_range_is_an_index_error():
    inputs = [torch.randn(5), torch.tensor([1, 5])]
    with pytest.raises(IndexError, match=r"index_select.*5") as caught:
        defined(lambda o, x, i: o.index_select(x, i, 0), *inputs).execute(inputs)
    assert isinstance(caught.value, braze.Error)


def test_a_size_cannot_come_from_the_seed():
    fd = FusionDefinition()
    fd.add_output(fd.ops.full([fd.ops.remainder(fd.ops.seed(), 4)], 1.0, DataType.Float))
    with pytest.raises(RuntimeError, match=r"full: the size .* is not known before the call"):
        fd.explain([], device="cpu")
