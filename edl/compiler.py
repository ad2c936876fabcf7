"""Runs the C compiler on what an EDL names, which may be a device or a macro without end."""

import os
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from errno import ENOENT
from pathlib import Path
from tempfile import TemporaryFile

from callfold.errors import CallfoldError

_SECONDS, _MEMORY_MIB, _OUTPUT_MIB = 20, 512, 16
LIMITS = f"{_SECONDS} s, {_MEMORY_MIB} MiB of memory and {_OUTPUT_MIB} MiB of output"
# Not preexec_fn, which is unsafe beside threads. A limit that is already lower stays.
_LIMITED = (
    f"{{ ulimit -c 0; ulimit -d {_MEMORY_MIB << 10}; ulimit -f {_OUTPUT_MIB << 11}; }} 2>&-;"
    'exec "$@"'
)


def command_in(variable: str, default: str) -> list[str]:
    """The command that an environment variable such as CC holds."""
    try:
        return shlex.split(os.environ.get(variable, "")) or [default]
    except ValueError as error:
        raise CallfoldError(f"{variable} is not a command: {error}") from error


def run_compiler(
    arguments: list[str], text: str, folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Feed C text to `$CC`, within LIMITS. Raises OSError if there is no compiler."""
    name, *options = command_in("CC", "cc")
    if not (program := shutil.which(name)):
        raise FileNotFoundError(ENOENT, os.strerror(ENOENT), name)
    command = [os.path.abspath(program), *options, "-x", "c", *arguments, "-"]
    with TemporaryFile() as output, TemporaryFile() as errors:
        with subprocess.Popen(
            ["/bin/sh", "-c", _LIMITED, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            cwd=folder,
            env={**os.environ, "LC_ALL": "C"},
            start_new_session=True,  # so that its own children can be ended with it
        ) as compiler:
            try:
                compiler.communicate(text.encode(errors="replace"), _SECONDS)
            except subprocess.TimeoutExpired as error:
                raise CallfoldError(
                    f"the C compiler had not finished after {_SECONDS} s: "
                    "is a pipe or a device included?"
                ) from error
            finally:
                if compiler.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(compiler.pid, signal.SIGKILL)
        output.seek(0)
        errors.seek(0)
        texts = (file.read().decode(errors="replace") for file in (output, errors))
        return subprocess.CompletedProcess(command, compiler.returncode, *texts)
