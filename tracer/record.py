"""One recording, from an empty file to a complete trace."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.paths import native_file
from callfold.store.trace_writer import Description, completing, create_trace, remove_trace
from callfold.tracer.binary import Binary
from callfold.tracer.collector import Collector
from callfold.tracer.names import add_names
from callfold.tracer.program import run_program
from callfold.tracer.symbols import add_symbols


@dataclass(frozen=True)
class Recording:
    status: int | None  # the program's; None if it was left running
    calls: int  # if 0, no trace was kept
    lost: int
    processes: int  # that loaded the tracer


def record(
    command: Sequence[str],
    output: Path,
    description: Description | None = None,
    *,
    payloads: bool = False,
    lossless: bool = False,
    duration: float | None = None,
    overwrite: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> Recording:
    """Run `command` and write its trace to `output`. Warnings and progress go to `note`."""
    if output.exists() and not output.is_file():
        raise CallfoldError(f"cannot write {output}: it is not a regular file")
    if output.exists() and not overwrite:
        raise CallfoldError(f"{output} exists: choose another name with -o, or pass --force")
    # The old trace stays until there is a new one.
    path = output.with_name(f"{output.name}.{os.getpid()}.new") if output.exists() else output
    origin = time.monotonic_ns()
    create_trace(path, command, origin, description)
    collector = None
    try:
        layout = description.layout if description else None
        collector = Collector(path, origin, layout, payloads=payloads, lossless=lossless)
        status = run_program(command, _environment(collector), duration, note)
    except BaseException:
        if collector:
            collector.stop()
        remove_trace(path)
        raise

    try:
        processes, warnings = collector.stop()
    except CallfoldError as error:
        raise CallfoldError(f"{error}; {path} holds what was written before that") from error
    for warning in warnings:
        note(warning)
    calls, lost = _complete(path, description, note)
    if calls:
        path.replace(output)
    else:
        remove_trace(path)
    return Recording(status, calls, lost, processes)


def _environment(collector: Collector) -> dict[str, str]:
    library = str(native_file(__file__, "libcallfold_trace.so"))
    environment = {**os.environ, "CALLFOLD_SESSION": collector.session}
    if " " in library:  # LD_PRELOAD has no way to quote one
        folder, library = os.path.split(library)
        folders = [os.environ.get("LD_LIBRARY_PATH"), folder]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    environment["LD_PRELOAD"] = ":".join(filter(None, [os.environ.get("LD_PRELOAD"), library]))
    return environment


def _complete(
    path: Path, description: Description | None, note: Callable[[str], None]
) -> tuple[int, int]:
    with completing(path) as trace:
        opened = {number: Binary.open(file) for number, file in trace.modules().items()}
        binaries = {number: binary for number, binary in opened.items() if binary}
        for warning in dict.fromkeys(add_names(trace, description, binaries)):
            note(warning)
        if shutil.which("addr2line"):
            add_symbols(trace, binaries)
        else:
            note("the stacks have no source lines: install binutils, for addr2line")
        return trace.counts()
