import os
import subprocess

import pytest

from helpers.support import callfold, callfold_json


def checks(*arguments, **options):
    return {c["name"]: c for c in callfold_json("doctor", *arguments, **options)["checks"]}


def test_a_traceable_program_passes(programs):
    found = checks(programs("abi", threads=4).app)
    assert {found[name]["status"] for name in ("compiler", "tracer", "program", "symbols")} == {
        "ok"
    }
    assert {"SDK", "SGX device", "addr2line", "ptrace", "Graphviz", "clang"} <= set(found)
    assert all(check["fix"] for check in found.values() if check["status"] == "limited")


def test_a_missing_tool_names_its_package():
    output = callfold("doctor", env={**os.environ, "PATH": "/no/such/folder", "CC": ""}).stdout
    assert all(f"apt install {package}" in output for package in ("gcc", "binutils", "graphviz"))


def test_a_wrong_sdk_is_a_failure():
    found = checks(status=1, env={**os.environ, "SGX_SDK": "/no/such/sdk"})
    assert found["SDK"]["status"] == "broken"


@pytest.mark.parametrize(("how", "detail"), [("-g", "no source lines"), ("-s", "stripped")])
def test_missing_symbols_are_noticed(programs, tmp_path, how, detail):
    app = programs("abi", threads=4).app
    subprocess.run(["strip", how, app, "-o", tmp_path / "app"], check=True)
    assert detail in checks(tmp_path / "app")["symbols"]["detail"]


def test_a_urts_linked_in_is_a_failure(tmp_path):
    source = "int sgx_ecall(void) { return 0; } int main(void) { return sgx_ecall(); }"
    subprocess.run(["gcc", "-xc", "-", "-o", tmp_path / "app"], input=source, text=True, check=True)
    assert "linked into it" in checks(tmp_path / "app", status=1)["program"]["detail"]


@pytest.mark.parametrize("content", [None, b"#!/bin/sh\n", b"\x7fELF\2\1\1" + bytes(20)])
def test_what_is_no_program_is_a_failure(tmp_path, content):
    if content:
        (tmp_path / "app").write_bytes(content)
    assert "ELF" in checks(tmp_path / "app", status=1)["program"]["detail"]
