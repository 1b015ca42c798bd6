"""The verify option passes a right model, and names a wrong kernel with a script that reproduces it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import torch

from comparison import assert_sums_close, check, recorded, schedulers_of

WRONG_SINE = """#!/bin/sh
for word in "$@"; do
  case $word in
    */kernel.cpp) grep -q 'struct mul_float' "$word" && sed -i 's/return sin(a);/return sin(a) * 1.001F;/' "$word" ;;
  esac
done
exec c++ "$@"
"""

PROGRAM = """
import torch
x = torch.randn(40, 50, requires_grad=True)
y = torch.compile(lambda x: x[:, 1:].cos(), backend="braze")(x)
print("forward passed")
y.backward(torch.ones_like(y))
"""


def test_a_training_step_passes_with_the_same_bits(device):
    model = torch.nn.Sequential(torch.nn.Linear(32, 48), torch.nn.LayerNorm(48), torch.nn.ReLU())
    model, x = model.to(device, torch.bfloat16), torch.randn(40, 32, dtype=torch.bfloat16, device=device)
    results = []
    for options in {"enable": ["verify"]}, {}:
        compiled, recorder = recorded(model, options=options)
        results.append(torch.autograd.grad(compiled(x).sum(), model[0].weight)[0])
        assert schedulers_of(recorder.report())
    assert torch.equal(*results)
    assert_sums_close(compiled(x), model(x))


def test_an_index_that_rounding_could_move_is_no_fault(device):
    def function(table, x, five):
        last = table[(five * 3).ceil().long()]
        return last * x - last

    inputs = torch.randn(16, device=device), torch.randn(300, device=device), torch.full((300,), 5.0, device=device)
    check(function, *inputs, schedulers=["pointwise"], options={"enable": ["verify"]})


def test_a_wrong_backward_kernel_is_named_and_its_script_fails_too(tmp_path):
    compiler = tmp_path / "wrong-sine"
    compiler.write_text(WRONG_SINE)
    compiler.chmod(0o755)
    right = os.environ | {"BRAZE_CACHE_DIR": str(tmp_path / "right"), "TMPDIR": str(tmp_path)}
    wrong = right | {"BRAZE_CACHE_DIR": str(tmp_path / "wrong"), "BRAZE_CXX": str(compiler)}

    def python(environment, *arguments):
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    failed = python(wrong | {"NVFUSER_ENABLE": "verify"}, "-c", PROGRAM)
    assert "forward passed" in failed.stdout
    assert re.search(r"verify: segment 0 \(pointwise: .*sin.* disagrees", failed.stderr), failed.stderr
    folder = Path(re.search(r"run (.*repro\.py)", failed.stderr)[1]).parent
    script = Path(shutil.move(folder, tmp_path / "sent to us")) / "repro.py"
    assert "disagrees with its ops run one by one" in python(wrong, script).stderr
    assert python(right, script).returncode == 0
