"""Neither the tracer nor the engine may change a program, whatever its limits are."""

import os
import subprocess

import pytest

from callfold import hotcall
from callfold.tracer.targets.target import preloading, tracer_library
from helpers.folding_case import TRACED, Case
from helpers.hosts import CALLS, SUM
from helpers.support import needs_sdk, needs_simulator, not_sanitized


def test_no_descriptor_is_left_for_a_daemon_to_take_over(hosts, trace_path):
    _, printed = hosts.check_recorded_and_folded(
        trace_path, hosts.app, "closes_descriptors", times=2
    )
    assert printed == f"foreign 0\n{SUM}"


@not_sanitized
@needs_simulator  # on Intel's SDK, an OCall alone needs more
def test_a_coroutines_stack_of_8_kib_is_enough(hosts, trace_path):
    trace, _ = hosts.check_recorded_and_folded(trace_path, hosts.app, "on_small_stack")
    assert "work" in [frame.function for frame in trace.calls[0].stack.frames]


@not_sanitized
def test_a_limit_on_the_address_space_is_kept_to(hosts, trace_path):
    limited = ["prlimit", f"--as={512 << 20}", hosts.app, "plain"]
    hosts.check_recorded_and_folded(trace_path, *limited)


@not_sanitized
@pytest.mark.parametrize("variables", [{}, {"ASAN_OPTIONS": "detect_leaks=1"}])
def test_a_host_with_address_sanitizer_runs(hosts, trace_path, variables):
    host = hosts.compile("asan", "-fsanitize=address", "app.c", hosts.proxies)
    hosts.check_recorded_and_folded(trace_path, host, "plain", env=os.environ | variables)
    dormant = os.environ | variables | {"LD_PRELOAD": str(tracer_library())}
    done = subprocess.run([host, "plain"], env=dormant, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == (SUM, "")


def test_a_stack_that_leads_nowhere_ends_there(hosts, trace_path):
    trace, printed = hosts.record(trace_path, hosts.app, "from_nowhere")
    assert (printed, len(trace.calls)) == (SUM, CALLS)


@not_sanitized  # a sanitizer must be told of a switch of stacks
def test_a_fibers_stale_frame_pointer_is_not_followed(hosts, trace_path):
    trace, printed = hosts.record(trace_path, hosts.app, "outlives_its_maker")
    assert (printed, len(trace.calls)) == (SUM, 2 * CALLS)


@not_sanitized
def test_a_dormant_tracer_keeps_to_a_limit_on_the_size_of_files(hosts):
    command, dormant = ["prlimit", "--fsize=0", hosts.app, "plain"], os.environ | preloading()
    assert (
        subprocess.run(command, env=dormant, capture_output=True, check=True).stdout == SUM.encode()
    )


@not_sanitized  # a sanitizer delivers the signal by itself
def test_a_stack_runs_on_through_signal_frames_libc_and_realigned_frames(hosts, trace_path):
    trace, _ = hosts.record(trace_path, hosts.app, "through_odd_frames")
    for call in (trace.calls[0], trace.calls[-2]):
        functions = [frame.function for frame in call.stack.frames]
        wanted = ["main", "through_odd_frames", "compare", "with_aligned_locals", "work"]
        assert [name for name in functions if name in wanted] == wanted


@not_sanitized
def test_no_library_of_ours_has_thread_local_storage():
    """Intel's simulation would let an enclave's own overwrite it."""
    for library in (tracer_library(), *hotcall.ROOT.glob("*.so")):
        headers = subprocess.run(["readelf", "-lW", library], capture_output=True, check=True)
        assert b"LOAD" in headers.stdout
        assert b"TLS" not in headers.stdout, library


LOOP = """
    static void work(int untraced)
    {
        long sum = untraced;
        for (int i = 0, value; i < 300; i++) {
            check(risk(eid, &value, i));
            check(get(eid, &value, 1));
            check(get(eid, &value, 1));
            sum += value;
        }
        printf("%ld\\n", sum);
    }
"""
EDL = "trusted { public int get(int key); public int risk(int x); };"
GET = "int get(int key) { return key + 1; }\n"


@needs_sdk
def test_an_enclave_may_have_thread_local_variables(tmp_path):
    enclave = "static __thread int scratch; int risk(int x) { return scratch += x; }"
    case = Case(tmp_path, edl=EDL, enclave=GET + enclave, app=LOOP)
    assert (case.printed, "memoize get" in case.on()) == ("600\n", True)
    case.expect(TRACED, "600\n")


@needs_sdk
def test_an_enclave_may_handle_an_exception(tmp_path):
    enclave = """
        #include <sgx_trts_exception.h>
        static int skip(sgx_exception_info_t *info)
        {
            info->cpu_context.rip += 2;
            return EXCEPTION_CONTINUE_EXECUTION;
        }
        int risk(int x)
        {
            if (x != 299) return x;
            sgx_register_exception_handler(1, skip);
            __asm__ volatile("xor %%ecx,%%ecx; xor %%edx,%%edx; div %%ecx" ::: "eax", "ecx", "edx");
            return x;
        }
    """
    # The simulation leaves the program's own errno unusable, which printf would touch.
    app = LOOP.replace('printf("%ld\\n", sum);', "_exit(sum != 600);")
    case = Case(tmp_path, edl=EDL, enclave=GET + enclave, app=app)
    assert case.before == 900
    case.expect(TRACED, "")
