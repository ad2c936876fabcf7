"""An EDL that does not describe a binary is caught by whatever evidence the binary has kept."""

import os
import random
import shutil
import subprocess
from dataclasses import replace

import pytest

from callfold.edl import lay_out, read_edl
from callfold.toolchain import select_backend
from callfold.tracer.elf.binary import Binary
from callfold.tracer.interface.bridges import ecall_names, ocall_names
from callfold.tracer.interface.edl_fit import mismatch
from helpers.support import PROGRAMS, needs_sdk

SOURCE = PROGRAMS / "abi"
FIRST = "public int64_t mix(char c, struct pair pair, tiny_t tiny, double d, enum colour colour);"
LAST = "public int ask_name(void);"
OTHER_TYPE = ("tiny_t tiny", "short tiny")


@pytest.fixture
def layout(tmp_path):
    def edited(old="", new=""):
        text, folders = (SOURCE / "abi.edl").read_text(), [SOURCE, *select_backend().include_dirs]
        assert old in text
        (tmp_path / "edited.edl").write_text(text.replace(old, new))
        return lay_out(read_edl(tmp_path / "edited.edl", folders), folders)

    return edited


@pytest.fixture
def built(programs):
    return programs("abi", threads=4)


def table_of(program):
    symbols = Binary(program).symbols()
    return next(address for name, address in symbols if name.startswith("ocall_table_abi"))


def stripped(path, folder, how):
    subprocess.run(["strip", how, path, "-o", folder / path.name], check=True)
    return str(folder / path.name)


def test_the_right_edl_fits(built, layout):
    for table in (table_of(built.app), None):
        assert mismatch(layout(), str(built.app), table, str(built.enclave)) is None


def test_names_come_from_symbols(built, layout):
    ecalls = [call.name for call in layout().ecalls] + ["hotcall_enter"]
    assert ecall_names(str(built.enclave)) == [[name] for name in ecalls]
    ocalls = dict(enumerate(call.name for call in layout().ocalls))
    assert ocall_names(str(built.app), table_of(built.app)) == ocalls


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (FIRST, "", "ECall 0 is weigh in the EDL, but mix in the program"),
        ("int host_seed(void);", "", "OCalls, but the program has"),
        ("host_seed", "host_sow", "OCall 5 is host_sow in the EDL, but host_seed in the program"),
        ("int depth)", "int depth, int more)", "nest has a parameter 'more' in the EDL, but not"),
        ("void nothing", "int nothing", "nothing has a result in the EDL, but not"),
        ("hold(void)", "hold(int n)", "hold has a parameter 'n' in the EDL, but not"),
        ("address_of(int which)", "address_of()", "'which' in the program, but not in the EDL"),
        (" propagate_errno", "", "host_fail has propagate_errno in the program"),
        (*OTHER_TYPE, "mix has a parameter 'tiny' of another type"),
        ("[in] item_t *other", "size_t other", "'other' of another type"),
        ("[in, count=n] int *", "[in, count=n] item_t *", "'values' of another type"),
    ],
)
def test_debug_information_shows_other_calls_and_parameters(built, layout, old, new, message):
    for table in (table_of(built.app), None):
        assert message in mismatch(layout(old, new), str(built.app), table, "")


def test_the_enclave_alone_shows_other_ecalls(built, layout):
    def reason(*edit):
        return mismatch(layout(*edit), "", None, str(built.enclave))

    assert reason(FIRST, "") == "ECall 0 is weigh in the EDL, but mix in the enclave"
    assert reason(LAST, "") == "the EDL has 20 ECalls, but the enclave has 21"
    assert "ECall 21 is more" in reason(LAST, LAST + "public void more();")
    assert reason(LAST, LAST + "public void hotcall_enter([user_check] void *p);") is None


def test_symbols_alone_show_other_names(built, layout, tmp_path):
    program, table = stripped(built.app, tmp_path, "-g"), table_of(built.app)
    assert mismatch(layout(*OTHER_TYPE), program, table, "") is None
    assert "host_sow" in mismatch(layout("host_seed", "host_sow"), program, table, "")
    subprocess.run(
        ["strip", "-g", "--keep-file-symbols", "-N", "hotcall_enter", built.app, "-o", program],
        check=True,
    )
    assert "a proxy for none" in mismatch(replace(layout(), ecalls=()), program, table, "")


def test_stripped_files_show_only_the_number_of_ocalls(built, layout, tmp_path):
    program, enclave = (stripped(path, tmp_path, "-s") for path in (built.app, built.enclave))
    table = table_of(built.app)
    assert mismatch(layout(FIRST, ""), program, table, enclave) is None
    assert "OCalls" in mismatch(layout("int host_seed(void);", ""), program, table, enclave)
    assert (ecall_names(enclave), ocall_names(program, table)) == ([], {})


def library_of(proxies, folder, command):
    includes = [f"-I{path}" for path in (SOURCE, *select_backend().include_dirs)]
    subprocess.run(
        [*command, "-shared", "-fPIC", *includes, proxies, "-o", folder / "u.so"], check=True
    )
    return str(folder / "u.so"), table_of(folder / "u.so")


@pytest.mark.parametrize(
    "command", ["gcc -O0 -gdwarf-4", "gcc -O2 -g -gz", "gcc -O2 -g -flto", "clang-14 -O2 -g"]
)
def test_other_ways_to_compile(built, layout, tmp_path, command):
    if not shutil.which(command.split()[0]):
        pytest.skip("needs that compiler")
    library, table = library_of(built.app.parent / "generated/abi_u.c", tmp_path, command.split())
    assert mismatch(layout(), library, table, "") is None
    assert "'tiny'" in mismatch(layout(*OTHER_TYPE), library, table, "")


@needs_sdk
def test_proxies_may_have_a_prefix(layout, tmp_path):
    sdk = os.environ["SGX_SDK"]
    command = [f"{sdk}/bin/x64/sgx_edger8r", "--use-prefix", "--search-path", f"{sdk}/include"]
    subprocess.run([*command, SOURCE / "abi.edl"], cwd=tmp_path, check=True)
    library, table = library_of(tmp_path / "abi_u.c", tmp_path, ["gcc", "-g"])
    assert mismatch(layout(), library, table, "") is None
    assert "ECall 0" in mismatch(layout(FIRST, ""), library, table, "")


def test_a_damaged_file_is_no_evidence(built, layout, tmp_path):
    data, wrong, table = built.app.read_bytes(), layout(*OTHER_TYPE), table_of(built.app)
    start = data.index(b"GCC: (")  # the debug information follows this comment
    noise = random.Random(0).randbytes(20_000)
    contents = [b"", b"#!/bin/sh\n", data[:100], data[:start] + noise + data[start + len(noise) :]]
    for number, content in enumerate(contents):
        path = tmp_path / str(number)
        path.write_bytes(content)
        assert mismatch(wrong, str(path), table, str(path)) is None
    assert mismatch(wrong, "/no/such/file", table, str(tmp_path)) is None
