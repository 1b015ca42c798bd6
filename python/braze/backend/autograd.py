"""Keeps eager's rules of differentiation where AOTAutograd has others."""

import contextlib
from typing import Any

import torch
import torch._functorch.config
from torch import fx
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import GlobalStateSource
from torch._functorch._aot_autograd.descriptors import PlainAOTOutput
from torch._guards import TracingContext
from torch.autograd import forward_ad

from braze.backend.aliases import aliased_results
from braze.backend.nodes import results_of


def is_forward_mode() -> bool:
    """Whether inputs may have forward-mode tangents. Dynamo is made to compile anew when that changes."""
    if TracingContext.try_get() is not None:
        install_guard(GlobalStateSource().make_guard(GuardBuilder.DUAL_LEVEL))
    return forward_ad._current_level >= 0


def backward_outside_autocast() -> contextlib.AbstractContextManager[Any]:
    """AOTAutograd traces the backward pass under the forward's autocast, which would narrow a float32 block."""
    config = torch._functorch.config
    if config.backward_pass_autocast != "same_as_forward":
        return contextlib.nullcontext()
    return config.patch(backward_pass_autocast="off")


def recompute_only_for_gradients(graph: fx.Graph) -> contextlib.AbstractContextManager[Any]:
    """The pass for graphs that hold their own backward pass refuses random ops in a checkpoint, even in inference."""
    if any(node.target is torch.autograd.grad for node in graph.nodes):
        return contextlib.nullcontext()
    return torch._functorch.config.patch(remat_using_tags_for_fwd_loss_bwd_graph=False)


def correct_wrappers(forward: fx.Graph) -> None:
    """Tells AOTAutograd's run-time wrappers what is true of a forward graph that braze compiles."""
    context = TracingContext.try_get()
    if context is None or (facts := context.fw_metadata) is None:
        return
    # No saved tensor is overwritten, so any backward pass may retain the graph. A subclass's facts share this list.
    if facts.bw_donated_idxs:
        facts.bw_donated_idxs.clear()
    # These are handed out as no views already. The wrappers' `_unsafe_view` would part them from their versions.
    aliased = aliased_results(forward)
    described = zip(results_of(forward), forward.output_node().meta.get("desc", ()), strict=False)
    detached = {place.idx for node, place in described if node in aliased and isinstance(place, PlainAOTOutput)}
    facts.unsafe_view_out_indices = [index for index in facts.unsafe_view_out_indices if index not in detached]
    facts.num_unsafe_view_outputs = len(facts.unsafe_view_out_indices)


def is_gradient(placeholder: fx.Node) -> bool:
    """Whether it is a backward pass's incoming gradient, which no guard has looked at."""
    return placeholder.name.removeprefix("tangents_").isdigit()


def plain_gradient(gradient: torch.Tensor) -> torch.Tensor:
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(gradient).tangent is not None:
        raise RuntimeError(
            f"braze: a gradient of shape {list(gradient.shape)} has a forward-mode tangent; "
            "expected none, or a forward pass that ran in the same dual level"
        )
    return gradient.resolve_neg() if gradient.is_neg() else gradient
