"""Reads and writes the two files that callfold's commands exchange: the trace and the plan."""

from callfold.store.plan.file.plan_reader import read_plan
from callfold.store.plan.file.plan_writer import write_plan
from callfold.store.plan.plan import Bundle, Defer, Memo, Plan, Prefetch, Rewrite, Switchless
from callfold.store.plan.vouching import vouch
from callfold.store.trace.calls import Call, Contents, Enclave, Function, Thread
from callfold.store.trace.reading.trace_reader import open_trace, read_trace
from callfold.store.trace.selection import Selection
from callfold.store.trace.stacks import Frame, Site, Stack
from callfold.store.trace.trace import Trace

__all__ = [
    "Bundle",
    "Call",
    "Contents",
    "Defer",
    "Enclave",
    "Frame",
    "Function",
    "Memo",
    "Plan",
    "Prefetch",
    "Rewrite",
    "Selection",
    "Site",
    "Stack",
    "Switchless",
    "Thread",
    "Trace",
    "open_trace",
    "read_plan",
    "read_trace",
    "vouch",
    "write_plan",
]
