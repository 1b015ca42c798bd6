"""How each of PyTorch's ops is written in braze's. Importing a module registers its ops."""

from braze.backend.translations import (
    attention,
    composites,
    index_maps,
    matmuls,
    pointwise,
    reductions,
    sources,
    views,
)
from braze.backend.translations.registry import TRANSLATIONS, Site, UnsupportedError

__all__ = [
    "TRANSLATIONS",
    "Site",
    "UnsupportedError",
    "attention",
    "composites",
    "index_maps",
    "matmuls",
    "pointwise",
    "reductions",
    "sources",
    "views",
]
