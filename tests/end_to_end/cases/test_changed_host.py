"""A rewrite of OCalls rests on the host's source, so it holds only while that is as it was."""

from helpers.folding_case import TRACED, Case, lines
from helpers.support import callfold

EDL = """
    trusted { public void count(int n); };
    untrusted { void say(int number); };
"""
ENCLAVE = "void count(int n) { for (int i = 0; i < n; i++) say(i); }"
APP = r"""
    void say(int number) { printf("%d\n", number); }

    static void work(int untraced) { check(count(eid, 500 + untraced)); }
"""
NOT_FOLDED = "no OCall is folded"


def test_no_ocall_is_folded_once_the_hosts_source_has_changed(tmp_path):
    case = Case(tmp_path, edl=EDL, enclave=ENCLAVE, app=APP)
    assert "post say" in case.on()
    # The patch has changed app.c, which is no news to the program that was built from it.
    patched = callfold("run", case.plan, "--", *case.patched_command, TRACED)
    assert NOT_FOLDED not in patched.stderr
    assert "500 posted" in patched.stderr

    app = case.src / "app.c"
    app.write_text(f"{app.read_text()}\nint added;\n")
    plain = callfold("run", case.plan, "--", *case.plain_command, TRACED)
    assert plain.stdout == lines(range(500))
    assert f"{NOT_FOLDED}: {app} has changed" in plain.stderr
    assert "posted" not in plain.stderr
