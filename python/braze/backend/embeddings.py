"""An embedding's gradient with the same bits in every run.

PyTorch's kernels sum in a fixed order, but for one: on a GPU, many lookups in a table with few rows add atomically.
"""

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten

#: PyTorch uses no atomics for at most this many lookups, or for a table that has this many rows for each SM.
_FEW_LOOKUPS, _ROWS_PER_SM = 3072, 4


def embedding_backward(gradient: Tensor, index: Tensor, rows: int, padding: int, by_frequency: bool) -> Any:
    if not gradient.is_cuda or (statically_known_true(index.numel() <= _FEW_LOOKUPS) and not by_frequency):
        return NotImplemented
    enough = _ROWS_PER_SM * torch.cuda.get_device_properties(gradient.device).multi_processor_count
    if rows >= enough or rows == 0:
        return NotImplemented
    return spread_over_copies(gradient, index, rows, padding, by_frequency, -(-enough // rows))


def spread_over_copies(
    gradient: Tensor, index: Tensor, rows: int, padding: int, by_frequency: bool, copies: int
) -> Tensor:
    """The lookups take turns among copies of the table, which are then summed. That also shortens each serial sum."""
    turn = torch.arange(index.numel(), device=index.device).view(index.shape) % copies
    spread = torch.where(index == padding, index, index + turn * rows)
    total = aten.embedding_dense_backward(gradient, spread, copies * rows, padding, False)
    total = total.view(copies, rows, gradient.shape[-1]).sum(0)
    if not by_frequency:
        return total
    counts = (index.reshape(1, index.numel()) == torch.arange(rows, device=index.device).unsqueeze(1)).sum(1, True)
    return total / counts.clamp_min(1)
