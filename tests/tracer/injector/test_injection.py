"""Loading a library into a running process: safe points, what is preserved, and the refusals."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from callfold.errors import CallfoldError
from callfold.tracer.elf.binary import Binary
from callfold.tracer.injector.injection import call_in_process
from callfold.tracer.process import access
from callfold.tracer.process.maps import loaded_modules
from helpers.support import PROGRAMS, facts

PATIENCE = 30
NOBODY = 65534
WORKING = ["busy", "malloc", "inside", "churn"]
WAITING = ["idle", "in_epoll", "in_read", "in_sleep", "in_futex", "in_sigsuspend", "registers"]
CALLER = """
import pathlib, sys
from callfold.tracer.injector.injection import call_in_process
call_in_process(int(sys.argv[1]), pathlib.Path(sys.argv[2]), *sys.argv[3:], timeout=600)
"""

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    library = tmp_path_factory.mktemp("guest") / "guest.so"
    source = PROGRAMS / "target/guest.c"
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.fixture
def app(programs):
    return programs("target").app


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return tmp_path / "fifo"


@contextmanager
def running(*command, status=0):
    """A target, which must end with `status` when its input closes."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as app:
        try:
            assert app.stdout.readline() == "ready\n"
            yield app
            app.stdin.close()
            assert app.wait(PATIENCE) == status
            app.output = app.stdout.read()
        finally:
            app.kill()


@contextmanager
def calling(target, *arguments):
    """A recorder in a process of its own, with its injector's id once that has a thread."""
    command = [sys.executable, "-c", CALLER, *map(str, [target.pid, *arguments])]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as caller:
        try:
            yield caller, until(lambda: tracer_of(target))
        finally:
            caller.kill()


def call(target, library, function="count", argument="", timeout=PATIENCE, **options):
    return call_in_process(target.pid, library, function, str(argument), timeout=timeout, **options)


def status_of(target):
    return access.read_status(Path(f"/proc/{target.pid}"))


def tracer_of(target):
    return int(status_of(target)["TracerPid"])


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def wait_until_inside(target):
    """`ready` comes just before the ECall, so wait until the program has used more time."""

    def ticks():
        return int(Path(f"/proc/{target.pid}/stat").read_text().split()[13])

    start = ticks()
    until(lambda: ticks() > start + 1)


@pytest.mark.parametrize("mode", [*WORKING, *WAITING, "first_thread_exits"])
def test_calls_again_and_again_unnoticed(app, guest, mode):
    with running(app, mode) as target:
        assert [call(target, guest) for _ in range(20)] == list(range(1, 21))


def test_passes_the_argument_and_the_result(app, guest):
    with running(app, "idle") as target:
        assert call(target, guest, "number", -7) == -7


@pytest.mark.parametrize("mode", ["idle", "in_sleep"])
def test_a_timed_wait_survives_a_function_that_sleeps(app, guest, mode):
    with running(app, mode) as target:
        assert [call(target, guest, name) for name in ("nap", "count", "nap")] == [1, 2, 3]


@pytest.mark.parametrize("mode", ["never_leaves", "on_lock", "in_handler"])
@pytest.mark.prompt_signals
def test_times_out_where_no_thread_is_safe(app, guest, mode):
    with running(app, mode) as target:
        if mode != "in_handler":
            wait_until_inside(target)
        with pytest.raises(CallfoldError, match="no safe point came"):
            call(target, guest, timeout=0.2)
        assert str(guest) not in [module.path for module in loaded_modules(target.pid)]


def test_extra_safe_points_may_outnumber_the_debug_registers(app, guest):
    with running(app, "only_ocalls") as target:
        wait_until_inside(target)
        bias, symbols = loaded_modules(target.pid)[0].bias, Binary(app).addresses
        points = [bias + symbols["main"] + offset for offset in range(8)]
        points.append(bias + symbols["target_ocall_echo"])
        assert call(target, guest, extra_safe_points=points) == 1


@pytest.mark.parametrize("mode", ["busy", "in_read"])
@pytest.mark.prompt_signals
def test_no_signal_is_lost(app, guest, mode):
    with running(app, mode) as target, ThreadPoolExecutor() as pool:
        calls, sent = pool.submit(lambda: [call(target, guest) for _ in range(20)]), 0
        while not calls.done():
            target.send_signal(signal.SIGRTMIN)
            sent += 1
            time.sleep(0.001)
        assert calls.result()[-1] == 20
        until(lambda: not int(status_of(target)["ShdPnd"], 16))
    assert facts(target.output) == {"signals": sent}


def test_the_other_threads_run_during_the_call(app, guest, fifo):
    with running(app, "busy") as target, ThreadPoolExecutor() as pool:
        result = pool.submit(call, target, guest, "hold", fifo)
        with fifo.open("w"):
            tasks = list(Path(f"/proc/{target.pid}/task").iterdir())

            def untraced():
                return [access.read_status(task)["TracerPid"] for task in tasks].count("0")

            until(lambda: untraced() == len(tasks) - 1)
        assert result.result() == 1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.prompt_signals
def test_ending_the_recorder_leaves_no_breakpoint(app, guest, ending):
    with running(app, "never_leaves") as target:  # its last ECall would meet one
        wait_until_inside(target)
        with calling(target, guest, "count", "") as (caller, injector):
            os.kill(injector, signal.SIGTERM)
            caller.send_signal(ending)
            assert caller.wait(PATIENCE) == -ending
            until(lambda: not tracer_of(target))


