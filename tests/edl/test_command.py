import pytest

from support import callfold, callfold_json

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
