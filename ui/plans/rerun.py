"""Spells out the commands that run a traced program again, for the user to copy."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from callfold.store import Trace

_LONGEST = 200


def short_command(words: Sequence[str]) -> str:
    """Returns a command for a hint, or CMD if it holds a script or is too long to read."""
    command = shlex.join(words)
    has_script = "-c" in words and any(" " in word for word in words)
    return command if any(words) and not has_script and len(command) <= _LONGEST else "CMD"


def replay_with_command(
    trace: Trace, trace_file: Path, plan_file: Path, options: Sequence[str] = ()
) -> str:
    words = ["callfold", "replay", str(trace_file), str(plan_file), *options]
    return f"{shlex.join(words)} -- {shlex.join(trace.command) if any(trace.command) else 'CMD'}"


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
