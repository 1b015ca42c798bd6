"""Failures leave the process usable, and a long run does not grow."""

import gc
import resource
import signal
import threading
from functools import partial
from pathlib import Path

import pytest
import torch

import braze
from comparison import assert_close
from processes import compiler_with_a_hook, run_python


def outer_product():
    with braze.FusionDefinition() as fd:
        x = fd.define_tensor([-1])
        fd.add_output(fd.ops.unsqueeze(x, 1) * x)
    return fd


def run_definition():
    fd = outer_product()
    return lambda x: fd.execute([x])[0]


def run_compiled():
    return torch.compile(lambda x: x[:, None] * x, backend="braze", dynamic=True)


ways = pytest.mark.parametrize("make", [run_definition, run_compiled])

# Four bytes for each pair of these are more than an address space holds.
TOO_MANY = 2**28


@ways
def test_running_out_of_memory(make, device):
    run, x = make(), torch.arange(5.0, device=device)
    with pytest.raises(RuntimeError, match=r"can't allocate memory|out of memory"):
        run(x[:1].expand(TOO_MANY))
    assert torch.equal(run(x), x.outer(x))


def test_running_out_of_memory_with_arrays():
    run, x = run_definition(), torch.arange(5.0)
    with pytest.raises(braze.Error, match=f"out of memory: cannot allocate {4 * TOO_MANY**2} bytes"):
        run(x[:1].expand(TOO_MANY).numpy())
    assert run(x.numpy()).tolist() == x.outer(x).tolist()


@pytest.mark.parametrize(
    "use",
    [
        lambda ops, x, size: ops.reshape(x, [size]),
        lambda ops, x, size: ops.expand(x, (size,)),
        lambda ops, x, size: ops.pad(x, [0, size]),
        lambda ops, x, size: ops.slice(x, [0], [size]),
        lambda ops, x, size: ops.slice_axis(x, 0, 0, size),
        lambda ops, x, size: ops.select(x, size, 0),
        lambda ops, x, size: ops.full([size], 1, x.dtype()),
        lambda ops, x, size: ops.uniform(0, 1, [size]),
    ],
)
def test_a_size_that_is_no_integer(use):
    fd = braze.FusionDefinition()
    x = fd.define_tensor([-1])
    for size in fd.define_scalar(), fd.define_scalar(1.5), x:
        with pytest.raises(braze.Error, match=r"^\w+: a size is .*; expected an integer scalar"):
            use(fd.ops, x, size)
    with pytest.raises(TypeError):
        use(fd.ops, x, 1.5)


def test_arguments_that_a_caster_cannot_read():
    fd = braze.FusionDefinition()
    with pytest.raises(braze.Error, match="cat: the list holds None"):
        fd.ops.cat([fd.define_tensor([-1]), None])
    with pytest.raises(braze.Error, match="the device is"):
        outer_product().execute([torch.ones(1)], device="\ud800")


# A process finds its compiler once, so these need one of their own. The compiler has its mishap while the hook exists.
AFTER_A_MISHAP = """
import sys, pathlib, torch, test_reliability
run, x = getattr(test_reliability, sys.argv[1])(), torch.arange(5.0)
try:
    try:
        run(x)
    except Exception as error:
        print(type(error).__name__, error)
except KeyboardInterrupt:
    print("KeyboardInterrupt")
pathlib.Path(sys.argv[2]).unlink()
assert torch.equal(run(x), x.outer(x))
print(test_reliability.outer_product().explain([x]).segments[0].scheduler)
"""


def after_a_mishap(make, folder, mishap):
    hook = compiler_with_a_hook(folder, mishap)
    variables = {"BRAZE_CXX": str(folder / "compiler"), "NVFUSER_DISABLE": "kernel_cache"}
    return run_python(AFTER_A_MISHAP, make.__name__, hook, **variables).stdout.splitlines()


@ways
def test_a_failed_compile(make, tmp_path):
    lines = after_a_mishap(make, tmp_path, 'case "$*" in *-shared*) echo "No space left on device"; exit 1; esac')
    assert lines[0] == f"Error {tmp_path}/compiler could not compile a generated kernel:"
    assert (lines[1], lines[-1]) == ("No space left on device", "pointwise")


