"""The `mode` and `options` of torch.compile."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from braze import _core

_ON_BY_DEFAULT = ("fuse_matmul", "fuse_multiple_matmuls")
_KEYS = ("enable", "disable", "fallback_random")
#: What each mode enables, as it does in Inductor.
_MODES = {
    "default": (),
    "reduce-overhead": ("cuda_graphs",),
    "max-autotune": ("autotune", "cuda_graphs"),
    "max-autotune-no-cudagraphs": ("autotune",),
}


@dataclass(frozen=True)
class Options:
    enable: tuple[str, ...]
    disable: tuple[str, ...]
    fallback_random: bool
    #: Whether PyTorch's own float32 matmuls on a GPU would use TF32. Dynamo compiles anew when that changes.
    tf32: bool
    #: Whether two matmuls may share a kernel, by these options and the environment's.
    streams_chains: bool

    @staticmethod
    def parse(options: Mapping[str, Any], mode: str | None) -> "Options":
        if (by_mode := _MODES.get("default" if mode is None else str(mode).strip().lower())) is None:
            raise ValueError(f"braze: the mode is {mode!r}; expected one of {', '.join(_MODES)}")
        if unknown := [key for key in options if key not in _KEYS]:
            raise ValueError(f"braze: {unknown[0]!r} is no key of options; expected one of {', '.join(_KEYS)}")
        if not isinstance(fallback_random := options.get("fallback_random", False), bool):
            raise TypeError(f"braze: fallback_random is {fallback_random!r}; expected True or False")
        enable, disable = _names(options, "enable"), _names(options, "disable")
        # What `disable` names is off, whether a default, the mode or the environment enables it.
        enable += by_mode + _ON_BY_DEFAULT
        enabled, disabled = _core.options_in_force(enable, disable)
        tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32"
        return Options(enable, disable, fallback_random, tf32, "fuse_matmul" in enabled and "b2b_gemm" not in disabled)


def _names(options: Mapping[str, Any], key: str) -> tuple[str, ...]:
    names = options.get(key, ())
    if not isinstance(names, (list, tuple)) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"braze: {key} is {names!r}; expected a list of names")
    return tuple(name.strip().lower() for name in names)
