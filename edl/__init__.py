"""EDL and hints, read into a typed interface: ids, parameters and marshalling layout."""

from callfold.edl.hints import Hints, apply_hints, read_hints
from callfold.edl.imports import read_edl
from callfold.edl.layout import Buffer, Field, Layout, Signature
from callfold.edl.measure import lay_out
from callfold.edl.model import Function, Interface, Parameter

__all__ = [
    "Buffer",
    "Field",
    "Function",
    "Hints",
    "Interface",
    "Layout",
    "Parameter",
    "Signature",
    "apply_hints",
    "lay_out",
    "read_edl",
    "read_hints",
]
