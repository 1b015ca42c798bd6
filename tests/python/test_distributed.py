"""Two gloo processes on loopback."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "distributed.py"

# Each rank's timer favours another candidate, and both are timing before either has an answer.
DISAGREEING_RANKS = """
import os, torch, torch.distributed as dist, braze

def timer(trial):
    if not timed:
        dist.barrier()
    timed.append(trial.candidate)
    return 1.0 if trial.candidate == ("library", "ours")[dist.get_rank()] else 2.0

dist.init_process_group("gloo")
timed, both = [], [None, None]
braze.set_timer(timer)
report = braze.explain(lambda a, b: a @ b, torch.randn(24, 40), torch.randn(40, 56), options={"enable": ["autotune"]})
dist.all_gather_object(both, [segment.scheduler for segment in report.segments])
assert sorted(timed) == ["library", "ours"], timed
assert both[0] == both[1], both
if dist.get_rank() == 0:
    print(*both[0])
dist.destroy_process_group()
"""


def torchrun(*arguments, **variables):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", **variables}
    done = subprocess.run(
        [sys.executable, *launcher, *arguments], env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_trains_as_one_process_does():
    output = torchrun(EXAMPLE, "ddp", "fsdp", "tensor", NVFUSER_DUMP="segmented_fusion")
    assert re.findall(r"(\w+): the loss went", output) == ["ddp", "fsdp", "tensor"]
    # Each way planned fusions of its own before its line.
    assert all("normalization" in part for part in output.split("the loss went")[:3])


def test_ranks_adopt_one_decision(tmp_path):
    script, decisions = tmp_path / "ranks.py", tmp_path / "decisions.json"
    script.write_text(DISAGREEING_RANKS)
    scheduler = torchrun(script, BRAZE_CACHE_DIR=str(tmp_path / "cache"), BRAZE_DECISIONS=str(decisions)).strip()
    (recorded,) = json.loads(decisions.read_text())["decisions"].values()
    assert scheduler == {"library": "expr_eval", "ours": "matmul"}[recorded]
