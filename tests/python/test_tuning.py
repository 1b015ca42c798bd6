"""The modes of torch.compile, and decisions from Python."""

import json
import os
import socket
import subprocess
import sys
import threading

import pytest
import torch
import torch.nn.functional as F

import braze
from comparison import assert_sums_close, compare_call


@pytest.fixture(autouse=True)
def _empty_stores(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAZE_CACHE_DIR", str(tmp_path))
    yield
    braze.set_timer(None)
    braze.save_decisions()


@pytest.fixture
def decisions(tmp_path, monkeypatch):
    """Reads the file that BRAZE_DECISIONS names."""
    path = tmp_path / "decisions.json"
    monkeypatch.setenv("BRAZE_DECISIONS", str(path))

    def read():
        braze.save_decisions()
        return json.loads(path.read_text())["decisions"] if path.exists() else {}

    return read


def block(x, w):
    return F.linear(F.linear(x.softmax(-1), w).softmax(-1).flip(0), w)


@pytest.mark.parametrize("mode", ["max-autotune", "max-autotune-no-cudagraphs"])
def test_max_autotune_keeps_results_inputs_and_random_state(mode, device, decisions):
    def step(x, w, total):
        total.add_(1)
        return x @ w

    inputs = (torch.randn(24, 40, device=device), torch.randn(40, 56, device=device), torch.ones(7, device=device))
    generator = torch.cuda if device == "cuda" else torch
    state = generator.get_rng_state()
    compare_call(torch.compile(step, backend="braze", mode=mode), step, *inputs)
    assert torch.equal(generator.get_rng_state(), state)
    assert any(key.endswith("library v1") for key in decisions())


def test_other_modes_time_nothing(decisions):
    braze.set_timer(lambda trial: pytest.fail(f"{trial.key} was timed"))
    for mode in ("default", "reduce-overhead"):
        torch.compile(torch.mm, backend="braze", mode=mode)(torch.randn(24, 40), torch.randn(40, 56))
    assert decisions() == {}


@pytest.mark.parametrize("scheduler", ["matmul", "expr_eval"])
def test_a_replaced_timer_decides(scheduler, device):
    braze.set_timer(lambda trial: 1 if trial.segments[0].scheduler == scheduler else 2)
    a, b = torch.randn(24, 40, device=device), torch.randn(40, 56, device=device)
    report = braze.explain(torch.mm, a, b, options={"enable": ["autotune"]})
    assert [segment.scheduler for segment in report.segments] == [scheduler]


def test_disable_beats_the_environment_and_the_mode(decisions, monkeypatch):
    def schedulers(disable, **settings):
        report = braze.explain(lambda a: (a @ a).sin(), torch.ones(64, 64), options={"disable": disable}, **settings)
        return [segment.scheduler for segment in report.segments]

    monkeypatch.setenv("NVFUSER_ENABLE", "fuse_matmul")
    assert schedulers(["Fuse_Matmul, wgmma"]) == ["expr_eval", "pointwise"]
    assert schedulers(["autotune"], mode="max-autotune") == ["matmul"]
    assert not decisions()


@pytest.mark.parametrize("address", ["redis://app@{}/0?password=hunter2", "redis://:hunter2@{}"])
@pytest.mark.parametrize("answers", [[b"-ERR no 'h\\x75nter'"], [b"-hunter2"], [b"+OK", b"-ERR after 'hunte..."]])
def test_no_reply_shows_a_password(address, answers, monkeypatch):
    def serve():
        with server.accept()[0] as client:
            for answer in answers:
                client.recv(4096)
                client.sendall(answer + b"\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        monkeypatch.setenv("BRAZE_REMOTE_CACHE", address.format(f"127.0.0.1:{server.getsockname()[1]}"))
        with braze.FusionDefinition() as fd:
            x = fd.define_tensor([16, 16])
            fd.add_output(fd.ops.exp(fd.ops.matmul(x, x)))
        with pytest.raises(braze.Error, match=r"it answered [A-Z]+ with (ERR|an error)\. ") as raised:
            fd.explain([torch.ones(16, 16)], _enable_options=["autotune", "fuse_matmul"])
    assert "nte" not in str(raised.value)


def test_an_error_in_the_timer_reaches_the_caller():
    braze.set_timer(lambda trial: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        torch.compile(torch.mm, backend="braze", mode="max-autotune")(torch.randn(24, 40), torch.randn(40, 56))
    with pytest.raises(TypeError, match="a function or None"):
        braze.set_timer(0.1)


def test_a_frozen_file_serves_dynamic_shapes(device, decisions, monkeypatch):
    braze.set_timer(lambda trial: 1 if trial.candidate == "ours" else 2)
    w = torch.randn(40, 56, device=device)

    def rows(count):
        x = torch.randn(count, 40, device=device)
        torch._dynamo.mark_dynamic(x, 0)
        return x

    torch.compile(torch.mm, backend="braze", mode="max-autotune")(rows(50), w)
    assert any("Float[<=64, 40], Float[40, 56]" in key for key in decisions())
    monkeypatch.setenv("BRAZE_DECISIONS_MODE", "frozen")
    frozen = torch.compile(torch.mm, backend="braze")
    for x in map(rows, (33, 40, 56, 64)):
        assert_sums_close(frozen(x, w), x @ w)
    with pytest.raises(braze.Error, match=r"Float\[<=128, 40\].*frozen"):
        frozen(rows(65), w)


def test_the_file_is_written_at_exit(tmp_path):
    script = """
import braze, numpy
braze.set_timer(lambda trial: 1 if trial.candidate == "ours" else 2)
with braze.FusionDefinition() as fd:
    x = fd.define_tensor([8, 8])
    fd.add_output(fd.ops.matmul(x, x))
fd.explain([numpy.ones((8, 8), "float32")])
"""
    variables = {"NVFUSER_ENABLE": "autotune", "BRAZE_DECISIONS": "tuned/decisions.json"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | variables, cwd=tmp_path, check=True)
    assert list(json.loads((tmp_path / "tuned/decisions.json").read_text())["decisions"].values()) == ["ours"]


def test_reduce_overhead_follows_its_inputs_and_keeps_earlier_outputs(device):
    compiled = torch.compile(block, backend="braze", mode="reduce-overhead")
    x, w = torch.randn(2, 64, 64, device=device).unbind()
    first, expected = compiled(x, w), block(x, w)
    for _ in range(6):
        assert_sums_close(compiled(x.normal_(), w), block(x, w))
    assert_sums_close(first, expected)


def test_reduce_overhead_launches_graphs_that_draw_new_random_values(gpu):
    x, w = torch.randn(2, 64, 64, device=gpu).unbind()

    def kernel_launches(mode):
        torch._dynamo.reset()
        compiled = torch.compile(lambda x, w: F.dropout(block(x, w)), backend="braze", mode=mode)
        with torch.profiler.profile() as profile:
            masks = {tuple((compiled(x, w) == 0).flatten().tolist()) for _ in range(16)}
        assert len(masks) == 16
        # The profiler does not list the driver's launches of graphs.
        return sum("LaunchKernel" in event.name for event in profile.events())

    assert kernel_launches("reduce-overhead") <= kernel_launches("default") - 16


def test_reduce_overhead_can_be_captured(gpu):
    compiled = torch.compile(block, backend="braze", mode="reduce-overhead")
    x, w = torch.randn(2, 64, 64, device=gpu).unbind()
    for _ in range(3):
        compiled(x, w)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = compiled(x, w)
    x.normal_()
    graph.replay()
    assert_sums_close(result, block(x, w))


def test_nothing_is_timed_during_a_capture(gpu):
    with braze.FusionDefinition() as fd:
        x = fd.define_tensor([64, 64])
        fd.add_output(fd.ops.matmul(x, x))
    square = torch.randn(64, 64, device=gpu)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        square.neg()
        with pytest.raises(braze.Error, match="before capturing"):
            fd.execute([square], _enable_options=["autotune"])
    assert_sums_close(fd.execute([square], _enable_options=["autotune"])[0], square @ square)
