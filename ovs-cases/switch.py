"""Runs a switch unprivileged, on the dummy datapath, in a private directory."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from types import TracebackType

from callfold.errors import CallfoldError
from callfold.ovs.builds import upstream
from callfold.ovs.builds.switch_build import SwitchBuild, build_switch
from callfold.ovs.control.rundir import Process, RunDirectory

BRIDGE = "br0"
PORTS = (1, 2, 3, 4)
"""OpenFlow numbers of the bridge's dummy ports, which are named p1, p2 and so on."""

_DAEMONS = ("ovs-vswitchd", "ovsdb-server")
_TIMEOUT_SECONDS = 120
_EXIT_TIMEOUT_SECONDS = 10


class Switch:
    """An ovs-vswitchd and its ovsdb-server. As a context manager, it starts and stops them.

    `build` defaults to the Slow variant. Without a `directory`, a temporary one is used. It is
    removed on leaving the context, except after an exception, when its logs may be needed.
    """

    def __init__(self, build: SwitchBuild | None = None, directory: Path | None = None) -> None:
        self._build = build
        self._temporary = directory is None
        self._rundir = RunDirectory(directory or Path(tempfile.mkdtemp(prefix="callfold-ovs-")))

    def __enter__(self) -> "Switch":
        self.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.stop()
        if self._temporary and kind is None:
            shutil.rmtree(self.directory)

    @property
    def directory(self) -> Path:
        return self._rundir.path

    @property
    def log(self) -> Path:
        return self.directory / "ovs-vswitchd.log"

    @property
    def pid(self) -> int | None:
        """The process id of ovs-vswitchd, if it is running."""
        return self._rundir.pid("ovs-vswitchd")

    def prepare(self) -> None:
        """Makes the run directory ready, or raises if a switch cannot start there."""
        self._rundir.prepare()
        if self.pid is not None:
            raise CallfoldError(
                f"a switch is already running in {self.directory}: "
                f"end it with `callfold ovs stop --dir {self.directory}`"
            )

    def start(self) -> None:
        """Starts both daemons, detached, with an empty bridge. They inherit the environment."""
        self.prepare()
        build = self._build or build_switch()
        with self._rundir.locked():
            self.prepare()  # Another start may have got here first.
            self._start(build)

    def _start(self, build: SwitchBuild) -> None:
        self.stop()  # A switch that crashed has left its database server behind.
        self._rundir.claim(build.upstream, build.tool("ovs-ofctl").parent)
        database = self.directory / "conf.db"
        database.unlink(missing_ok=True)
        socket = self.directory / "db.sock"
        try:
            self._run([build.tool("ovsdb-tool"), "create", database, build.schema])
            self._detach(build.tool("ovsdb-server"), f"--remote=punix:{socket}", str(database))
            # drain() waits for the revalidators' next round, so their interval is set to its
            # minimum.
            self.vsctl(
                *("--no-wait", "init", "--", "set", "Open_vSwitch", "."),
                "other_config:max-revalidator=100",
            )
            self._detach(
                build.vswitchd,
                *("--enable-dummy=override", "--disable-system", "--disable-system-route"),
                f"unix:{socket}",
            )
            self.vsctl(*_bridge_commands())
        except BaseException:
            self.stop()
            raise

    def stop(self) -> bool:
        """Ends this directory's daemons and waits for them. Returns whether any was running."""
        stopped = False
        for daemon in _DAEMONS:
            pid = self._rundir.pid(daemon)
            if pid is None:
                continue
            try:
                process = Process(pid)
            except ProcessLookupError:
                continue
            process.end(asked=self._ask_to_exit(daemon))
            stopped = True
        return stopped

    def ofctl(self, *arguments: str, stdin: str = "") -> str:
        """Runs ovs-ofctl and returns its output, or raises CallfoldError with its message."""
        return self._run([self.tool("ovs-ofctl"), *arguments], stdin)

    def vsctl(self, *arguments: str) -> str:
        """Runs ovs-vsctl and returns its output, once the switch has applied the change."""
        return self._run([self.tool("ovs-vsctl"), *arguments])

    def appctl(self, *arguments: str) -> str:
        """Runs ovs-appctl and returns its output."""
        return self._run([self.tool("ovs-appctl"), *arguments])

    def drain(self) -> None:
        """Waits until the revalidators and all RCU-postponed work have caught up."""
        # Wait twice, because the first round to end may have begun before the last change.
        self.appctl("revalidator/wait")
        self.appctl("revalidator/wait")
        self.appctl("rcu/drain")

    def tool(self, name: str) -> Path:
        """Returns the path of a tool that was built with the running switch."""
        return upstream.tool(self._rundir.upstream, name)

    def environment(self) -> dict[str, str]:
        """Returns the environment in which Open vSwitch's tools find this switch and no other."""
        return self._rundir.environment()

    def script_variables(self) -> dict[str, str]:
        """Returns what a script needs in its environment to run those tools by their names."""
        return self._rundir.script_variables()

    def _ask_to_exit(self, daemon: str) -> bool:
        try:
            self.appctl(f"--timeout={_EXIT_TIMEOUT_SECONDS}", f"--target={daemon}", "exit")
        except CallfoldError:
            return False
        return True

    def _detach(self, program: Path, *arguments: str) -> None:
        log = self.directory / f"{program.name}.log"
        log.unlink(missing_ok=True)
        options = [
            *("--detach", "--no-chdir", "-vconsole:err", "-vsyslog:off", "--syslog-method=null"),
            f"--pidfile={self._rundir.pidfile(program.name)}",
            f"--log-file={log}",
        ]
        self._run([program, *options, *arguments])

    def _run(self, command: list[Path | str], stdin: str = "") -> str:
        name = Path(command[0]).name
        try:
            result = subprocess.run(
                command,
                input=stdin,
                env=self.environment(),
                capture_output=True,
                text=True,
                timeout=_TIMEOUT_SECONDS,
                close_fds=False,  # A tracer may have passed down a descriptor.
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise CallfoldError(f"{name} did not finish: see {self.log}") from error
        except OSError as error:
            raise CallfoldError(f"cannot run {command[0]}: {error.strerror}") from error
        if result.returncode:
            detail = result.stderr.strip() or f"exit status {result.returncode}"
            raise CallfoldError(f"{name} failed: {detail}")
        return result.stdout


def _bridge_commands() -> list[str]:
    """Returns the ovs-vsctl arguments for a bridge that forwards nothing until it has flows."""
    commands = f"add-br {BRIDGE} -- set Bridge {BRIDGE} datapath_type=dummy fail_mode=secure"
    for port in PORTS:
        commands += f" -- add-port {BRIDGE} p{port}"
        commands += f" -- set Interface p{port} type=dummy ofport_request={port}"
    return commands.split()
