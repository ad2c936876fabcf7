"""Builds the hosts of tests/programs/hosts, and checks that callfold follows one."""

import os
import re
import subprocess
from contextlib import contextmanager

from callfold.store import read_trace
from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from callfold.toolchain.tools import compiler
from helpers.support import PROGRAMS, STRICT, callfold

SOURCE = PROGRAMS / "hosts"
EDL = SOURCE / "hosts.edl"
SUM, ECALLS, CALLS = "sum 14850\n", 401, 402  # what one run of work() prints and calls


class Hosts:
    def __init__(self, folder):
        self.folder, self.plan = folder, folder / "plan.toml"
        self._built = build_enclave(EnclaveSpec(EDL, [SOURCE / "enclave.c"]), folder)
        # A lazy binding alone takes a third of a coroutine's stack.
        flags = ["-D_GNU_SOURCE", *STRICT]
        self.app = build_app([SOURCE / "app.c"], self._built, flags, ["-pthread", "-Wl,-z,now"])
        linked = subprocess.run(["ldd", self.app], capture_output=True, text=True, check=True)
        self.urts = re.search(r"=> (.*_urts.*) \(", linked.stdout)[1]
        # This is the environment for stub.c. Intel's uRTS needs the libraries that lie beside it.
        self.for_stub = {"URTS": self.urts, "LD_LIBRARY_PATH": os.path.dirname(self.urts)}
        self.proxies = folder / "generated/hosts_u.c"
        trace = folder / "plain.db"
        callfold("record", "--edl", EDL, "-o", trace, "--", self.app, "plain")
        callfold("suggest", trace, "--source", SOURCE, "-o", self.plan)

    def compile(self, name, *words, with_urts=True):
        """Runs the compiler. A word that ends in .c names a file in tests/programs/hosts."""
        words = [SOURCE / w if isinstance(w, str) and w.endswith(".c") else w for w in words]
        if with_urts:
            words += [self.urts, f"-Wl,--disable-new-dtags,-rpath,{os.path.dirname(self.urts)}"]
        flags = ["-O2", "-g", "-D_GNU_SOURCE", *self._built.app_cflags]
        subprocess.run([*compiler([]), *flags, *words, "-o", self.folder / name], check=True)
        return self.folder / name

    def record(self, trace, *command, options=(), **more):
        """Records a command. Returns the trace, and what the command printed."""
        done = callfold("record", "-f", "--edl", EDL, *options, "-o", trace, "--", *command, **more)
        return read_trace(trace), done.stdout

    def check_recorded_and_folded(self, trace_path, *command, times=1, **more):
        """Checks that `record` sees, and `run` folds, the calls of `times` runs of work()."""
        trace, printed = self.record(trace_path, *command, **more)
        assert printed.endswith(SUM)
        assert (len(trace.calls), trace.lost) == (times * CALLS, 0)
        assert all(call.arguments for call in trace.calls if call.name == "get")
        folded = callfold("run", self.plan, "--", *command, **more)
        counts = re.search(r"([\d,]+) ECalls took ([\d,]+)", folded.stderr)
        assert counts, folded.stderr
        made, taken = (int(count.replace(",", "")) for count in counts.groups())
        assert (folded.stdout, made) == (printed, times * ECALLS)
        assert taken < 0.6 * made
        return trace, printed


@contextmanager
def serving(*command, environment=(), prints=SUM):
    """Starts a service and waits until it is ready. Once its input closes, the service must exit
    with status 0, and its remaining output must be `prints` unless that is None."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 0}
    words, variables = list(map(str, command)), os.environ | dict(environment)
    with subprocess.Popen(words, env=variables, **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
            printed, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0
    assert prints is None or printed == prints