@ways
@pytest.mark.parametrize("step", ["-dM", "-shared"], ids=["probing", "building"])
def test_ctrl_c_during_a_compile(make, step, tmp_path):
    """As from a terminal, the signal goes to the compiler too."""
    lines = after_a_mishap(make, tmp_path, f'case "$*" in *{step}*) kill -INT 0; esac')
    assert lines == ["KeyboardInterrupt", "pointwise"]


TUNING_TWICE = """
import json, pathlib, sys, braze, numpy
hook, decisions = map(pathlib.Path, sys.argv[1:])
with braze.FusionDefinition() as fd:
    x = fd.define_tensor([-1, -1])
    fd.add_output(fd.ops.matmul(x, x))
ones = numpy.ones((40, 40), "float32")
def count_decisions():
    braze.save_decisions()
    return len(json.loads(decisions.read_text())["decisions"]) if decisions.exists() else 0
try:
    try:
        fd.execute([ones])
    except braze.Error as error:
        print(error)
except KeyboardInterrupt:
    print("KeyboardInterrupt", count_decisions())
hook.unlink()
print(fd.execute([ones])[0].min(), count_decisions() > 0)
"""


def test_ctrl_c_while_tuning_records_nothing(tmp_path):
    hook = compiler_with_a_hook(tmp_path, 'case "$*" in *-shared*) kill -INT 0; esac')
    decisions = tmp_path / "decisions.json"
    variables = {"BRAZE_CXX": tmp_path / "compiler", "BRAZE_CACHE_DIR": tmp_path, "BRAZE_DECISIONS": decisions}
    done = run_python(TUNING_TWICE, hook, decisions, NVFUSER_ENABLE="autotune,fuse_matmul", **variables)
    assert done.stdout.splitlines() == ["KeyboardInterrupt 0", "40.0 True"]


@ways
def test_ctrl_c_during_a_run(make, device):
    run, x = make(), torch.arange(2000.0, device=device)
    run(x)

    def run_until_interrupted():
        threading.Timer(0.02, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
        while True:
            run(x)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_until_interrupted()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert torch.equal(run(x), x.outer(x))


def growth_over(calls, device):
    def in_use():
        gc.collect()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        return resident + (torch.cuda.memory_allocated() if device == "cuda" else 0)

    before = in_use()
    calls()
    return in_use() - before


def scaled_softmax(x):
    return (x / x.abs().amax(0)).softmax(1)


def softmax_definition():
    with braze.FusionDefinition() as fd:
        x = fd.define_tensor([-1, -1])
        fd.add_output(fd.ops.softmax(x / fd.ops.max(fd.ops.abs(x), [0]), 1))
    return lambda x: fd.execute([x])[0]


def softmax_compiled():
    return torch.compile(scaled_softmax, backend="braze", dynamic=True)


@pytest.mark.parametrize("make", [softmax_definition, softmax_compiled])
def test_memory_is_flat_over_many_calls(make, device, pytestconfig):
    run, x = make(), torch.randn(300, 7, device=device)
    count = 100_000 if pytestconfig.getoption("whole") else 20_000

    def calls(count):
        for _ in range(count):
            run(x)

    calls(1000)
    growth = growth_over(lambda: calls(count), device)
    print(f"{growth} bytes over {count} calls")
    assert growth < 2**18
    assert_close(run(x), scaled_softmax(x))


@pytest.mark.parametrize("make", [softmax_definition, softmax_compiled])
def test_memory_is_flat_over_many_shapes(make, device, pytestconfig):
    """Once the cache of plans is full."""
    count = 10_000 if pytestconfig.getoption("whole") else 1500
    run, x = make(), torch.randn(1100 + count, 8, device=device)

    def calls(rows):
        for row in rows:
            run(x[:row])

    # The largest and the smallest first, so that most kernels and the allocator's heap are there.
    calls([*range(len(x), 100, -50), *range(100, 1100)])
    growths = []
    for first in range(1100, len(x), 100):
        kernels = braze.count_kernels()
        growth = growth_over(partial(calls, range(first, first + 100)), device)
        # A new kernel takes memory, but few shapes need one.
        if braze.count_kernels() == kernels:
            growths.append(growth)
    print(f"{sum(growths)} bytes over {100 * len(growths)} shapes")
    assert 100 * len(growths) > count * 2 / 3
    assert sum(growths) < 2**21
    assert_close(run(x), scaled_softmax(x))
