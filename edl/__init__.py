"""Reads EDL and hints files into each call's id, parameters and marshalling layout."""

from callfold.edl.hints.hints import Hints, apply_hints, read_hints
from callfold.edl.marshalling.layout import Buffer, Field, Layout, Signature
from callfold.edl.marshalling.measure import lay_out
from callfold.edl.model import EdlFunction, Interface, Parameter
from callfold.edl.reading.imports import read_edl

__all__ = [
    "Buffer",
    "EdlFunction",
    "Field",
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
