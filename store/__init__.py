"""The two files that pass between the stages: the trace and the plan."""

from callfold.store.calls import Call, Contents, Enclave, Function, Thread
from callfold.store.plan import Bundle, Defer, Memo, Plan, Prefetch, Rewrite, Switchless
from callfold.store.plan_reader import read_plan
from callfold.store.plan_writer import write_plan
from callfold.store.selection import Selection
from callfold.store.stacks import Frame, Site, Stack
from callfold.store.trace import Trace
from callfold.store.trace_reader import open_trace, read_trace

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
    "write_plan",
]
