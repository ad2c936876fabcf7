"""Marshalling structs, against what the C compiler makes of the backend's generated code."""

import subprocess

import pytest

from callfold.edl import Layout, lay_out, read_edl
from callfold.toolchain import select_backend
from helpers.support import PROGRAMS, needs_sdk

HEADER = """
typedef struct { char c; long double wide; } aligned_t;
typedef struct __attribute__((packed)) { char c; int i; } packed_t;
typedef short row_t[5];
typedef packed_t *packed_pointer_t;
typedef enum { MINUS = -1 } signed_enum_t;
"""
AWKWARD = """enclave {
    include "awkward.h"
    struct three { char bytes[3]; };
    union either { short s; char bytes[5]; };
    trusted {
        public char padded(char a, long double b, short c, struct three d, union either e);
        public packed_t foreign(char a, packed_t b, aligned_t c, signed_enum_t d, float e);
        public void strings(char a, [in, string] char *b, char c, [in, wstring] wchar_t *d);
        public void arrays([in] int a[2][3], [in, isary] row_t b, [in, isptr] packed_pointer_t c);
        public void none(void);
    };
    untrusted {
        char failing([in, string] const char *a, char b) propagate_errno;
        void only_errno(void) propagate_errno;
    };
};"""


def members(call):
    yield from [("ms_retval", 0, call.result.size)] if call.result else []
    yield from [("ocall_errno", call.errno_offset, 4)] if call.errno_offset is not None else []
    for field in call.parameters:
        yield f"ms_{field.name}", field.offset, field.size
        if field.buffer and field.buffer.length_offset:
            yield f"ms_{field.name}_len", field.buffer.length_offset, 8


def complaints_of_the_compiler(edl, folder):
    backend = select_backend()
    search_path = [edl.parent, *backend.include_dirs]
    interface = read_edl(edl, search_path)
    backend.generate(interface, search_path, folder)
    lines = [f'#include "{edl.stem}_u.c"']
    for call in lay_out(interface, search_path).by_name.values():
        assert not call.unknown
        ms = f"struct ms_{call.name}_t"
        # To define a struct that should not exist fails if it does.
        lines.append(
            f"_Static_assert(sizeof({ms}) == {call.size});" if call.size else f"{ms} {{}};"
        )
        for name, offset, size in members(call):
            lines.append(f"_Static_assert(offsetof({ms}, {name}) == {offset});")
            lines.append(f"_Static_assert(sizeof((({ms} *)0)->{name}) == {size});")
    command = [
        "gcc",
        "-fsyntax-only",
        "-w",
        *(f"-I{d}" for d in (folder, *search_path)),
        "-xc",
        "-",
    ]
    done = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, check=False
    )
    return done.stderr


@pytest.fixture
def awkward(write):
    write("awkward.h", HEADER)
    return write("awkward.edl", AWKWARD).absolute()


def test_offsets_are_the_compilers(awkward, tmp_path):
    assert complaints_of_the_compiler(awkward, tmp_path) == ""
    assert complaints_of_the_compiler(PROGRAMS / "abi/abi.edl", tmp_path) == ""


@needs_sdk
def test_offsets_in_the_sdks_own_files(write, tmp_path):
    files = sorted(select_backend().include_dirs[0].glob("*.edl"))
    imports = "".join(f'from "{path.name}" import *;\n' for path in files if "tls" not in path.name)
    imports += 'include "sgx_key_exchange.h"'  # which sgx_tkey_exchange.edl takes for granted
    edl = write("all.edl", f"enclave {{ {imports} trusted {{ public void f(); }}; }};")
    assert files
    assert complaints_of_the_compiler(edl.absolute(), tmp_path) == ""


def test_buffers_and_kinds(awkward):
    calls = lay_out(read_edl(awkward)).by_name
    buffers = [field.buffer for field in calls["arrays"].parameters]
    assert [(b.size, b.count, b.is_list) for b in buffers] == [
        (4, 6, True),
        (10, 1, False),
        (5, 1, False),
    ]
    kinds = [field.kind for field in calls["foreign"].parameters]
    assert kinds == ["int", "struct", "struct", "int", "float"]
    assert calls["failing"].parameters[0].buffer.length_offset == 0


def test_an_ocalls_size_may_be_a_constant(layout, write):
    write("limits.inc", "#define BYTES (3 * 8)\n")
    calls = layout("""include "limits.inc" enum { N = 4 }; untrusted {
        void f([in, size=BYTES, count=N] void *p); void g([in, size=GONE] void *p); };""").by_name
    buffer = calls["f"].parameters[0].buffer
    assert (buffer.size, buffer.count) == (24, 4)
    assert "GONE" in calls["g"].unknown


def test_a_bad_header_costs_only_the_calls_that_need_it(layout, write):
    write("good.h", "typedef short good_t;")
    write("bad.h", "typedef oops bad_t;")
    calls = layout("""include "bad.h" include "gone.h" include "good.h" trusted {
        public void good(good_t a, [user_check] bad_t *b, [in, size=4] struct opaque *c);
        public void bad(bad_t a); public void copied([in] struct opaque *a); };""").by_name
    assert [(p.size, p.pointee_size) for p in calls["good"].parameters] == [(2, 0), (8, 0), (8, 0)]
    assert "the size of bad_t is unknown" in calls["bad"].unknown
    assert "struct opaque" in calls["copied"].unknown


def test_types_that_every_generated_header_sees_need_no_include(layout, write):
    write("types.h", "#ifdef IN_ENCLAVE\ntypedef long off_t;\n#endif\n")
    write("extent.h", "typedef struct { off_t at; sgx_status_t status; } extent_t;")
    calls = layout("""include "types.h" include "extent.h" untrusted {
        off_t seek(pid_t who, wint_t letter, ldiv_t both, extent_t extent);
        int now([out] struct timeval *t); };""").by_name
    assert (calls["seek"].result.kind, calls["seek"].result.size) == ("int", 8)
    assert [parameter.size for parameter in calls["seek"].parameters] == [4, 4, 16, 16]
    assert calls["now"].parameters[0].buffer.size == 16


def test_a_header_may_have_its_own_copy_of_a_type_of_the_c_library(layout, write):
    write("own.h", "struct timeval { long s, us; }; typedef struct { struct timeval t[2]; } span;")
    calls = layout("""include "own.h" untrusted { void f(span times, off_t to); };""").by_name
    assert [parameter.size for parameter in calls["f"].parameters] == [32, 8]


def test_a_header_beside_the_edl_comes_before_the_working_folders(write):
    write("t.h", "typedef char t;")
    write("sub/t.h", "typedef long t;")
    edl = write("sub/e.edl", 'enclave { include "t.h" trusted { public void f(t value); }; };')
    assert lay_out(read_edl(edl)).ecalls[0].size == 8


def test_a_huge_struct_by_value_is_not_recorded(layout):
    (call,) = layout("struct s { char c[5000]; }; trusted { public void f(struct s s); };").ecalls
    assert "more than 4096 bytes" in call.unknown


def test_a_layout_survives_json(awkward):
    layout = lay_out(read_edl(awkward))
    assert Layout.from_json(layout.to_json()) == layout


def test_the_digest_never_changes(layout):
    assert (
        layout("trusted { public int f(char a, [user_check] int *b); };").digest
        == "e517870c6137b7ce"
    )
