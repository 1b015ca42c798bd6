"""Outputs, gradients and buffers of random modules against float64, under each kind of schedule that accepts them."""

import contextlib
import copy
import os
import random
import re

import pytest
import torch

from comparison import assert_sums_close
from conftest import needs_gpu
from harness import Harness, Schedules
from random_modules import ACTIVATIONS, LOSSES, NORMS, random_program

#: So many times eager's error passes. A single run of eager can be lucky, so a doubt brings in runs on nearby inputs.
MARGIN, NEARBY_RUNS = 3, 24
MOST_SCHEDULES = 3


def seeds():
    first, _, last = os.environ.get("BRAZE_FUZZ_SEEDS", "0-15").partition("-")
    return range(int(first), int(last or first) + 1)


def results_of(model, run, arguments, precision):
    """By name. `run` calls the model, whose buffers are left as they were."""
    x = arguments[0]
    before = {name: buffer.clone() for name, buffer in model.named_buffers()}
    with precision:
        output = run(x, *arguments[1:])
    results = {"output": output.detach(), **{name: buffer.clone() for name, buffer in model.named_buffers()}}
    leaves = {f"gradient of {name}": t for name, t in [("x", x), *model.named_parameters()] if t.requires_grad}
    if output.requires_grad:
        # These are exact in every type.
        weights = torch.randint(-8, 9, output.shape, generator=torch.Generator().manual_seed(1)) / 8 + 1 / 16
        gradients = torch.autograd.grad(output, list(leaves.values()), weights.to(output), materialize_grads=True)
        results.update(zip(leaves, gradients, strict=True))
    for name, buffer in model.named_buffers():
        buffer.copy_(before[name])
    return results


class Oracle:
    """The float64 results of one call, and how far eager lies from them."""

    def __init__(self, program, arguments, device):
        self._program, self._arguments, self._device = program, arguments, device
        self._model, self._exact_model = copy.deepcopy(program.model), copy.deepcopy(program.model).double()
        self._bits, self._runs, self._errors = torch.Generator().manual_seed(2), 0, {}
        self.eager, self.exact = self._add_run(arguments[0])

    def _add_run(self, x):
        rest = self._arguments[1:]
        eager = results_of(self._model, self._model, (x, *rest), self._program.precision(self._device))
        exact = results_of(self._exact_model, self._exact_model, (x.double(), *rest), contextlib.nullcontext())
        for name in exact:
            self._errors[name] = sizes_of(eager[name] - exact[name]).maximum(self._errors.get(name, torch.zeros(2)))
        self._runs += 1
        return eager, exact

    def _add_nearby_run(self):
        x = self._arguments[0]
        steps = torch.randint(-4, 5, x.shape, generator=self._bits).to(x)
        # Every other run is only a few roundings away, so that a near tie, as in a maximum, stays one.
        step = 1 / 128 if self._runs % 2 else torch.finfo(self._program.autocast or x.dtype).eps / 4
        self._add_run(x * (1 + steps * step))

    def check(self, ours):
        assert ours.keys() == self.exact.keys()
        for name, exact in self.exact.items():
            assert (ours[name].dtype, ours[name].shape) == (self.eager[name].dtype, exact.shape), name
            errors = sizes_of(ours[name] - exact)
            # Eager may be exact where another order of operations rounds.
            floor = sizes_of(exact) * torch.finfo(ours[name].dtype).eps
            while not (errors <= MARGIN * self._errors[name] + floor).all():
                assert self._runs <= NEARBY_RUNS, (
                    f"{name}: the root mean square and the largest error are {errors.tolist()}, "
                    f"eager's {self._errors[name].tolist()}, of values of {sizes_of(exact).tolist()}"
                )
                self._add_nearby_run()


def sizes_of(tensor):
    return torch.stack([tensor.square().mean().sqrt(), tensor.abs().max()]).cpu()


