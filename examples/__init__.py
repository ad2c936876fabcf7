"""Small programs with enclaves of their own, which `callfold demo` runs."""

from callfold.examples.catalog import EXAMPLES, ROOT, Example

__all__ = ["EXAMPLES", "ROOT", "Example"]
