"""A patch must hold however the program is compiled and linked."""

import subprocess

import pytest

from callfold.toolchain import EnclaveSpec, build_enclave
from callfold.toolchain.tools import compiler
from helpers.folding_case import TABLE, TRACED, UNTRACED, Case


def test_an_ecall_named_put_does_not_rename_the_put_of_a_stream(tmp_path):
    case = Case(
        tmp_path,
        **TABLE,
        app_name="app.cpp",
        app=r"""
            #include <fstream> /* after the proxies, where a macro `put` would reach it */

            static void work(int untraced)
            {
                long sum = 0;
                for (int key = 0; key < 100; key++) check(put(eid, key, key + untraced));
                for (int i = 0; i < 300; i++) {
                    int value;
                    check(get(eid, &value, i % 5));
                    sum += value;
                }
                std::ofstream file("sum");
                (file << sum).put('\n');
            }
        """,
    )
    case.expect(TRACED, "", files={"sum": "600\n"})
    case.expect(UNTRACED, "", files={"sum": "900\n"})
    took = case.transitions(UNTRACED)
    assert max(took.run, took.patched) < 100 < took.plain


@pytest.fixture(scope="module")
def with_library(tmp_path_factory):
    """The program caches `get`, and only app_store.c calls `put`. Gives the patched build too."""
    store = """
        #include "e_u.h"

        __attribute__((visibility("default"))) int store(sgx_enclave_id_t eid, int key, int value)
        {
            return put(eid, key, value);
        }
    """
    case = Case(
        tmp_path_factory.mktemp("library"),
        **TABLE,
        files={"app_store.c": store, "store.map": "{ global: store; local: *; };"},
        app=r"""
            int store(sgx_enclave_id_t eid, int key, int value);

            /* If the library had a gate of its own, this cache would never hear of its writes. */
            static void work(int untraced)
            {
                long sum = 0;
                for (int i = 0; i < 400; i++) {
                    int value;
                    if (i % 40 == 0) check(store(eid, 1, i + untraced));
                    check(get(eid, &value, i % 4));
                    sum += value;
                }
                printf("%ld\n", sum);
            }
        """,
    )
    spec = EnclaveSpec(case.src / "e.edl", [case.src / "enclave.c"])
    return case, build_enclave(spec, case.folder / "parts")


@pytest.mark.parametrize(
    "binding",
    [
        "-fvisibility=default",
        "-fvisibility=hidden",
        "-Wl,-Bsymbolic",
        "-Wl,-Bsymbolic-functions",
        "-Wl,--version-script=store.map",
    ],
)
def test_a_program_and_its_library_share_their_caches(with_library, binding, tmp_path):
    case, built = with_library
    library, app = tmp_path / "libstore.so", tmp_path / "app"
    shared = ["-shared", "-fPIC", binding, "app_store.c", "-o", library]
    for words in (shared, ["app.c", library, "-o", app]):
        command = [*compiler([]), "-O2", *built.app_cflags, *words, *built.app_ldflags]
        subprocess.run(command, cwd=case.src, check=True)
    assert case.outcome([app, built.enclave], TRACED) == ("18000\n", 0, {})
    assert case.outcome([app, built.enclave], UNTRACED) == ("18100\n", 0, {})
    calls, transitions = case.tally([app, built.enclave], UNTRACED)
    assert "memoize get" in case.on()
    assert (calls, transitions < 100) == (410, True)
