#!/usr/bin/env python3
"""Races whole models with random weights against Inductor or eager: the time of a call, and its peak of GPU memory.

`train` is a GPT-2 step under bfloat16 autocast with AdamW, and `decode` is a Llama's step with a static cache.
"""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor

from architectures import ARCHITECTURES, gpt2_with_loss, placed
from timing import median_seconds, relative_difference

Compile = Callable[[Any], Any]
#: Gives a contestant its run. All of them start from the same state.
Race = Callable[[Compile], Callable[[], Tensor]]


def inference(name: str, args: argparse.Namespace) -> Race:
    model, inputs = placed(ARCHITECTURES[name](args.small), args.device, getattr(torch, args.dtype))
    model.eval()
    return lambda compile_: torch.no_grad()(compile_(lambda: model(**inputs)[0]))


def train(args: argparse.Namespace) -> Race:
    first, inputs = placed(gpt2_with_loss(args.small), args.device)

    def enter(compile_: Compile) -> Callable[[], Tensor]:
        model = copy.deepcopy(first).train()
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, capturable=args.graphs, foreach=True)
        loss_of, update = compile_(lambda: model(**inputs).loss), compile_(optimizer.step)

        def step() -> Tensor:
            with torch.autocast(args.device, torch.bfloat16):
                loss = loss_of()
            loss.backward()
            update()
            optimizer.zero_grad()
            return loss.detach()

        return step

    return enter


def decode(args: argparse.Namespace) -> Race:
    layers, width, heads, batch, length = (1, 32, 4, 2, 64) if args.small else (4, 2048, 16, 8, 2048)
    config = transformers.LlamaConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=4 * width,
        num_attention_heads=heads,
        num_key_value_heads=heads // 4,
        vocab_size=1000,
    )
    model = transformers.LlamaForCausalLM(config).to(args.device, getattr(torch, args.dtype)).eval()
    tokens = torch.randint(1000, (batch, length // 2), device=args.device)

    @torch.no_grad()
    def enter(compile_: Compile) -> Callable[[], Tensor]:
        cache = transformers.StaticCache(config, max_cache_len=length)
        model(tokens, past_key_values=cache)

        def step(token: Tensor) -> Tensor:
            logits = model(token, past_key_values=cache).logits
            # So that any number of steps fits.
            for layer in cache.layers:
                layer.cumulative_length.sub_(1)
            return logits

        return torch.no_grad()(partial(compile_(step), tokens[:, -1:].clone()))

    return enter


RACES = {**{name: partial(inference, name) for name in ARCHITECTURES}, "train": train, "decode": decode}


def peak_megabytes(run: Callable[[], Tensor]) -> float:
    """Above what lasts from call to call, such as weights and the optimiser's state."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def report(name: str, args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    torch._dynamo.reset()
    enter, runs, results, warm_up = RACES[name](args), {}, {}, {}
    for who in ["eager", *args.peers, "braze"]:
        started = time.monotonic()
        runs[who] = enter((lambda function: function) if who == "eager" else partial(torch.compile, backend=who))
        # By the third step, a training loss shows the gradients and the updates too.
        results[who] = [runs[who]() for _ in range(3)][-1]
        warm_up[who] = time.monotonic() - started
    peaks = {who: f"{peak_megabytes(run):7.0f} MB" if args.device == "cuda" else "" for who, run in runs.items()}
    seconds = median_seconds(runs, args.device, args.graphs, burst=0.1)
    print(
        f"{name}: braze is {min(seconds[who] for who in runs if who != 'braze') / seconds['braze']:.2f}x the best peer"
    )
    for who in runs:
        difference = relative_difference(results[who], results["eager"])
        line = f"  {who:9}{1e3 * seconds[who]:9.3f} ms{peaks[who]}  warm-up {warm_up[who]:3.0f} s"
        print(f"{line}  off eager by {difference:.0e}", flush=True)
    if args.profile:
        profile(runs["braze"], args.profile, args.device)


def profile(run: Callable[[], Tensor], count: int, device: str) -> None:
    activity = getattr(torch.profiler.ProfilerActivity, device.upper())
    with torch.profiler.profile(activities=[activity]) as profiler:
        run()
        getattr(torch, device).synchronize()
    events = [
        (e.self_device_time_total + e.self_cpu_time_total * (device == "cpu"), e) for e in profiler.key_averages()
    ]
    for microseconds, event in sorted(events, key=lambda pair: -pair[0])[:count]:
        print(f"    {microseconds:9.0f} us {event.count:4}x {event.key[:80]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*RACES, "all"])
    parser.add_argument("--peers", nargs="*", choices=["inductor"], default=["inductor"], help="beside eager")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16", help="of inference")
    parser.add_argument("--graphs", action="store_true", help="replay each call from a CUDA graph")
    parser.add_argument("--small", action="store_true", help="the tests' sizes")
    parser.add_argument("--profile", type=int, metavar="COUNT", help="list braze's longest kernels")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    failures = 0
    for name in RACES if "all" in args.names else args.names:
        try:
            report(name, args)
        except Exception as error:  # The other models are still worth their time.
            failures += 1
            print(f"FAILED {name}: {type(error).__name__}: {str(error)[:400]}", flush=True)
    raise SystemExit(f"{failures} models failed" if failures else 0)


if __name__ == "__main__":
    main()
