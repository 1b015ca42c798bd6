"""Streams and waits inside a compiled function."""

import contextlib

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from braze.backend import streams
from comparison import assert_close, recorded, schedulers_of


@pytest.mark.parametrize("dynamic", [False, True])
def test_each_block_is_fused_on_its_stream(dynamic, monkeypatch):
    """Dynamo records `torch.cuda.stream` as this annotation, so no GPU is needed."""

    def function(x, w, total):
        y = (x * w).sin()
        with torch.fx.traceback.annotate({"stream": 7}):
            z = y.cos() * x.shape[0]
            with torch.no_grad():
                total.add_(z)
        return y + z

    @contextlib.contextmanager
    def stream(index):
        before = len(schedulers_of(recorder.report()))
        yield
        fused_on.extend([index] * (len(schedulers_of(recorder.report())) - before))

    fused_on = []
    monkeypatch.setattr(streams, "get_external_object_by_index", stream)
    compiled, recorder = recorded(function, dynamic=dynamic)
    for calls, size in enumerate([5, 9]):
        x, w, totals = torch.randn(size), torch.randn(size, requires_grad=True), [torch.ones(size) for _ in range(2)]
        results = compiled(x, w, totals[0]), function(x, w, totals[1])
        assert fused_on == [7, 7] * (calls + 1)
        for pair in results, totals, [torch.autograd.grad(y.sum(), w)[0] for y in results]:
            assert_close(*pair)
    assert set(schedulers_of(recorder.report())) == {"pointwise"}


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_block_inside_a_checkpoint_is_left_to_pytorch(is_inside, monkeypatch):
    def block(x):
        with torch.fx.traceback.annotate({"stream": 7 if is_inside else 3}):
            return x.sin() + 1

    def function(x):
        with torch.fx.traceback.annotate({"stream": 3}):
            return checkpoint(block, x, use_reentrant=False)

    monkeypatch.setattr(streams, "get_external_object_by_index", lambda _: contextlib.nullcontext())
    compiled, recorder = recorded(function, fullgraph=False)
    x = torch.randn(5)
    assert_close(compiled(x), function(x))
    assert schedulers_of(recorder.report()) == ([] if is_inside else ["pointwise"])


@pytest.mark.skipif(torch.__version__ < "2.13", reason="earlier versions trace no such wait")
@pytest.mark.parametrize("in_a_block", [False, True])
def test_no_work_moves_above_a_wait_for_a_device(in_a_block, monkeypatch):
    """In a block the wait reaches AOTAutograd, which wraps it in `control_deps`."""

    def function(x, arriving):
        y = x * 2
        torch.ops.streams.synchronize_device("cuda", 0)
        return y, arriving + 1

    arriving = torch.zeros(4)
    monkeypatch.setattr(torch.accelerator, "synchronize", lambda *_: arriving.data.fill_(5))
    compiled, recorder = recorded(
        (lambda *xs: checkpoint(function, *xs, use_reentrant=False)) if in_a_block else function
    )
    assert compiled(torch.ones(4), arriving)[1].tolist() == [6] * 4
    assert schedulers_of(recorder.report()) == ["pointwise"] * 2


@pytest.mark.parametrize("waits", [False, True])
def test_a_block_follows_the_work_on_its_stream(waits, gpu):
    def function(x):
        with torch.cuda.stream(side):
            y = x + 1
        if waits:
            torch.cuda.current_stream().wait_stream(side)
            return y * 2
        return y

    side, x = torch.cuda.Stream(), torch.zeros(1024, device=gpu)
    compiled, recorder = recorded(function)
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        x.fill_(5)
    got = compiled(x)
    assert torch.cuda.current_stream() != side
    torch.cuda.synchronize()
    assert got.unique().tolist() == [12 if waits else 6]
    assert set(schedulers_of(recorder.report())) == {"pointwise"}


def test_gradients_cross_streams_and_events(gpu):
    def function(x):
        y, ready = x.sin(), torch.cuda.Event()
        ready.record()
        with torch.cuda.stream(side):
            ready.wait()
            z = y.exp() * y
        torch.cuda.current_stream().wait_stream(side)
        return (z + y).sum()

    side, x = torch.cuda.Stream(), torch.randn(5000, device=gpu, requires_grad=True)
    compiled, recorder = recorded(function)
    assert_close(*(torch.autograd.grad(run(x), x)[0] for run in (compiled, function)))
    assert set(schedulers_of(recorder.report())) == {"pointwise", "reduction"}
