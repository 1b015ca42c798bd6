"""Random mixes of fused ops, views, updates in place and ops left to PyTorch."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from comparison import compare_call, recorded

SIZE = 5

# Each keeps the shape. The values stay small integers, so any difference is a fault.
STEPS = {
    "add": lambda a, b: a + b,
    "maximum": lambda a, b: torch.maximum(a, -b),
    "clone": lambda a, b: a.clone(),
    "reduce": lambda a, b: a - b.amax(0),
    "matmul": lambda a, b: a.sign() @ b.sign(),
    "cat": lambda a, b: torch.cat([a[2:], b[:2]]),
    "transpose": lambda a, b: a.T,
    "reshape": lambda a, b: a.reshape(-1).view(SIZE, SIZE),
    "row": lambda a, b: a[1] * b[:, 2:3].sign(),
    "cumsum": lambda a, b: a.cumsum(1),
    "sort": lambda a, b: a.sort(0).values,
    "negate_in_place": lambda a, b: a.neg_(),
    "copy_in_place": lambda a, b: a.copy_(b.flip(0)),
    "update_a_slice": lambda a, b: (a[1:3].add_(b[2:4] * 2), a)[1],
}
positions = st.integers(0, 7)
programs = st.lists(st.tuples(st.sampled_from(sorted(STEPS)), positions, positions), min_size=4, max_size=14)


def test_programs_match_eager(device, pytestconfig):
    @settings(
        max_examples=400 if pytestconfig.getoption("whole") else 20, deadline=None, derandomize=True, database=None
    )
    @given(programs, st.sets(positions, min_size=1, max_size=3), st.booleans())
    def check(program, returned, dynamic):
        steps = [(STEPS[name], first, second) for name, first, second in program]
        returned = sorted(returned)

        def function(*inputs):
            values = list(inputs)
            for step, first, second in steps:
                values.insert(0, step(values[first % len(values)], values[second % len(values)]))
            return [values[position % len(values)] for position in returned]

        torch._dynamo.reset()
        torch.manual_seed(0)
        inputs = [torch.randint(-3, 4, (SIZE, SIZE), device=device).double() for _ in range(3)]
        compiled, recorder = recorded(function, dynamic=dynamic)
        compare_call(compiled, function, *inputs)
        assert set(recorder.report().fallbacks) <= {"aten.sort.default", "aten.copy_.default"}

    check()
