"""Each function of tests/programs/meddling is patched soundly, or left alone with its reason."""

import shutil
import subprocess

import pytest

from callfold.store import Bundle, read_plan
from callfold.suggest.patch import SourceOptions, make_patch
from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from callfold.ui.commands.patch import RUNTIME
from helpers.patching import with_bundles_on
from helpers.support import PROGRAMS, STRICT, callfold

# The enclave's source is not read, and only stirring in 45 makes an OCall.
CALLS = ("stir", "feed", "fetch", "fill")
VOUCHED = [f"{kind}:{call}" for kind in ("always-returns", "self-contained") for call in CALLS]
VERDICTS = {
    "reads_what_an_ocall_writes": ("declined", "`n_told` is shared with the OCall tell"),
    "ends_by_an_ocall": ("declined", "`n_told` is shared with the OCall tell"),
    "fills_an_array_parameter": ("patched", ""),
    "may_leave_in_its_header": ("declined", "the loop's header cannot run ahead"),
    "moves_on_in_a_macro": ("declined", "a macro moves the loop on"),
    "acts_on_an_edge": ("declined", "changes between the calls"),
    "changes_its_enclave": ("declined", "more than one enclave"),
    "has_a_hidden_flag": ("declined", "`is_high` is out of scope there"),
    "writes_into_a_union": ("declined", "changes between the calls"),
    "asks_for_its_enclave": ("declined", "more than one enclave"),
    "sends_from_its_header": ("patched", ""),
    "scrambles_for_long": ("patched", ""),
    "has_a_wary_wrapper": ("patched", ""),
    "exits_inside_a_cast": ("needs-yes", "no-exit (the program may end at app.c:"),
    "checks_a_size_first": ("patched", ""),
    "passes_through_void": ("patched", ""),
    "is_given_its_values": ("patched", ""),
    "declares_for_its_body": ("patched", ""),
}


def copy(folder):
    shutil.copy(PROGRAMS / "host.h", folder)
    return shutil.copytree(PROGRAMS / "meddling", folder / "src")


def build(tree):
    spec = EnclaveSpec(tree / "meddling.edl", [tree / "enclave.c"], cflags=STRICT)
    flags = [*STRICT, "-fno-inline", "-fno-optimize-sibling-calls"]
    return build_app([tree / "app.c"], build_enclave(spec, tree.with_name("built")), flags)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The program, and its patch."""
    tree = copy(tmp_path_factory.mktemp("meddling"))
    app, trace, plan = build(tree), tree.with_name("trace.db"), tree.with_name("plan.toml")
    callfold("record", "--lossless", "-o", trace, "--edl", tree / "meddling.edl", "--", app, 30, 16)
    callfold("suggest", trace, "-o", plan)
    return app, make_patch(with_bundles_on(read_plan(plan), VOUCHED), SourceOptions(tree, RUNTIME))


@pytest.mark.parametrize("function", VERDICTS)
def test_verdict(made, function):
    bundles = (each for each in made[1].outcomes if isinstance(each.rewrite, Bundle))
    outcome = next(each for each in bundles if each.rewrite.function == function)
    status, reason = VERDICTS[function]
    assert outcome.status == status, outcome.reason
    assert reason in outcome.reason


def test_the_patched_program_does_the_same_with_other_sizes(made, tmp_path):
    (app, patch), tree = made, copy(tmp_path)
    subprocess.run(["patch", "-s", "-p1"], input=patch.text, cwd=tree, check=True)
    patched = build(tree)
    for arguments in (["1", "64"], ["90", "100000000"], ["60", "-1"]):
        before, after = (subprocess.check_output([each, *arguments]) for each in (app, patched))
        assert after == before
