"""How tensors reach each framework. It is imported on first use; none is linked."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from stoker.errors import ConfigError

NAMES = ("numpy", "torch", "jax")


@dataclass(frozen=True)
class Framework:
    from_dlpack: Callable[[Any], Any]
    has_64_bits: bool = True
    has_bfloat16: bool = True


def load(name: object) -> Framework:
    if not isinstance(name, str) or name not in NAMES:
        raise ConfigError(f"framework is {name!r}. Choose from {', '.join(map(repr, NAMES))}.")
    try:
        module = import_module(name)
    except ImportError as error:
        raise ConfigError(
            f"framework is {name!r}, which cannot be imported: {error}. Install it."
        ) from error
    if name == "jax":
        return Framework(import_module("jax.dlpack").from_dlpack, module.config.jax_enable_x64)
    return Framework(module.from_dlpack, has_bfloat16=name != "numpy")
