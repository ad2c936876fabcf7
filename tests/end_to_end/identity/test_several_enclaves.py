"""An EDL is given to its own enclave, and only that one is folded."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from callfold.paths import file_digest
from callfold.store import read_plan, read_trace, write_plan
from callfold.toolchain import EnclaveSpec, build_app, build_enclave, select_backend, tools
from helpers.plain_enclave import build_plain_enclave, signed_again
from helpers.support import PROGRAMS, callfold

pytestmark = pytest.mark.slow

QUOTING = PROGRAMS / "quoting"


@pytest.fixture(scope="module")
def attest(tmp_path_factory):
    """The ledger's arguments for three quotes, from a stripped library and a stripped enclave."""
    folder, backend = tmp_path_factory.mktemp("quoting"), select_backend()
    spec = EnclaveSpec(QUOTING / "quoting.edl", [QUOTING / "enclave.c"])
    enclave = build_plain_enclave(spec, folder / "built")
    flags = ["-shared", "-fPIC", "-s", "-fvisibility=hidden"]
    flags += tools.include_flags([enclave.parent, *backend.include_dirs])
    sources = [QUOTING / "library.c", enclave.with_name("quoting_u.c")]
    command = [*tools.compiler([]), *flags, *sources, *backend.app_ldflags]
    subprocess.run([*command, "-o", folder / "library.so"], check=True)
    return "attest", folder / "library.so", signed_again(enclave, folder / "signed", stripped=True)


def with_stripped(ledger, folder, *parts):
    if "app" in parts:
        subprocess.run(["strip", ledger.app, "-o", folder / "app"], check=True)
        ledger = replace(ledger, app=folder / "app")
    if "enclave" in parts:
        ledger = replace(ledger, enclave=signed_again(ledger.enclave, folder, stripped=True))
    return ledger


def described(trace):
    return [enclave.path for enclave in read_trace(trace).enclaves if enclave.layout]


@pytest.mark.parametrize("stripped", ["", "app", "enclave"])
@pytest.mark.parametrize("quotes_first", [True, False])
def test_a_quoting_enclave_does_not_get_the_edl(ledger, attest, tmp_path, stripped, quotes_first):
    program = with_stripped(ledger, tmp_path, stripped)
    trace, plan, own = tmp_path / "trace.db", tmp_path / "plan.toml", ("busy", program.enclave)
    arguments = (*attest, *own) if quotes_first else (*own, *attest)
    said = program.record(trace, *arguments, options=["--lossless"]).stderr
    assert f"no EDL describes {attest[2]}" in said
    assert described(trace) == [str(program.enclave)]
    quotes = [call for call in read_trace(trace).calls if not call.function.enclave.layout]
    assert [(call.name, call.arguments) for call in quotes] == [("ecall_0", b"")] * 3

    callfold("suggest", trace, "--source", program.source, "-o", plan)
    assert read_plan(plan).enclaves == (file_digest(program.enclave),)
    done = callfold("run", plan, "--", program.app, *arguments)
    assert done.stdout == program.run(*arguments)
    assert "410 ECalls took" in done.stderr


def test_the_programs_own_proxies_are_enough_to_keep_the_edl_from_it(ledger, attest, tmp_path):
    assert "its proxies are in" in ledger.record(tmp_path / "trace.db", *attest).stderr
    assert described(tmp_path / "trace.db") == []


def test_a_wholly_stripped_program_gets_the_edl_only_for_a_single_enclave(ledger, attest, tmp_path):
    program = with_stripped(ledger, tmp_path, "app", "enclave")
    alone, both, plan = (tmp_path / name for name in ("alone.db", "both.db", "plan.toml"))
    own = "busy", program.enclave
    program.record(alone, *own, *own, options=["--lossless"])
    callfold("suggest", alone, "--source", program.source, "-o", plan)
    done = callfold("run", plan, "--", program.app, *attest, *own)
    assert (done.stdout, "410 ECalls took" in done.stderr) == (program.run(*attest, *own), True)

    assert "several stripped enclaves" in program.record(both, *attest, *own).stderr
    assert described(both) == []


