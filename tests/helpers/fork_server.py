"""Starts callfold commands as forks of one Python that has done their imports.

Each is still a process of its own, with its own files, folder, environment and exit. That saves a
third of a second for each command, which is more than most take. CALLFOLD_TEST_EXEC=1 turns it off.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

_IMPORTED = ("record", "report", "suggest", "replay", "run", "patch", "build", "edl")
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "CALLFOLD_TEST_EXEC")
_MESSAGE_BYTES = 1 << 20

# Or else each Python that a test starts compiles callfold anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
_ENVIRONMENT = dict(os.environ)


def _start_up(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


def can_run(options):
    """Whether a fork would behave as `subprocess.run` does with these options."""
    return (
        set(options) <= {"cwd", "env"}
        and not os.environ.get("CALLFOLD_TEST_EXEC")
        and threading.current_thread() is threading.main_thread()
        and _start_up(options.get("env") or os.environ) == _start_up(_ENVIRONMENT)
    )


def run(arguments, cwd=".", env=None):
    server = _server()
    environment = {name: os.fspath(value) for name, value in (env or os.environ).items()}
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(2))
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        outputs = pool.map(_read_all, readers)
        request = json.dumps([arguments, os.path.abspath(cwd), environment, _umask()])
        try:
            socket.send_fds(server, [request.encode()], writers)
        finally:
            for writer in writers:
                os.close(writer)
        pid = int(server.recv(32))
        try:
            status = int(server.recv(32))
        except BaseException:  # Ctrl-C, or a time limit
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            server.recv(32)
            raise
        return subprocess.CompletedProcess(["callfold", *arguments], status, *outputs)


def _read_all(descriptor):
    with open(descriptor) as pipe:
        return pipe.read()


def _umask():
    mask = os.umask(0o022)
    os.umask(mask)
    return mask


@functools.cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, __file__, str(theirs.fileno())]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], env=_ENVIRONMENT, cwd="/"
        )
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _serve(client):
    """Returns only in a fork, which is then set up as its command."""
    while True:
        request, outputs, _, _ = socket.recv_fds(client, _MESSAGE_BYTES, 2)
        if not request:
            sys.exit()
        pid = os.fork()
        for number, output in enumerate(outputs, 1):
            if not pid:
                os.dup2(output, number)
            os.close(output)
        if not pid:
            break
        client.send(b"%d" % pid)
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    client.close()
    sys.argv[1:], folder, environment, umask = json.loads(request)
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    # The old streams remember what kind of file they were opened on.
    sys.stdout = sys.__stdout__ = _reopened(sys.stdout, -1)
    sys.stderr = sys.__stderr__ = _reopened(sys.stderr, 1)


def _reopened(stream, buffering):
    return open(stream.fileno(), "w", buffering, stream.encoding, stream.errors, closefd=False)


if __name__ == "__main__":
    del sys.path[0]  # the tests' helpers are no modules of callfold's
    for module in _IMPORTED:
        importlib.import_module(f"callfold.ui.commands.{module}")
    main = importlib.import_module("callfold.ui.main").main
    gc.freeze()  # a collection would copy every page
    _serve(socket.socket(fileno=int(sys.argv[1])))
    main()
