import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["python.md", "pytorch.md", "tuning.md"])
def test_the_examples_run(page, capsys):
    for example in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        exec(example, {"__name__": "example"})
    assert "normalization" in capsys.readouterr().out