def check_program(seed, backend, options=None):
    """Returns how many times it ran, and the segments of all runs."""
    device, draw = "cuda" if backend == "cuda" else "cpu", random.Random(seed)
    program = random_program(seed, device)
    oracles = [Oracle(program, arguments, device) for arguments in program.calls]
    schedules = Schedules(draw)
    # A GPU with few multiprocessors takes the schedules for large problems at small sizes.
    with Harness(draw.choice([2, 8, 132]) if backend == "shim" else 0, schedules).in_force() as harness:
        compiled = torch.compile(program.model, backend="braze", options=options, fullgraph=True)
        if len(program.calls) > 1:
            for tensor in (tensor for arguments in program.calls for tensor in arguments):
                torch._dynamo.maybe_mark_dynamic(tensor, 1)
        runs = 0
        while runs < len(oracles) or not (schedules.is_exhausted() or runs >= MOST_SCHEDULES):
            schedules.start_run()
            first, call = len(harness.segments), runs % len(oracles)
            try:
                oracles[call].check(results_of(program.model, compiled, program.calls[call], program.precision(device)))
            except AssertionError as error:
                ran = "\n".join(f"{segment} {segment.parameters}" for segment in harness.segments[first:])
                pytest.fail(f"{error}\nin {program}\n{ran}", pytrace=False)
            runs += 1
    return runs, harness.segments


@pytest.mark.parametrize("backend", ["cpu", "shim", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("seed", seeds())
def test_results_are_as_close_as_eagers(seed, backend, record_property):
    runs, segments = check_program(seed, backend)
    record_property("runs", runs)
    # Beside a GPU's segments, PyTorch may make a changing size into a scalar tensor on the CPU.
    assert ("cpu" if backend == "cpu" else "cuda:0") in {segment.device for segment in segments}


@pytest.mark.parametrize("backend", ["cpu", "shim", pytest.param("cuda", marks=needs_gpu)])
def test_verify_passes_a_right_loss(backend):
    seed = next(seed for seed in range(1000) if re.match(r"linear, cross entropy", str(random_program(seed, "cpu"))))
    _, segments = check_program(seed, backend, {"enable": ["verify"]})
    assert "streaming" in {segment.scheduler for segment in segments}


@pytest.mark.parametrize("backend", ["cpu", "shim"])
def test_gradients_that_a_batch_norm_cancels(backend):
    seed = 2730
    assert "pair(sigmoid mlp, batch norm)" in str(random_program(seed, "cpu"))
    _, segments = check_program(seed, backend)
    assert "normalization" in {segment.scheduler for segment in segments}


def test_every_part_comes_up():
    text = "\n".join(str(random_program(seed, "cpu")) for seed in range(200))
    for part in [*NORMS, *ACTIVATIONS, *LOSSES, "lora", "checkpoint", "residual", "centre after", "float32 block"]:
        assert part in text
    assert re.search(r"\[\(.*\), \(.*\)\]", text)
    assert "under torch.bfloat16" in text


def frozen_norm_then_linear(x, scale, weight):
    y = x.float()
    y = y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)
    return torch.nn.functional.linear(scale * y.to(x.dtype), weight)


@pytest.mark.parametrize("options", [{}, {"enable": ["verify"]}])
def test_the_gradient_through_a_frozen_norm_as_an_epilogue(options):
    x = torch.randn(1, 128, 128, dtype=torch.bfloat16, requires_grad=True)
    frozen = (torch.rand(128) + 0.5).bfloat16(), torch.randn(64, 128).bfloat16() / 8
    with Harness(132, Schedules(random.Random(0))).in_force() as harness:
        compiled = torch.compile(frozen_norm_then_linear, backend="braze", options=options)
        (ours,) = torch.autograd.grad(compiled(x, *frozen).sum(), x)
    assert "whole rows" in harness.segments[-1].parameters
    assert_sums_close(ours, torch.autograd.grad(frozen_norm_then_linear(x, *frozen).sum(), x)[0])
