"""Every block of the manual that is marked `python` runs. One marked `py` is an excerpt."""

import re
from pathlib import Path

import pytest
import torch

from comparison import assert_sums_close

ROOT = Path(__file__).parents[2]


def examples_in(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", sorted(filter(examples_in, ROOT.glob("docs/**/*.md"))), ids=lambda page: page.name)
def test_the_examples_run(page, capsys):
    for example in examples_in(page):
        exec(example, {"__name__": "example"})
    printed = capsys.readouterr().out
    if page.name in ("python.md", "pytorch.md", "tuning.md"):
        assert "normalization" in printed


def test_the_readme_compiles_the_readers_model():
    model, x = torch.nn.LayerNorm(8), torch.randn(3, 8)
    names = {"__name__": "example", "torch": torch, "model": model}
    for example in examples_in(ROOT / "README.md"):
        exec(example, names)
    assert isinstance(names["model"], torch._dynamo.OptimizedModule)
    assert_sums_close(names["model"](x), model(x))
