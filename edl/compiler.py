"""Runs the C compiler on text from an EDL file, with limits on time, memory and output.

The limits are needed because an EDL may include a device such as /dev/zero, or define a macro whose
expansion is enormous.
"""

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
# A shell sets the limits and then runs the compiler, because subprocess's preexec_fn is unsafe in a
# program with threads. If a hard limit is already lower, its ulimit fails and the limit stays.
_LIMITING_SCRIPT = (
    f"{{ ulimit -c 0; ulimit -d {_MEMORY_MIB << 10}; ulimit -f {_OUTPUT_MIB << 11}; }} 2>&-;"
    'exec "$@"'
)


def command_in(variable: str, default: str) -> list[str]:
    """Returns the words of the command in an environment variable such as CC, or `default`."""
    try:
        return shlex.split(os.environ.get(variable, "")) or [default]
    except ValueError as error:
        raise CallfoldError(f"{variable} is not a command: {error}") from error


def run_compiler(
    arguments: list[str], text: str, folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Feeds C text to `$CC`, within LIMITS. Raises OSError if there is no compiler."""
    name, *options = command_in("CC", "cc")
    if not (program := shutil.which(name)):
        raise FileNotFoundError(ENOENT, os.strerror(ENOENT), name)
    command = [os.path.abspath(program), *options, "-x", "c", *arguments, "-"]
    with TemporaryFile() as output, TemporaryFile() as errors:
        with subprocess.Popen(
            ["/bin/sh", "-c", _LIMITING_SCRIPT, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            cwd=folder,
            env={**os.environ, "LC_ALL": "C"},
            start_new_session=True,  # so that killpg() also ends the compiler's children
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
