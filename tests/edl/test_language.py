"""What the reader accepts and refuses. With the SDK, edger8r must give the same verdicts."""

import os
import subprocess

import pytest

from callfold.edl import read_edl
from callfold.errors import CallfoldError, SourceError
from helpers.support import needs_sdk

DEEP = "struct deep { size_t n; [count=n] int *values; };"


def ecall(parameters):
    return f"trusted {{ public void f({parameters}); }};"


def ocall(declaration):
    return f"trusted {{ public void e(void); }}; untrusted {{ {declaration}; }};"


ACCEPTED = [
    "",
    "trusted { }; untrusted { }; trusted { };",
    'include "a.h" trusted { include "b.h" public void f(); }; include "c.h"',
    "enum { }; enum { A, B = 2, C = A }; enum tag { D };",
    "union u { int a; char b[2][3]; void *p; }; struct s { union u u; struct s *next; };",
    "trusted { public char **f(void) transition_using_threads; enum e g(); };",
    ecall("unsigned a, unsigned short b, long int c, unsigned long long d, long double e, bool f"),
    ecall("int in, int out, int size, int count, int string, int user_check, int cdecl"),
    ecall("[in, size=size, count=count] void *p, size_t size, size_t count"),
    ecall("[in, out, string] unsigned char *a, [in, wstring] const wchar_t *b"),
    ecall("[in, isptr, readonly, count=2] p_t p, [out, isary] a_t a, [user_check, isptr] p_t q"),
    ecall("[in, readonly] const char *a, [in, isptr] const char *b"),
    ecall("[in, out] int grid[2][3], [user_check] void *pointers[4], [out] int **p"),
    DEEP + ecall("[in, out, count=2] struct deep *a, [user_check] struct deep *b"),
    ocall("[cdecl, dllimport] int f() allow(e) propagate_errno transition_using_threads"),
    ocall("int f() allow() transition_using_threads propagate_errno"),
    "enum { N = 4 };" + ocall("void f([in, count=N] int *p)"),
]
REFUSED = [
    ("typedef int x;", "unexpected 'typedef'"),
    ('import "a.edl";', "unexpected 'import'"),
    ("enum { A, };", "expected a name"),
    ("struct s { int a : 3; };", "unexpected ':'"),
    ("struct s { const char *a; };", "cannot be const"),
    ("struct s { [in] char *a; };", "takes only size and count"),
    ("struct s { [size=4] int a; };", "takes no size or count"),
    ("union u { [size=4] int *a; };", "takes no size or count"),
    ("struct s { int a; }; struct s { int b; };", "'s' is defined twice"),
    ("trusted { public void f() };", "expected ';' or 'transition_using_threads'"),
    (ecall("int"), "unexpected ')'"),
    (ecall("signed char c"), "unexpected 'char'"),
    (ecall("void v"), "cannot be void"),
    (ecall("const int n"), "cannot be const"),
    (ecall("[in] const int a[2]"), "cannot be const"),
    (ecall("[in] int n"), "takes no attributes"),
    (ecall("[] int n"), "expected a name"),
    (ecall("int *p"), "needs either a direction"),
    (ecall("[in, user_check] int *p"), "needs either a direction"),
    (ecall("[in, in] int *p"), "given twice"),
    (ecall("[user_check, size=4] int *p"), "needs a direction"),
    (ecall("[in, cuont=2] int *p"), "did you mean 'count'"),
    (ecall("[in, sizefunc=g] int *p"), "removed in SDK 2.1.2"),
    (ecall("[in, size=0x10] int *p"), "unexpected 'x10'"),
    (ecall("[in] void *p"), "needs a size"),
    (ecall("[out] const int *p"), "read-only"),
    (ecall("[out, string] char *p"), "needs 'in'"),
    (ecall("[in, string] uint8_t *p"), "only for char*"),
    (ecall("[in, wstring] char *p"), "only for wchar_t*"),
    (ecall("[in, isptr] int p"), "only for a typedef"),
    (ecall("[in, readonly] p_t *p"), "needs isptr"),
    (ecall("[in, isptr, isary] p_t p"), "array of pointers"),
    (ecall("[in] int *p[2]"), "array of pointers"),
    (ecall("[in] int a[0]"), "at least one element"),
    (ecall("[in] int a[]"), "expected a decimal number"),
    (ecall("[in, count=2] int a[2]"), "takes no size or count"),
    (DEEP + ecall("struct deep d"), "by value"),
    (DEEP + ecall("[out] struct deep *d"), "without 'in'"),
    (DEEP + ecall("[in] deep *d"), "must be written 'struct deep'"),
    (ocall("void e()"), "'e' is declared twice"),
    (ocall("void f() allow(g)"), "names no ECall"),
    (ocall("void f() propagate_errno allow(e)"), "unexpected 'allow'"),
    (ocall("void f() propagate_errno propagate_errno"), "unexpected 'propagate_errno'"),
    (ocall("[cdecl, stdcall] void f()"), "cannot follow"),
    (ocall("[in] void f()"), "not an attribute of an OCall"),
]
# edger8r lets these through, and then its code does not compile.
UNCOMPILABLE = [
    (ecall("int a, int a"), "two parameters named 'a'"),
    (ecall("[in, size=lenght] char *p, size_t length"), "did you mean 'length'"),
]


