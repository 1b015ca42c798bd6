"""Streams, CUDA graphs, the allocator and mixed devices."""

import pytest
import torch
import torch.nn.functional as F

from braze import FusionDefinition
from comparison import assert_sums_close, check
from processes import run_python


def block(x, w):
    return F.linear(F.layer_norm(x, x.shape[-1:]), w).relu().sum(0)


def captured(function):
    """The graph, and the results that each replay refills."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = function()
    return graph, results


def test_work_goes_on_the_current_stream(gpu):
    compiled = torch.compile(block, backend="braze")
    x, w, later = torch.randn(3, 64, 64, device=gpu).unbind()
    compiled(x, w)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        got = compiled(x.copy_(later), w)
    torch.cuda.synchronize()
    got.record_stream(torch.cuda.current_stream())
    assert_sums_close(got, block(later, w))


def test_a_call_can_be_captured(gpu):
    compiled = torch.compile(block, backend="braze")
    x, w = torch.randn(2, 64, 64, device=gpu).unbind()
    graph, result = captured(lambda: compiled(x, w))
    x.normal_()
    graph.replay()
    assert_sums_close(result, block(x, w))


def test_replays_draw_new_values(gpu):
    compiled = torch.compile(lambda x: F.dropout(x, 0.5), backend="braze")
    x = torch.ones(1000, device=gpu)
    graph, result = captured(lambda: compiled(x))
    graph.replay()
    first = result.clone()
    graph.replay()
    assert not torch.equal(first, result)


@pytest.mark.parametrize("through", ["compile", "definition"])
def test_a_replay_draws_what_a_plain_call_would(through, gpu):
    x = torch.ones(1000, device=gpu)
    with FusionDefinition() as fd:
        fd.add_output(fd.ops.dropout(fd.from_pytorch(x), 0.5))
    compiled = torch.compile(lambda x: F.dropout(x, 0.5), backend="braze")
    function = (lambda: compiled(x)) if through == "compile" else (lambda: fd.execute([x])[0])
    graph, result = captured(function)
    torch.manual_seed(2**63 + 5)
    plain = [function(), function(), torch.rand(4, device=gpu)]
    torch.manual_seed(2**63 + 5)
    for expected in plain[:2]:
        graph.replay()
        assert torch.equal(result, expected)
    assert torch.equal(torch.rand(4, device=gpu), plain[2])


def test_memory_is_pytorchs_and_is_returned(gpu):
    compiled = torch.compile(block, backend="braze")
    x, w = torch.randn(2, 512, 512, device=gpu).unbind()
    compiled(x, w)
    before = torch.cuda.memory_allocated()
    result = compiled(x, w)
    assert torch.cuda.memory_allocated() - before == result.nbytes


def test_running_out_of_memory_is_pytorchs_error(gpu):
    compiled = torch.compile(lambda x: x[:, None] + x, backend="braze")
    with pytest.raises(torch.OutOfMemoryError):
        compiled(torch.ones(2**20, device=gpu))
    assert compiled(torch.ones(2, device=gpu)).sum() == 8


@pytest.mark.parametrize("disable", [[], ["horizontal_fusion"]])
def test_each_part_runs_on_its_own_device(disable, gpu):
    def function(here, there, scale):
        return here.sin(), there.cos() * (scale + 1), F.avg_pool2d(here, 2), there + scale.to(gpu)

    inputs = torch.randn(1, 8, 8), torch.randn(50, device=gpu), torch.tensor(2.0)
    settings = {"options": {"disable": disable}, "fallbacks": ["aten._to_copy.default"]}
    report = check(function, *inputs, schedulers={"pointwise", "reduction", "expr_eval"}, **settings)
    assert {segment.device for segment in report.segments} == {"cpu", "cuda:0"}


@pytest.mark.parametrize(("precision", "exact"), [("highest", True), ("high", False)])
def test_tf32_follows_pytorchs_setting(precision, exact, gpu):
    a, identity = 1 + torch.rand(1024, 1024, device=gpu) / 8192, torch.eye(1024, device=gpu)
    torch.set_float32_matmul_precision(precision)
    try:
        assert torch.equal(torch.compile(lambda a, b: a @ b, backend="braze")(a, identity), a) == exact
    finally:
        torch.set_float32_matmul_precision("highest")


# The seed is drawn on the host only while no other thread is busy.
DRAWING_BESIDE_A_THREAD = """
import concurrent.futures, time, torch
x = torch.ones(1000, device="cuda")
compiled = torch.compile(lambda x: torch.nn.functional.dropout(x, 0.5), backend="braze")
compiled(x)
def draw():
    torch.manual_seed(3)
    return torch.stack([compiled(x), compiled(x), torch.rand_like(x)])
alone = draw()
with concurrent.futures.ThreadPoolExecutor(1) as pool:
    pool.submit(time.sleep, 1)
    print(torch.equal(draw(), alone))
"""


def test_another_thread_does_not_change_what_is_drawn(gpu):
    assert run_python(DRAWING_BESIDE_A_THREAD).stdout.split() == ["True"]
