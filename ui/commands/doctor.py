"""`callfold doctor` checks this machine's set-up, and whether a program can be traced."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from callfold.clang_driver import CLANG_PACKAGE, find_clang
from callfold.errors import CallfoldError
from callfold.paths import native_file
from callfold.toolchain import select_backend, tools
from callfold.tracer.elf.binary import Binary
from callfold.tracer.interface.call_sites import ecall_sites
from callfold.tracer.interface.proxies import has_debug_info
from callfold.tracer.symbols.source_lines import source_frames
from callfold.tracer.symbols.split_dwarf import split_dwarf_problem
from callfold.tracer.symbols.symbolizers import LLVM_PACKAGE, reads_split_dwarf, symbolizers
from callfold.tracer.targets.target import tracer_library
from callfold.ui.display.output import say
from callfold.ui.options.common import PATH, json_option, note, print_json

OK, LIMITED, BROKEN = "ok", "limited", "broken"
_STYLES = {OK: "green", LIMITED: "yellow", BROKEN: "bold red"}
_DEVICES = ("/dev/sgx_enclave", "/dev/sgx/enclave", "/dev/isgx")
_PTRACE_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_CAP_SYS_PTRACE = 19
_X86_64 = b"\x3e\0"  # the ELF header's e_machine, which is in bytes 18 and 19


class Finding(NamedTuple):
    name: str
    status: str
    detail: str
    fix: str = ""


@click.command(epilog="Example: callfold doctor ./app")
@click.argument("program", type=PATH, required=False)
@json_option
def doctor(program: Path | None, as_json: bool) -> None:
    """Say what is missing here, and how to get it.

    With PROGRAM, also whether it can be traced. Fails only if something is broken; what is
    limited costs one feature.
    """
    findings = [_sdk(), _device(), _tracer(), *_tools(), _llvm(), _clang(), _ptrace()]
    findings += _program(program) if program else []
    if as_json:
        print_json({"checks": [finding._asdict() for finding in findings]})
    else:
        for name, status, detail, fix in findings:
            say(f"{status:8} {name}: {detail}", style=_STYLES[status])
            if fix:
                say(fix, indent=9)
    if any(finding.status == BROKEN for finding in findings):
        sys.exit(1)
    note("next: callfold record -- CMD" if program else "next: callfold demo")


def _sdk() -> Finding:
    try:
        backend = select_backend()
    except CallfoldError as error:
        return Finding("SDK", BROKEN, str(error))
    if root := os.environ.get("SGX_SDK"):
        return Finding("SDK", OK, f"{backend.name}, in {root}")
    fix = "For Intel's: install it from github.com/intel/linux-sgx, and set SGX_SDK to its folder."
    return Finding("SDK", LIMITED, f"SGX_SDK is not set, so builds use the {backend.name}", fix)


def _device() -> Finding:
    wanted = os.environ.get("SGX_SDK") and os.environ.get("SGX_MODE") == "HW"
    lacking = BROKEN if wanted else LIMITED
    device = next(filter(os.path.exists, _DEVICES), None)
    if device is None:
        fix = (
            "Hardware mode needs a processor with SGX, switched on in its firmware, and Linux 5.11."
        )
        return Finding("SGX device", lacking, "none, so enclaves run only in simulation", fix)
    if not os.access(device, os.R_OK | os.W_OK):
        fix = "Join the group that owns it (often sgx), and log in again."
        return Finding("SGX device", lacking, f"{device} is closed to this user", fix)
    return Finding("SGX device", OK, device)


def _tracer() -> Finding:
    try:
        for name in ("libcallfold_trace.so", "callfold-collect"):
            native_file("callfold.tracer", name)
    except CallfoldError as error:
        return Finding("tracer", BROKEN, str(error))
    return Finding("tracer", OK, str(tracer_library()))


def _tools() -> Iterator[Finding]:
    wanted = [
        ("compiler", tools.compiler([])[0], "gcc", "no builds, and no sizes of an EDL's own types"),
        ("addr2line", "addr2line", "binutils", "stacks have no source lines"),
        ("Graphviz", "dot", "graphviz", "graphs are not drawn"),
    ]
    if os.environ.get("SGX_SDK"):
        wanted.append(("OpenSSL", "openssl", "openssl", "no key to sign an enclave with"))
    for name, command, package, loss in wanted:
        if path := shutil.which(command):
            yield Finding(name, OK, path)
        else:
            fix = f"Install it: apt install {package}"
            yield Finding(name, LIMITED, f"{command} is not on the PATH: {loss}", fix)


def _llvm() -> Finding:
    if tool := next(filter(reads_split_dwarf, symbolizers()), None):
        return Finding("llvm-symbolizer", OK, tool)
    detail = "none of version 16 or later: split DWARF and some of clang's inlining are misread"
    return Finding("llvm-symbolizer", LIMITED, detail, f"Install it: apt install {LLVM_PACKAGE}")


def _clang() -> Finding:
    try:
        return Finding("clang", OK, find_clang())
    except CallfoldError as error:
        return Finding("clang", LIMITED, str(error), f"Install it: apt install {CLANG_PACKAGE}")


def _ptrace() -> Finding:
    scope = int(_PTRACE_SCOPE.read_text()) if _PTRACE_SCOPE.exists() else 0
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    has_capability = int(fields["CapEff"], 16) & (1 << _CAP_SYS_PTRACE)
    if scope < 3 and has_capability:  # Scope 3 forbids attaching even with the capability.
        return Finding("ptrace", OK, "its policy allows attaching to any process")
    if scope == 0:
        return Finding("ptrace", OK, "its policy allows attaching to this user's processes")
    fix = "Start the program under callfold record"
    fix += ", use sudo, or: sudo sysctl kernel.yama.ptrace_scope=0" if scope < 3 else "."
    return Finding("ptrace", LIMITED, f"ptrace_scope is {scope}, which forbids attaching", fix)


def _program(program: Path) -> Iterator[Finding]:
    path = str(program) if program.exists() else shutil.which(program) or str(program)
    binary = Binary.open(path) if os.path.isfile(path) else None
    if binary is None or binary.data[18:20] != _X86_64:
        fix = "Name the program itself, not a script that starts it."
        yield Finding("program", BROKEN, f"{path} is not a readable x86-64 ELF file", fix)
        return
    yield _linkage(binary)
    yield _symbols(binary)


def _symbols(binary: Binary) -> Finding:
    """Checks that the program's ECall sites have source lines.

    Debug information may cover only some files, so each site is looked up as `record` would.
    """
    if not has_debug_info(binary.debug_path):
        if binary.go_table:
            fix = "For those of its C code too, link it without -s and -w."
            return Finding("symbols", LIMITED, "names and source lines of its Go code only", fix)
        fix = "Build it with -g, or install its debug package."
        names = any(name.startswith("ocall_table_") or name == "main" for name in binary.addresses)
        detail = "function names, but no source lines" if names else "none: it is stripped"
        return Finding("symbols", LIMITED, detail, fix)
    if problem := split_dwarf_problem(binary.path):
        return Finding("symbols", LIMITED, *problem)
    sites = ecall_sites(binary)
    try:
        source = source_frames(binary.path, sites)
    except CallfoldError as error:
        fix = f"Check that the file is whole, and install the tools: apt install {LLVM_PACKAGE}"
        return Finding("symbols", LIMITED, f"no source lines: {error}", fix)
    if without_lines := [
        site for site in sites if not any(frame.line for frame in source.get(site, ()))
    ]:
        name = (
            source[without_lines[0]][0].function
            if source.get(without_lines[0])
            else f"{without_lines[0]:#x}"
        )
        fix = "Build every file that makes ECalls with -g, and link without -S."
        return Finding("symbols", LIMITED, f"function names, but no source lines in {name}", fix)
    return Finding("symbols", OK, f"names and source lines, from {binary.debug_path}")


def _linkage(binary: Binary) -> Finding:
    entries = {"sgx_ecall", "sgx_ecall_switchless"}
    if binary.path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID):
        detail = "it is set-uid or set-gid, so the loader may ignore the tracer"
        return Finding("program", LIMITED, detail, "Record it as the user and group that own it.")
    if entries & set(binary.imports.values()):
        return Finding("program", OK, "it calls a shared uRTS")
    if entries & binary.addresses.keys():
        detail = "the uRTS is linked into it, where the tracer cannot see its calls"
        return Finding("program", BROKEN, detail, "Link it with the shared libsgx_urts.so.")
    fix = "That is fine if one of its libraries does: name that library to check it."
    return Finding("program", LIMITED, "it makes no ECall itself", fix)