@pytest.mark.parametrize("body", ACCEPTED)
def test_accepted(read, body):
    interface = read(body)
    assert ("f" in [call.name for call in interface.ecalls + interface.ocalls]) == ("f(" in body)


@pytest.mark.parametrize(("body", "message"), REFUSED + UNCOMPILABLE)
def test_refused(read, body, message):
    with pytest.raises(SourceError, match=r"^e\.edl:1:\d+: ") as caught:
        read(body)
    assert message in str(caught.value)


@needs_sdk
def test_edger8r_gives_the_same_verdicts(write):
    def accepts(body):
        command = [f"{os.environ['SGX_SDK']}/bin/x64/sgx_edger8r", "--header-only"]
        path = write("e.edl", f"enclave {{ {body} }};")
        return not subprocess.run([*command, path], capture_output=True, check=False).returncode

    assert [body for body in ACCEPTED if not accepts(body)] == []
    assert [body for body, _ in REFUSED if accepts(body)] == []


def test_a_function_keeps_its_options(read):
    interface = read(ocall("int f() allow(e) transition_using_threads propagate_errno"))
    (call,) = interface.ocalls
    assert (call.allows, call.switchless, call.propagates_errno) == (("e",), True, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("enclave {\n  /* a\n b */ trusted {\n    void f(int *p);\n};};", "e.edl:4:17: 'p' needs"),
        ("enclave {\n\n  /* open", "e.edl:3:3: this comment is never closed"),
        ("enclave { }", "the file ends too early: expected ';'"),
        ("", "e.edl:1:1: the file ends too early"),
        ("#define A 1\n#if 0\n" + "x\n" * 20 + "#endif\nenclave {\n  oops };", "e.edl:25:3: "),
        ('\n#include "gone.h"\n', "e.edl:2:10: gone.h: No such file"),
        (b"\x7fELF\0\xff", "e.edl:1:1: unexpected '\\x7f'"),
    ],
)
def test_an_error_names_its_place(write, text, message):
    with pytest.raises(SourceError) as caught:
        read_edl(write("e.edl", text))
    assert message in str(caught.value)


def test_an_error_in_an_included_file_names_that_file(write):
    write("part.inc", "\ntrusted { oops };")
    with pytest.raises(SourceError, match=r"part\.inc:2:16: "):
        read_edl(write("e.edl", 'enclave {\n#include "part.inc"\n};'))


def test_the_preprocessor_runs(write):
    write("sub/limits.inc", "#define LIMIT 12\n")
    write("limits.inc", "#define LIMIT 99\n")
    text = """#include "limits.inc"
        #define GETTER(name) public int get_##name([out, count=LIMIT] \\
                                                   int *p);
        enclave { trusted {
        #ifdef __x86_64__
            GETTER(a)
        #else
            GETTER(b)
        #endif
        }; };"""
    (call,) = read_edl(write("sub/e.edl", text)).ecalls
    assert (call.name, call.parameters[0].count) == ("get_a", 12)


def test_only_directives_need_a_compiler(write, monkeypatch):
    monkeypatch.setenv("CC", "/no/such/cc")
    assert read_edl(write("plain.edl", "enclave { };")).ecalls == []
    with pytest.raises(CallfoldError, match="needs the C preprocessor"):
        read_edl(write("macro.edl", "#define A\nenclave { };"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_are_read_as_editors_save_them(write, encoding, newline):
    text = "// café\nenclave {\n\ttrusted { public void f(); };\n};".replace("\n", newline)
    assert [call.name for call in read_edl(write("e.edl", text.encode(encoding))).ecalls] == ["f"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_named_as_the_cause(write, encoding):
    with pytest.raises(CallfoldError, match=r"e\.edl: it is UTF-16\. Save it as UTF-8"):
        read_edl(write("e.edl", "enclave { };".encode(encoding)))
