#!/usr/bin/env python3
"""Times every family of ops on seeded random sizes and layouts, and lists the worst ratios first.

A ratio is the best peer's time over braze's, through FusionDefinition and through torch.compile. On a GPU the calls are
replayed from CUDA graphs. A case depends only on the seed, its name and the device, so `--only softmax:3` repeats one.
"""

import argparse
import itertools
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

import braze
from braze.backend.tensors import memory_order
from braze.pytorch_utils import torch_dtype_to_nvfuser_dtype
from sweep_families import FAMILIES, Draw, Family
from timing import median_seconds, relative_difference

#: As under torch.compile.
ENABLED = ["fuse_matmul", "fuse_multiple_matmuls"]
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 2e-2, torch.int64: 0}
WAYS = ("definition", "compile")
GOAL = 0.8


@dataclass
class Result:
    case: str
    inputs: str
    schedulers: str
    seconds: dict[str, float]

    @property
    def peer(self) -> str:
        return min((who for who in self.seconds if who not in WAYS), key=self.seconds.__getitem__)

    @property
    def ratios(self) -> list[float]:
        return [self.seconds[self.peer] / self.seconds[way] for way in WAYS]

    def __str__(self) -> str:
        ratios = " ".join(f"{ratio:5.2f}" for ratio in self.ratios)
        peer = f"{self.peer:8} {1e6 * self.seconds[self.peer]:8.1f} us"
        return f"{ratios} {peer}  {self.case} {self.inputs}  {self.schedulers}"


def describe(x: Tensor) -> str:
    return "x".join(map(str, x.shape)) + ("" if x.is_contiguous() else f"/{','.join(map(str, x.stride()))}")


def define(family: Family, inputs: list[Tensor], expected: Tensor) -> braze.FusionDefinition:
    with braze.FusionDefinition() as fd:
        result = family.in_braze(fd.ops, *(fd.from_pytorch(x) for x in inputs))
        order = memory_order(expected)
        fd.add_output(
            fd.ops.cast(result, torch_dtype_to_nvfuser_dtype(expected.dtype)),
            stride_order=[order.index(axis) for axis in range(expected.ndim)],
        )
    return fd


def race(name: str, number: int, args: argparse.Namespace) -> Result:
    family, source = FAMILIES[name], random.Random(f"{args.seed} {name} {number}")
    torch.manual_seed(source.getrandbits(32))
    torch._dynamo.reset()
    elements = round(2 ** source.uniform(8, args.largest or (27 if args.device == "cuda" else 22)))
    usual, other = (torch.bfloat16, torch.float32)[:: 1 if args.device == "cuda" else -1]
    inputs = family.inputs(Draw(source, elements, source.choice([usual, usual, other]), args.device))
    expected = family.in_pytorch(*inputs)
    fd = define(family, inputs, expected)
    functions = {
        "eager": family.in_pytorch,
        "definition": lambda *inputs: fd.execute(inputs, _enable_options=ENABLED)[0],
        "compile": torch.compile(family.in_pytorch, backend="braze", dynamic=False),
    }
    if args.inductor:
        functions["inductor"] = torch.compile(family.in_pytorch, dynamic=False)
    described = f"{str(inputs[0].dtype).removeprefix('torch.')} {' '.join(map(describe, inputs))}"
    if not family.is_random:
        exact = family.in_pytorch(*(x.double() if x.is_floating_point() else x for x in inputs))
        for way in WAYS:
            if not (error := relative_difference(functions[way](*inputs), exact)) <= TOLERANCES[expected.dtype]:
                raise AssertionError(f"through {way}, {described} is off by {error:.1e}")
        del exact
    runs = {who: lambda function=function: function(*inputs) for who, function in functions.items()}
    schedulers = "+".join(segment.scheduler for segment in fd.explain(inputs, _enable_options=ENABLED).segments)
    return Result(f"{name}:{number}", described, schedulers, median_seconds(runs, args.device, args.device == "cuda"))


def cases_of(only: list[str]) -> Iterator[tuple[str, int]]:
    """The numbered cases, and then the families in turn, without end."""
    parts = [case.partition(":") for case in only]
    yield from ((name, int(number)) for name, _, number in parts if number)
    if names := [name for name, _, number in parts if not number]:
        yield from ((name, number) for number in itertools.count() for name in names)


def summarize(results: list[Result], shown: int) -> None:
    print(f"The peer's time over braze's, through {' and '.join(WAYS)}:")
    print(*sorted(results, key=lambda result: min(result.ratios))[:shown], sep="\n")
    by_family = defaultdict(list)
    for result in results:
        by_family[result.case.partition(":")[0]].append(min(result.ratios))
    means = sorted((statistics.geometric_mean(ratios), name) for name, ratios in by_family.items())
    print("Geometric means of the worse way:", ", ".join(f"{name} {mean:.2f}" for mean, name in means))
    for way, ratios in zip(WAYS, zip(*(result.ratios for result in results), strict=True), strict=True):
        under = sum(ratio < GOAL for ratio in ratios)
        print(f"{way}: geometric mean {statistics.geometric_mean(ratios):.2f}, {under} of {len(ratios)} under {GOAL}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--seconds", type=float, default=120, help="after which no case starts")
    parser.add_argument("--cases", type=int, help="at most")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inductor", action="store_true", help="as a peer beside eager")
    parser.add_argument("--largest", type=int, help="log2 of an input's elements; 27 on a GPU and 22 on the CPU")
    parser.add_argument("--only", nargs="+", default=list(FAMILIES), metavar="FAMILY[:CASE]", help=" ".join(FAMILIES))
    parser.add_argument("--show", type=int, default=25, help="how many of the worst cases")
    args = parser.parse_args()
    for name, _, number in (case.partition(":") for case in args.only):
        if name not in FAMILIES or not (number or "0").isdecimal():
            parser.error(f"--only takes FAMILY or FAMILY:NUMBER, with one of {', '.join(FAMILIES)}")
    deadline, results, failures = time.monotonic() + args.seconds, [], 0
    for name, number in itertools.islice(cases_of(args.only), args.cases):
        if time.monotonic() > deadline:
            break
        try:
            results.append(race(name, number, args))
        except Exception as error:  # The other cases are still worth their time.
            failures += 1
            print(f"FAILED {name}:{number}: {type(error).__name__}: {str(error)[:200]}", flush=True)
    if results:
        summarize(results, args.show)
    raise SystemExit(f"{failures} cases failed" if failures else 0)


if __name__ == "__main__":
    main()
