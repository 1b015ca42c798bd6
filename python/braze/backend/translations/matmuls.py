"""Matrix products."""

import torch

from braze._core import TensorView
from braze.backend import whole_matmuls
from braze.backend.translations.pointwise import scaled
from braze.backend.translations.registry import Operand, Site, is_exactly, require, translates

aten = torch.ops.aten


@translates(whole_matmuls.MATMUL, aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default, sums=True)
def matmul(site: Site, a: TensorView, b: TensorView) -> TensorView:
    return site.ops.matmul(a, b)


@translates(whole_matmuls.LINEAR, sums=True)
def linear(site: Site, x: TensorView, weight: TensorView, bias: TensorView | None = None) -> TensorView:
    return site.ops.linear(x, weight, bias)


@translates(aten.addmm.default, aten.baddbmm.default, aten.addmv.default, sums=True)
def addmm(
    site: Site, bias: TensorView, a: TensorView, b: TensorView, *, beta: Operand = 1, alpha: Operand = 1
) -> Operand:
    ops = site.ops
    # PyTorch truncates the factors of an integer product.
    require(site.result.is_floating_point() or (isinstance(alpha, int) and isinstance(beta, int)))
    # A dynamic factor may be 0. With an alpha of 0, eager lets the product's NaNs in for some types and sizes only.
    require(not isinstance(alpha, TensorView) and not isinstance(beta, TensorView) and alpha != 0)
    if is_exactly(alpha, 1) and is_exactly(beta, 1) and b.ndim == 2:
        return ops.linear(a, ops.transpose(b), bias)
    product = scaled(site, ops.matmul(a, b), alpha)
    # With a factor of 0 the bias is not read, so its NaNs stay out.
    return product if is_exactly(beta, 0) else ops.add(product, scaled(site, bias, beta))
