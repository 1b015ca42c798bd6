"""Makes a gradient through `FusionDefinition.execute` an error. Autograd would otherwise take it for zero."""

from collections.abc import Sequence
from typing import Any

import torch

from braze._core import Error


class _Execute(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, result: torch.Tensor, is_update: bool, *_sources: torch.Tensor) -> torch.Tensor:
        if not is_update:
            return result.detach()
        context.mark_dirty(result)
        return result

    @staticmethod
    def backward(_context: Any, *gradients: torch.Tensor) -> None:
        raise Error(
            f"execute: a gradient reached a result of shape {list(gradients[0].shape)}, and a FusionDefinition has no "
            'backward pass; expected detached inputs, or torch.compile(backend="braze")'
        )


def refuse_gradients(sources: Sequence[torch.Tensor], updated: Sequence[torch.Tensor], outputs: list[Any]) -> None:
    """Ties the outputs and the updated inputs to the inputs that require a gradient."""
    outputs[:] = [_Execute.apply(y, False, *sources) if y.is_floating_point() else y for y in outputs]
    for tensor in updated:
        base = tensor if tensor._base is None else tensor._base
        # A parameter stays a leaf, as under an optimiser's step.
        if tensor.is_floating_point() and not (base.is_leaf and base.requires_grad):
            _Execute.apply(tensor, True, *sources)
