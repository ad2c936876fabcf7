"""However a host reaches its uRTS, and whoever it runs as, it is recorded and folded."""

import os
import shutil
import subprocess
from collections import Counter

import pytest

from callfold.store import read_trace
from callfold.tracer.targets.target import tracer_library
from helpers.hosts import CALLS, SUM, serving
from helpers.support import CALLFOLD, callfold, not_sanitized

pytestmark = pytest.mark.slow

NOBODY = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]


def succeeds(*command):
    found = shutil.which(str(command[0]))
    return bool(found) and not subprocess.run(command, capture_output=True, check=False).returncode


def with_stub(hosts, way, *flags):
    if way == "in the program":
        return hosts.compile("stubbed", "app.c", "stub.c", hosts.proxies, *flags, with_urts=False)
    stub = hosts.compile("libstub.so", "-shared", "-fPIC", "stub.c", *flags, with_urts=False)
    return hosts.compile("stubbed", "app.c", hosts.proxies, stub, with_urts=False)


@pytest.mark.parametrize("flags", [[], ["-DKEEPS"], ["-rdynamic"]])
@pytest.mark.parametrize("way", ["in the program", "in a library"])
def test_a_stub_that_forwards_through_dlsym(hosts, trace_path, way, flags):
    host, variables = with_stub(hosts, way, *flags), os.environ | hosts.for_stub
    hosts.check_recorded_and_folded(trace_path, host, "plain", env=variables)


def test_a_program_that_asks_for_the_urts_does_not_take_a_hook_for_it(hosts, trace_path):
    host = with_stub(hosts, "in the program", "-DASKS_FIRST")
    hosts.check_recorded_and_folded(trace_path, host, "plain", env=os.environ | hosts.for_stub)


def test_a_stubs_calls_are_folded_first_and_then_recorded(hosts, trace_path):
    run = [*CALLFOLD, "run", hosts.plan, "--", with_stub(hosts, "in the program"), "plain"]
    trace, printed = hosts.record(trace_path, *run, env=os.environ | hosts.for_stub)
    assert printed == SUM
    assert 100 < len(trace.calls) < 0.6 * CALLS


@pytest.mark.parametrize("flags", [[], ["-DKEEPS"]])
def test_attaching_to_a_stub(hosts, trace_path, flags):
    host = with_stub(hosts, "in the program", *flags)
    with serving(host, "serve", environment=hosts.for_stub) as service:
        callfold("record", "-p", service.pid, "--duration", 1, "-o", trace_path)
    assert {"get", "put", "host_hello"} <= {call.name for call in read_trace(trace_path).calls}


def plug_in(hosts, entry):
    words = ["-shared", "-fPIC", f"-DENTRY={entry}", "module.c", hosts.proxies]
    return hosts.compile(f"{entry}.so", *words), entry


@pytest.mark.parametrize(
    "flags",
    [
        os.RTLD_NOW,
        os.RTLD_LAZY | os.RTLD_GLOBAL,
        pytest.param(os.RTLD_NOW | os.RTLD_DEEPBIND, marks=not_sanitized),
        pytest.param(os.RTLD_LAZY | os.RTLD_DEEPBIND, marks=not_sanitized),
    ],
)
def test_a_module_that_is_loaded_where_another_was_gets_its_own_calls(hosts, trace_path, flags):
    loader = hosts.compile("loader", "loader.c", with_urts=False)
    modules = [*plug_in(hosts, "first"), *plug_in(hosts, "other")]
    trace, _ = hosts.check_recorded_and_folded(trace_path, loader, flags, *modules, times=2)
    frames = (frame.function for call in trace.calls for frame in call.stack.frames)
    counts = Counter(frames)
    assert (counts["first"], counts["other"]) == (CALLS, CALLS)


@not_sanitized  # it moves the table too
def test_a_module_whose_ocall_table_lies_where_anothers_did_gets_its_own_ocalls(
    hosts, trace_path, tmp_path
):
    """Only the second bridge moves, and a trap takes its place."""
    head, start, rest = hosts.proxies.read_text().rpartition("static sgx_status_t")
    moved = tmp_path / "moved.c"
    moved.write_text(f"{head}void trap(void) {{ __builtin_trap(); }}\n{start}{rest}")
    command = [hosts.compile("loader", "loader.c", with_urts=False), os.RTLD_NOW]
    for proxies in (hosts.proxies, moved):
        words = ["-O0", "-shared", "-fPIC", proxies, "module.c"]
        command += [hosts.compile(f"{proxies.stem}.so", *words), "entry"]
    trace, printed = hosts.record(trace_path, *command)
    assert (printed, len(trace.calls)) == (2 * SUM, 2 * CALLS)


@not_sanitized  # its reports go to a folder that only we may write to
@pytest.mark.parametrize(
    "starter",
    [
        NOBODY,
        ["unshare", "--user", "--map-root-user"],
        ["unshare", "--net", *NOBODY],
        ["unshare", "--pid", "--fork", "--mount-proc"],
        ["unshare", "--pid", "--fork", "--mount-proc", "--net", "--ipc"],
    ],
    ids=" ".join,
)
def test_a_host_that_starts_as_another_user_or_in_a_namespace(hosts, trace_path, starter):
    if not succeeds(*starter, "cat", tracer_library(), hosts.urts):
        pytest.skip("that is not allowed here, or cannot read callfold")
    hosts.check_recorded_and_folded(trace_path, *starter, hosts.app, "plain")


def why_nothing_is_recorded(trace_path, *command, **options):
    done = callfold("record", "-o", trace_path, "--", *command, status=None, **options)
    assert not trace_path.exists()
    return done.stderr


def test_a_cleared_environment_is_named_as_the_cause(hosts, trace_path):
    dropping = ["env", "-u", "LD_PRELOAD", hosts.app]
    assert "LD_PRELOAD" in why_nothing_is_recorded(trace_path, *dropping, "plain")
    lasting = ["sh", "-c", 'sleep 2 | env -u CALLFOLD_SESSION "$0" serve', hosts.app]
    said = why_nothing_is_recorded(trace_path, *lasting)
    assert f"{hosts.app} was started without LD_PRELOAD or CALLFOLD_SESSION" in said


def test_a_missing_enclave_and_an_unused_one_are_told_apart(hosts, trace_path, tmp_path):
    elsewhere = shutil.copy(hosts.app, tmp_path)
    assert "could not create its enclave" in why_nothing_is_recorded(trace_path, elsewhere, "plain")
    assert "never called it" in why_nothing_is_recorded(trace_path, hosts.app, "no such case")
