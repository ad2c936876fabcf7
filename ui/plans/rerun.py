"""Spells out the commands that run a traced program again, for the user to copy."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from callfold.store import Trace


def traced_command(trace: Trace) -> str:
    """Returns the recorded command as a shell takes it, or CMD if the trace has none."""
    return shlex.join(trace.command) if any(trace.command) else "CMD"


def replay_with_command(
    trace: Trace, trace_file: Path, plan_file: Path, options: Sequence[str] = ()
) -> str:
    words = ["callfold", "replay", str(trace_file), str(plan_file), *options]
    return f"{shlex.join(words)} -- {traced_command(trace)}"


def advice_to_rerun(
    trace: Trace, trace_file: Path, plan_file: Path, options: Sequence[str] = ()
) -> str:
    """Returns a sentence that ends in the command which measures the traced program itself."""
    remark = ""
    if any("attached" in reason for reason in trace.partial):
        remark = " (if it is a server, by a script that starts it, gives it work and stops it)"
    elif any(trace.command) and not shutil.which(trace.command[0]):
        remark = " (from the folder in which it was recorded)"
    command = replay_with_command(trace, trace_file, plan_file, options)
    return f"To measure the program itself{remark}, run: {command}"
