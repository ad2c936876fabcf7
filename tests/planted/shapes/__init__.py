"""Importing this fills the registry from every module in the folder.

To add a shape, write a function like the others, under `@shape` or `@held_out`; plant.py explains
its notation. Take its truth from its source, never from what the analyzer says of it.
"""

from importlib import import_module
from pkgutil import iter_modules

from planted.registry import HELD_OUT, KNOWN

__all__ = ["HELD_OUT", "KNOWN"]

for module in iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