@pytest.mark.parametrize("mode", ["registers", "in_epoll", "in_sigsuspend", "inside"])
def test_the_thread_returns_by_itself_if_the_injector_is_killed(app, guest, fifo, mode):
    with running(app, mode) as target, calling(target, guest, "hold", fifo) as (caller, injector):
        with fifo.open("w"):
            os.kill(injector, signal.SIGKILL)
            assert caller.wait(PATIENCE) == 1
        until(lambda: not int(status_of(target)["SigBlk"], 16))
        assert call(target, guest) == 2


def test_a_stop_during_the_call_only_delays_it(app, guest, fifo):
    with running(app, "in_read") as target, ThreadPoolExecutor() as pool:
        result = pool.submit(call, target, guest, "hold", fifo)
        with fifo.open("w"):
            target.send_signal(signal.SIGSTOP)
            os.waitpid(target.pid, os.WUNTRACED)
        target.send_signal(signal.SIGCONT)
        assert result.result() == 1


def test_death_during_the_call(app, guest, fifo):
    with running(app, "busy", status=-signal.SIGKILL) as target, ThreadPoolExecutor() as pool:
        result = pool.submit(call, target, guest, "hold", fifo)
        with fifo.open("w"):
            target.kill()
            with pytest.raises(CallfoldError, match="exited"):
                result.result()


def test_exec_during_the_call(app, guest):
    with running(app, "busy") as target, pytest.raises(CallfoldError, match="another program"):
        call(target, guest, "replace", shutil.which("true"))


def test_a_stopped_process(app, guest):
    with running(app, "in_read") as target:
        target.send_signal(signal.SIGSTOP)
        os.waitpid(target.pid, os.WUNTRACED)
        with pytest.raises(CallfoldError, match=f"kill -CONT {target.pid}"):
            call(target, guest)
        target.send_signal(signal.SIGCONT)


def test_a_traced_process(app, guest):
    with running(app, "in_handler") as target:
        with (
            calling(target, guest, "count", "") as (_, injector),
            pytest.raises(CallfoldError, match=f"already traced by process {injector}"),
        ):
            call(target, guest)
        until(lambda: not tracer_of(target))


def test_no_such_process(guest):
    beyond = int(Path("/proc/sys/kernel/pid_max").read_text())
    with pytest.raises(CallfoldError, match=f"there is no process {beyond}"):
        call_in_process(beyond, guest, "count", "", timeout=1)
    with pytest.raises(CallfoldError, match=f"there is no process {beyond}"):
        loaded_modules(beyond)


@pytest.mark.parametrize(
    ("function", "message"), [("other", "not an SGX program"), ("sgx_ecall", "linked statically")]
)
def test_a_program_without_the_shared_urts(guest, tmp_path, function, message):
    source = f"""#include <stdio.h>
        #include <sys/prctl.h>
        void {function}(void) {{}}
        int main(void) {{
            prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
            puts("ready"); fflush(stdout); getchar();
        }}"""
    subprocess.run(["gcc", "-xc", "-", "-o", tmp_path / "app"], input=source, text=True, check=True)
    with running(tmp_path / "app") as target, pytest.raises(CallfoldError, match=message):
        call(target, guest)


def test_the_loaders_error_is_passed_on(app, guest, tmp_path):
    with running(app, "idle") as target:
        with pytest.raises(CallfoldError, match=r"missing\.so: cannot open shared object file"):
            call(target, tmp_path / "missing.so")
        with pytest.raises(CallfoldError, match="undefined symbol: missing"):
            call(target, guest, "missing")
        assert call(target, guest) == 1


def refusal_as_nobody(pid, library):
    """With no `pid`, the child tries itself: a change of user has made it undumpable."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            # That user may be unable to see into this checkout, and is refused before the injector.
            mock.patch("callfold.tracer.injector.injection.native_file").start()
            os.setgid(NOBODY)
            os.setuid(NOBODY)
            call_in_process(pid or os.getpid(), library, "count", "", timeout=1)
        except CallfoldError as error:
            os.write(writer, str(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        message = pipe.read()
    os.waitpid(child, 0)
    return message


@needs_root
def test_another_users_process(app, guest):
    with running(app, "idle") as target:
        message = refusal_as_nobody(target.pid, guest)
    assert "another user (uid 0)" in message
    assert "dormant" in message


@needs_root
def test_an_undumpable_process(guest):
    assert "not dumpable" in refusal_as_nobody(None, guest)


@pytest.mark.parametrize(("scope", "advice"), [(1, "ptrace_scope=0"), (3, "until a reboot")])
def test_yama_is_named(app, tmp_path, monkeypatch, scope, advice):
    (tmp_path / "scope").write_text(f"{scope}\n")
    monkeypatch.setattr(access, "_YAMA", tmp_path / "scope")
    monkeypatch.setattr(access, "_CAP_SYS_PTRACE", 0)
    with running(app, "idle") as target:
        assert advice in str(access.forbidden(target.pid, "Operation not permitted"))


@pytest.mark.parametrize("ldflags", [(), ("-no-pie",)])
def test_modules_of_a_deleted_program(programs, guest, tmp_path, ldflags):
    built = programs("target", ldflags=ldflags) if ldflags else programs("target")
    app = Path(shutil.copy(built.app, tmp_path / "my app"))
    shutil.copy(built.enclave, tmp_path)
    with running(app, "idle") as target:
        app.unlink()
        program, *libraries = loaded_modules(target.pid)
        assert (program.path, program.deleted) == (str(app), True)
        binary = Binary(Path(program.readable_path))
        main = binary.addresses["main"]
        with open(f"/proc/{target.pid}/mem", "rb") as memory:
            assert os.pread(memory.fileno(), 32, program.bias + main) == binary.read(main, 32)
        assert all(library.readable_path == library.path for library in libraries)
        assert call(target, guest) == 1
