"""Lets torch.compile plan for an H100 and run on the shim, and lets a test make the planner's decisions."""

import contextlib
from collections import defaultdict
from unittest import mock

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from braze import _core
from braze.backend import region, whole_attention
from braze.backend.translations import registry

import _harness  # isort: skip  (It needs the library that braze has loaded.)


def family_of(candidate):
    """A main loop, or one side of a choice between two."""
    return candidate.split()[0], "whole rows" in candidate


class Schedules:
    """Makes the decisions of one run of a program after another, until each family of each has been taken."""

    def __init__(self, random):
        self._random = random
        self._taken = defaultdict(set)
        self._missing = {}
        self.start_run()

    def start_run(self):
        self._joins, self._missing = self._random.random() < 0.8 or not self._taken, {}
        self._answers = {}

    def is_exhausted(self):
        return not any(self._missing.values())

    def __call__(self, kind, candidates):
        if kind in ("fuse", "chain"):
            return candidates.index("fused" if self._joins else "apart")
        families = sorted(set(map(family_of, candidates)))
        key = kind, *families
        if key not in self._answers:
            self._answers[key] = self._random.choice([f for f in families if f not in self._taken[key]] or families)
            self._taken[key].add(self._answers[key])
            self._missing[key] = set(families) - self._taken[key]
        return self._random.choice([i for i, name in enumerate(candidates) if family_of(name) == self._answers[key]])


class Harness:
    """Stands in for `_core.Region` in what is compiled under `in_force`. Its settings may change between calls."""

    def __init__(self, shim_processors=0, decide=lambda kind, candidates: 0):
        #: How many multiprocessors the shim's H100 has. 0 for a real device.
        self.shim_processors = shim_processors
        self.decide = decide
        self.segments = []

    @contextlib.contextmanager
    def in_force(self):
        patches = [mock.patch.object(_core, "Region", lambda *arguments: _Region(self, *arguments))]
        if self.shim_processors:
            patches += [
                mock.patch.object(module, "device_name_of", return_value="cuda") for module in (region, registry)
            ]
            patches += [mock.patch.object(whole_attention, "_is_faster", lambda query, *_: query.dtype.itemsize == 2)]
        with contextlib.ExitStack() as stack:
            for patch in patches:
                stack.enter_context(patch)
            yield self


class _Region:
    def __init__(self, harness, definition, device, enable, disable):
        self._harness, self._definition = harness, definition
        self._device = "cuda" if harness.shim_processors else str(device)
        # Small inputs are to test what large ones run, and the shim has no cuBLASLt.
        self._options = enable, [*disable, "narrow_kernels", *["matmul_expr_eval"] * bool(harness.shim_processors)]

    def run(self, *inputs):
        given = [to_dlpack(x.detach()) if isinstance(x, torch.Tensor) else x for x in inputs]
        harness = self._harness
        outputs, report = _harness.run(
            self._definition, given, self._device, *self._options, harness.shim_processors, harness.decide
        )
        harness.segments += report.segments
        return [from_dlpack(output) for output in outputs]

    def consume(self, inputs):
        return self.run(*inputs)