def test_files_in_which_a_quoting_enclave_has_the_edl_do_not_fold_it(
    ledger, planned, attest, tmp_path
):
    """Earlier releases wrote such traces and plans."""
    trace, plan = tmp_path / "trace.db", tmp_path / "plan.toml"
    arguments = *attest, "busy", ledger.enclave
    files = file_digest(ledger.enclave), file_digest(attest[2])
    write_plan(
        replace(read_plan(planned[1]), enclaves=files, image_digest="", code_digest=""), plan
    )
    done = callfold("run", plan, "--", ledger.app, *arguments)
    assert (done.stdout, "410 ECalls took" in done.stderr) == (ledger.run(*arguments), True)

    ledger.record(trace, *arguments, options=["--lossless"])
    with closing(sqlite3.connect(trace)) as db, db:
        db.execute("UPDATE enclaves SET interface = 1")
    callfold("suggest", trace, "--source", ledger.source, "-o", plan)
    assert read_plan(plan).enclaves == files[:1]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """A program with two enclaves whose EDLs have the same shape, and whose source is together."""
    folder = tmp_path_factory.mktemp("twins")
    source = shutil.copytree(PROGRAMS / "twins", folder / "source")
    shutil.copy(PROGRAMS / "host.h", folder)
    return source, build_twins(source, folder)


def build_twins(source, folder):
    meter = build_plain_enclave(
        EnclaveSpec(source / "meter.edl", [source / "meter.c"]), folder / "m"
    )
    bank = build_enclave(EnclaveSpec(source / "bank.edl", [source / "bank.c"]), folder / "b")
    app = build_app([source / "app.c", meter.with_name("meter_u.c")], bank, [f"-I{meter.parent}"])
    return app, bank.enclave, meter


@pytest.mark.parametrize("edls", [["bank"], ["bank", "meter"], ["meter", "bank"]])
def test_with_two_edls_the_plan_is_for_the_busiest_enclave(twins, tmp_path, edls):
    source, command = twins
    trace, plan = tmp_path / "trace.db", tmp_path / "plan.toml"
    options = [word for name in edls for word in ("--edl", source / f"{name}.edl")]
    expected = callfold("record", *options, "--lossless", "-o", trace, "--", *command).stdout
    assert len(described(trace)) == len(edls)
    callfold("suggest", trace, "--source", source, "-o", plan)
    assert not any("meter_" in call for each in read_plan(plan).rewrites for call in each.calls)

    done = callfold("run", plan, "--", *command)
    assert (done.stdout, f"{command[2]} is not folded" in done.stderr) == (expected, True)
    assert int(done.stderr.partition(" took ")[2].split()[0]) < 100
    callfold("replay", trace, plan, "--rounds", 1, "--total")

    patched = shutil.copytree(source, tmp_path / "source")
    shutil.copy(PROGRAMS / "host.h", tmp_path)
    callfold("patch", plan, "--source", patched, "--apply", cwd=tmp_path)
    done = subprocess.run(
        build_twins(patched, tmp_path), capture_output=True, text=True, check=True
    )
    assert done.stdout == expected


def test_without_debug_information_each_edl_still_finds_its_own_enclave(twins, tmp_path):
    source, (app, *enclaves) = twins
    copies = [signed_again(each, tmp_path / each.parent.name, stripped=True) for each in enclaves]
    options = ["--edl", source / "meter.edl", "--edl", source / "bank.edl"]
    for how, expected in (("-g", {"b": "balance", "m": "meter_read"}), ("-s", {})):
        subprocess.run(["strip", how, app, "-o", tmp_path / "app"], check=True)
        callfold("record", *options, "-o", tmp_path / f"{how}.db", "--", tmp_path / "app", *copies)
        found = (e for e in read_trace(tmp_path / f"{how}.db").enclaves if e.layout)
        assert {e.path.split("/")[-2]: e.layout.ecalls[0].name for e in found} == expected


def test_a_namesake_in_the_other_enclave_does_not_make_a_call_pure(tmp_path):
    source = shutil.copytree(PROGRAMS / "twins", tmp_path / "source")
    shutil.copy(PROGRAMS / "host.h", tmp_path)
    look_up = "int look_up(int *value);\nint look_up(int *value) { return %s; }\n"
    bank = (source / "bank.c").read_text()
    bank = bank.replace("return values[account & 7];", "return look_up(&values[account & 7]);")
    rare_fee = "*value > 1000 ? --*value : *value"
    (source / "bank.c").write_text(look_up % rare_fee + bank)
    (source / "meter.c").write_text(look_up % "*value" + (source / "meter.c").read_text())
    trace, plan = tmp_path / "trace.db", tmp_path / "plan.toml"
    edls = "--edl", source / "bank.edl", "--edl", source / "meter.edl"
    callfold("record", *edls, "--lossless", "-o", trace, "--", *build_twins(source, tmp_path))
    callfold("suggest", trace, "--source", source, "-o", plan)
    assert [memo.call for memo in read_plan(plan).memos if memo.enabled] == []
