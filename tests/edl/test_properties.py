"""Any EDL or hints file is read or refused, within limits, and however it was saved."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callfold.edl import Layout, apply_hints, compiler, lay_out, read_edl, read_hints
from callfold.edl.hints.draft import draft_hints
from callfold.edl.marshalling.packed_layout import pack_layout
from callfold.errors import CallfoldError
from helpers.inputs import examples, mutations

EDL = """\
enclave {
    trusted {
        public uint64_t open([in, string] const char *name, int mode);
        public void put(uint64_t file, [in, size=4, count=n] void *data, size_t n);
        public long get(uint64_t file, [out] short grid[2][3], [user_check] char *text, long n);
        void inner([in, out, wstring] wchar_t *wide, double scale) transition_using_threads;
    };
    untrusted {
        [cdecl] int say([in, string] char *text, [out, count=2] int *ends) allow(inner);
        void fail(void) propagate_errno;
    };
};
"""
HINTS = """\
[handles.file]
type = "uint64_t"
create = ["open"]
destroy = ["put"]

[calls.get]
reads = ["files[file]"]
writes = []
idempotent = { if_result = 0 }

[calls.get.pointers]
text = { role = "out", size = 1, count = "n" }
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("properties")

    def read_both(edl=EDL, hints="", save=str.encode):
        (folder / "e.edl").write_bytes(save(edl))
        (folder / "h.toml").write_bytes(save(hints))
        layout = lay_out(read_edl(folder / "e.edl"))
        given = read_hints(folder / "h.toml", layout)
        return apply_hints(layout, given), given

    return read_both


def check_usable(layout):
    assert Layout.from_json(layout.to_json()) == layout
    assert pack_layout(layout)


@examples(150)
@given(edl=mutations(EDL, "*", "0", "9" * 20, "/*", "const", "isptr", "long double", "\0", "é"))
def test_an_edited_edl_is_refused_with_its_place_or_can_be_used(read, edl):
    try:
        layout, _ = read(edl)
    except CallfoldError as error:
        assert error.line <= edl.count("\n") + 1
        return
    check_usable(layout)
    assert read(edl, draft_hints(layout))[0] == layout


@examples(100)
@given(hints=mutations(HINTS, "-1", str(1 << 64), "1.5", "true", '""', "[]", "{}", '"string"'))
def test_edited_hints_are_refused_or_can_be_used(read, hints):
    try:
        check_usable(read(hints=hints)[0])
    except CallfoldError as error:
        assert "h.toml:" in str(error)


@examples(25)
@given(
    newline=st.sampled_from(["\n", "\r\n", "\r", " \t\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "latin-1"]),
    space=st.sampled_from([" ", "\t"]),
    directive=st.sampled_from(["", "#define MORE \\\n1\n"]),
    ended=st.booleans(),
)
def test_saving_a_file_again_changes_nothing(read, newline, encoding, space, directive, ended):
    def save(text):
        text = text.replace(" ", space).replace("\n", newline)
        return (text if ended else text.rstrip()).encode(encoding)

    assert read(f"// café\n{directive}{EDL}", f"# café\n{HINTS}", save) == read(EDL, HINTS)


@pytest.mark.parametrize("key", ["handles", "type", "destroy", "writes", "if_result", "count"])
def test_a_misspelt_hint_gets_its_line_and_the_likely_word(read, key):
    line = 1 + HINTS.count("\n", 0, HINTS.index(key))
    with pytest.raises(CallfoldError, match=rf"h\.toml:{line}: .*did you mean '{key}'"):
        read(hints=HINTS.replace(key, key[:-1], 1))


DOUBLING = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(60))
MANY = ", ".join(f"int p{n}" for n in range(1025))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"#define M0 {'x' * 999}\n{DOUBLING}M60", "expands to more than 1 MiB"),
        ('#include "/dev/zero"\n', "512 MiB of memory"),
        ('#include "e.edl"\n', "nested"),
        (" " * (1 << 20) + EDL, "larger than 1 MiB"),
        (EDL.replace("int mode", MANY), "more than 1024 parameters"),
        (EDL.replace("[2]", "[2]" * 65), "more than 64 dimensions"),
        (EDL.replace("[2]", f"[{1 << 63}]"), "does not fit in 64 bits"),
    ],
    ids=["macros", "device", "itself", "size", "parameters", "dimensions", "array"],
)
def test_an_edl_past_the_limits_is_refused(read, text, message):
    with pytest.raises(CallfoldError, match=message):
        read(text)


def test_an_included_pipe_is_not_waited_for(write, monkeypatch):
    monkeypatch.setattr(compiler, "_SECONDS", 0.2)
    os.mkfifo("pipe")
    with pytest.raises(CallfoldError, match="had not finished"):
        read_edl(write("e.edl", '#include "pipe"\n'))
    with pytest.raises(CallfoldError, match="larger than"):
        read_edl(Path("/dev/zero"))
