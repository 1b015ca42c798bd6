"""A driver that fails, a small GPU, and the caller's own contexts. Most run on mock_driver.cpp."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from processes import run_python

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def on_the_mock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    mock = HERE / "mock_driver.cpp"
    needed = set(re.findall(r'"(cu\w+)"', (HERE / "../../csrc/device/cuda_driver.h").read_text()))
    idle = needed - set(re.findall(r"\bcu\w+", mock.read_text()))
    (folder / "idle.cpp").write_text("".join(f'extern "C" int {name}() {{ return 0; }}\n' for name in idle))
    subprocess.run(["c++", "-shared", "-fPIC", mock, folder / "idle.cpp", "-o", folder / "libcuda.so.1"], check=True)
    path = f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"

    def run(script, **variables):
        output = run_python(LONG_ROWS + script, LD_LIBRARY_PATH=path, PYTHONUNBUFFERED=1, **variables).stdout
        if "cannot load libnvrtc" in output:
            pytest.skip("needs NVRTC")
        return [line for line in output.splitlines() if not line.endswith("cluster 1")]

    return run


# The scan puts the rows in memory, and the softmax reads them in clusters.
LONG_ROWS = """
import ctypes, os, braze
driver = ctypes.CDLL("libcuda.so.1")
with braze.FusionDefinition() as fd:
    x = fd.ops.iota(512 << 16, dtype=braze.DataType.Float, device="cuda")
    fd.add_output(fd.ops.softmax(fd.ops.cumsum(fd.ops.reshape(x, [512, -1]), 0), 1))
def run():
    try:
        fd._definition.repeat((), [], 1)
    except braze.Error as error:
        print(error)
"""


@pytest.mark.parametrize(
    ("result", "message"),
    [(803, "failed to start: mock failure (error 803)"), (100, "no GPU"), (34, "no NVIDIA driver")],
)
def test_a_driver_that_fails_to_start_says_why(result, message, on_the_mock):
    assert message in on_the_mock("run()", MOCK_INIT=result)[0]


def test_work_runs_in_the_callers_context_with_its_clusters(on_the_mock):
    script = """
for context in 32, 1, 16, 32, 0:
    driver.cuCtxPushCurrent_v2(ctypes.c_void_p(context))
    run()
"""
    expected = [(32, 4), (1, 8), (16, 4), (32, 4), (1, 8)]
    assert on_the_mock(script) == [f"context {context}, cluster {blocks}" for context, blocks in expected]


def test_a_small_gpu_is_asked_for_its_clusters(on_the_mock):
    assert on_the_mock("run()", MOCK_PROCESSORS=16) == ["context 1, cluster 4"]


def test_a_forked_child_is_told_that_it_has_no_gpu(on_the_mock):
    assert "forked after CUDA had started" in on_the_mock("run(); os.wait() if os.fork() else run()")[1]


IN_A_GREEN_CONTEXT = """
import sys, torch
from torch.cuda.green_contexts import GreenContext
def function(x, w):
    return (x + 1).softmax(1) * 65536 + x, (x[:, :4096].half() @ w).relu()
x, w = torch.zeros(64, 65536, device="cuda"), torch.ones(4096, 512, device="cuda").half()
run = torch.compile(function, backend="braze", options={"enable": sys.argv[1].split(), "disable": sys.argv[2:]})
green = GreenContext.create(num_sms=32, device_id=0)
for value in range(1, 7):
    torch.cuda.synchronize()
    if value > 2:
        green.set_context()
    torch.cuda._sleep(100_000_000)
    x.fill_(value)
    got = run(x, w)
    if value > 2:
        green.pop_context()
    torch.cuda.synchronize()
    torch.testing.assert_close(got, function(x, w))
    del got
"""


@pytest.mark.parametrize("settings", [[""], ["cuda_graphs"], ["", "fuse_matmul"]], ids=["plain", "graphs", "library"])
def test_work_is_ordered_in_a_green_context(settings, gpu):
    run_python(IN_A_GREEN_CONTEXT, *settings)
