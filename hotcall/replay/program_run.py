"""Runs a command once, and measures it."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from callfold.errors import CallfoldError
from callfold.hotcall.replay.measures import Run
from callfold.hotcall.replay.printed import Printed
from callfold.hotcall.run.run_session import RunSession
from callfold.hotcall.run.supervisor import shell_status


@dataclass(frozen=True)
class Invocation:
    command: Sequence[str]
    folder: Path | None = None  # where it runs; None for the current folder
    input_file: Path | None = None  # its standard input; None for an empty one


class ProgramRun(NamedTuple):
    status: int
    printed: Printed
    figures: Run


def run_once(invocation: Invocation, session: RunSession | None) -> ProgramRun:
    """Runs the command to its end. Its transitions are counted only under a session."""
    environment = session.environment if session else dict(os.environ)
    if invocation.folder:
        environment["PWD"] = str(invocation.folder.resolve())
    before = session.counts if session else None
    with (
        open(invocation.input_file or os.devnull, "rb") as given,
        tempfile.TemporaryFile() as output,
    ):
        began = time.perf_counter_ns()
        try:
            program = subprocess.Popen(
                invocation.command,
                cwd=invocation.folder,
                env=environment,
                close_fds=False,
                stdin=given,
                stdout=output,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            where = f" in {invocation.folder}" if invocation.folder else ""
            raise CallfoldError(
                f"cannot run {invocation.command[0]}{where}: {error.strerror}"
            ) from error
        _, wait_status, usage = os.wait4(program.pid, 0)
        elapsed = time.perf_counter_ns() - began
        status = program.returncode = shell_status(wait_status)
        printed = Printed.read(output)
    figures = Run(elapsed, round((usage.ru_utime + usage.ru_stime) * 1e9), 0, None)
    if session and before:
        after = session.counts
        entries = after.transitions - before.transitions
        figures = figures._replace(
            transitions=entries + after.ocalls - before.ocalls,
            folded=after.calls - before.calls - entries,
        )
    return ProgramRun(status, printed, figures)
