import pytest

from helpers.support import callfold, callfold_json

EDL = """enclave {
    from "sgx_tstdc.edl" import sgx_oc_cpuidex;
    trusted { public int get([user_check] int *out); void hidden(gone_t value); };
};"""


def test_calls_are_listed_by_id(write):
    done = callfold("edl", write("e.edl", EDL))
    assert "    1  void hidden(gone_t value)  (private)" in done.stdout
    assert "the size of gone_t is unknown" in done.stderr


def test_json_shows_the_layout_with_hints_applied(write):
    hints = write("h.toml", 'calls.get.pointers.out = "out"')
    found = callfold_json("edl", write("e.edl", EDL), "--hints", hints)
    assert [(call["id"], call["name"]) for call in found["ocalls"]] == [(0, "sgx_oc_cpuidex")]
    assert found["ecalls"][0]["parameters"][0]["buffer"]["size"] == 4


def test_a_draft_is_valid_as_it_stands(write):
    edl = write("e.edl", EDL)
    draft = callfold("edl", edl, "--draft-hints").stdout
    assert '# out = { role = "out", size = 4 }' in draft
    assert "get" in callfold("edl", edl, "--hints", write("h.toml", draft)).stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.edl", "cannot read gone.edl"), (".", "Is a directory"), ("bad.edl", "bad.edl:1:11: ")],
)
def test_bad_input_gets_one_line(write, name, message):
    write("bad.edl", "enclave { \x1b[2J };")
    (line,) = callfold("edl", name, status=1).stderr.splitlines()
    assert message in line
    assert "\x1b" not in line


def test_a_draft_is_not_json(write):
    done = callfold("edl", write("e.edl", EDL), "--draft-hints", "--json", status=2)
    assert "--draft-hints" in done.stderr


HINTED_EDL = """enclave {
    trusted {
        public long open([user_check] const char *name, [user_check] void *other);
        public int fill(long file, [user_check] int *out, int n);
    };
    untrusted { void wait(void); };
};"""
HINTS = """
handles.file = { type = "long", create = ["open"] }
calls.open = { returns = true, pointers.name = "string" }
calls.wait = { reads = [], writes = [], blocks = true, thread_bound = true }
[calls.fill]
reads = ["files[file]"]
writes = ["log"]
idempotent = { if_result = 0 }
harmless = true
pointers.out = { role = "out", count = "n" }
"""


def test_hints_are_shown_as_they_were_read(write):
    done = callfold("edl", write("e.edl", HINTED_EDL), "--hints", write("h.toml", HINTS))
    assert [line.strip() for line in done.stdout.splitlines()] == [
        "ECalls",
        "0  long open(const char* name, void* other)",
        "hint: always returns",
        "hint: its result: a handle (long)",
        "hint: name: string",
        "no role: other",
        "1  int fill(long file, int* out, int n)",
        "hint: reads files[file]; writes log",
        "hint: a repeat changes nothing, if it returned 0",
        "hint: harmless for any argument",
        "hint: file: a handle (long)",
        "hint: out: out, n × 4 bytes",
        "OCalls",
        "0  void wait(void)",
        "hint: reads nothing; writes nothing",
        "hint: may block",
        "hint: depends on its thread",
        "Handles",
        "long: created by open",
    ]


def test_json_has_the_hints_of_each_call(write):
    found = callfold_json("edl", write("e.edl", HINTED_EDL), "--hints", write("h.toml", HINTS))
    opening, filling = (call["hints"] for call in found["ecalls"])
    assert opening == {
        "effects": None,
        "returns": True,
        "harmless": False,
        "roles": {"name": "string"},
        "no_role": ["other"],
        "ocall": None,
    }
    assert (filling["effects"]["reads"], filling["roles"]) == (["files[file]"], {"out": "out"})
    assert found["handles"] == [{"type": "long", "create": ["open"], "destroy": [], "copy": []}]
