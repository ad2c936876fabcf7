"""SQLite in an enclave does the same under each rewrite of its OCalls, also when they fail."""

import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from callfold.examples import EXAMPLES
from callfold.examples.catalog import ROOT
from callfold.store import read_plan, read_trace
from callfold.toolchain.tools import compiler
from helpers.support import PROGRAMS, STRICT, callfold, callfold_json, needs_simulator

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.cpu_count() == 1, reason="a plan for one core has no hot OCalls"),
]

EXAMPLE = EXAMPLES["sqlite"]
TRACED_ORDERS, ORDERS = 20, 2
FAULTS = ("once", "from", "stat")  # tests/programs/failing_files.c says what each does
# The enclave may import only the C runtime's own symbols, and functions that just compute.
HARMLESS_IMPORT = re.compile(
    r"_ITM_\w+|__(cxa_finalize|gmon_start__|tls_get_addr|errno_location|stack_chk_fail)"
    r"|sgx_is_enclave_crashed"
    r"|(__)?mem(cmp|cpy|move|set)(_chk)?|str(n?cmp|c?spn|len|r?chr|tod)|wcslen|qsort"
    r"|a?(sin|cos|tan)h?|atan2|exp|log(2|10)?|pow|sqrt|fmod|trunc|ceil|floor"
)


class Outcome(NamedTuple):
    status: int
    printed: dict  # by database: the program's lines, among its system calls with effects
    files: dict


class Shop:
    """The example as its demo built it, with the library that prints and fails its system calls."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "a b"
        self.shown = callfold("demo", "sqlite", "-o", self.out).stdout
        self.library = folder / "failing_files.so"
        flags = ["-shared", "-fPIC", "-O2", "-D_GNU_SOURCE", *STRICT, "-o", self.library]
        subprocess.run([*compiler([]), *flags, PROGRAMS / "failing_files.c"], check=True)

    def run(self, wrapper, names, orders=ORDERS, built=None):
        """Runs the program on new databases. Returns its outcome, and what callfold said."""
        data, built = Path(tempfile.mkdtemp(dir=self.folder)), built or self.out
        command = [built / "app", built / "enclave.signed.so", str(orders)]
        command += [data / name for name in names]
        environment = os.environ | {"LD_PRELOAD": str(self.library), "FAILING_FOLDER": str(data)}
        if wrapper:
            done = callfold(*wrapper, "--", *command, env=environment, status=None)
        else:
            done = subprocess.run(
                command, env=environment, capture_output=True, text=True, check=False
            )
        parts = (part.splitlines() for part in done.stdout.split("> ")[1:])
        files = {file.name: file.read_bytes() for file in data.iterdir()}
        shutil.rmtree(data)
        return Outcome(done.returncode, {p[0]: p[1:] for p in parts}, files), done.stderr


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("sqlite"))


@pytest.fixture(scope="module")
def recorded(shop):
    """A trace with no hints, and the lines that its run printed. There is no point 0 to fail."""
    trace = shop.folder / "trace.db"
    record = ["record", "-o", trace, "--edl", EXAMPLE.edl, "--payloads", "--lossless"]
    outcome, said = shop.run(record, ["once-0.db"], TRACED_ORDERS)
    assert outcome.status == 0, said
    space_evenly(trace)
    return trace, outcome.printed["once-0.db"]


def space_evenly(trace):
    """Puts 2 µs between events, since a busy machine would make the calls too slow for a worker."""
    with closing(sqlite3.connect(trace)) as db, db:
        calls = db.execute("SELECT id, start, start + duration FROM calls").fetchall()
        events = sorted(time for _, *times in calls for time in times)
        even = {time: events[0] + 2000 * rank for rank, time in enumerate(events)}
        rows = [(even[start], even[end] - even[start], key) for key, start, end in calls]
        db.executemany("UPDATE calls SET start = ?, duration = ? WHERE id = ?", rows)


@pytest.fixture(scope="module")
def source(shop):
    """A copy of the example with no hints file."""
    for name in ("sqlite", "common"):
        ignored = shutil.ignore_patterns("*.hints.toml")
        shutil.copytree(ROOT / name, shop.folder / "source" / name, ignore=ignored)
    return shop.folder / "source/sqlite"


def suggest(trace, source, plan, *options):
    example = replace(EXAMPLE, edl=source / EXAMPLE.edl.name)
    callfold("suggest", trace, *example.suggest_options(), *options, "-o", plan)
    return plan


@pytest.fixture(scope="module")
def unhinted_plan(shop, recorded, source):
    return suggest(recorded[0], source, shop.folder / "unhinted.toml")


@pytest.fixture(scope="module")
def hinted_plan(shop, recorded, source):
    return suggest(recorded[0], source, shop.folder / "hinted.toml", "--hints", EXAMPLE.hints)


def switched_on(plan):
    return {each.kind: each for each in read_plan(plan).suggestions if each.enabled}


@pytest.fixture(scope="module")
def plain(shop):
    """The plain program's outcome with no fault, and with each fault at each point."""
    healthy = shop.run([], ["once-0.db"])[0].printed["once-0.db"]
    points = range(1, 1 + len(system_calls(healthy)))
    names = ["once-0.db", *(f"{fault}-{point}.db" for fault in FAULTS for point in points)]
    outcome = shop.run([], names)[0]
    assert list(outcome.printed) == names
    return outcome


def system_calls(printed):
    return [line.split()[1] for line in printed if line.startswith("* ")]


def assert_same(outcome, plain):
    """Compares one database at a time, so that a failure names its point and is short."""
    for name, printed in plain.printed.items():
        assert outcome.printed.get(name) == printed, name
    names = outcome.files.keys() | plain.files.keys()
    assert [name for name in names if outcome.files.get(name) != plain.files.get(name)] == []
    assert outcome.status == plain.status


def folded(said):
    """Returns how many OCalls took each way, from the summary of `run`."""
    found = re.findall(r"([\d,]+) (posted|answered ahead|through the worker)", said)
    return Counter({way: int(count.replace(",", "")) for count, way in found})


def test_the_demo_places_its_orders_and_replays_alike(shop):
    assert "integrity_check=ok\nplaced 50 of 50 orders\n" in shop.shown
    assert re.search(r"^plan .* same$", shop.shown, re.MULTILINE)
    with closing(sqlite3.connect(shop.out / "orders.db")) as db:
        assert db.execute("SELECT count(*) FROM orders").fetchone() == (50,)


def test_a_relative_path_works_and_bad_arguments_are_refused(shop, tmp_path):
    def run(*arguments):
        command = [shop.out / "app", shop.out / "enclave.signed.so", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)
        return done.returncode, done.stdout + done.stderr

    assert run("1", "shop.db")[0] == 0
    assert [file.name for file in tmp_path.iterdir()] == ["shop.db"]
    status, said = run("1", "missing/shop.db")
    assert (status, "unable to open database file" in said) == (1, True)
    status, said = run("many", "shop.db")
    assert (status, "usage" in said) == (2, True)


@needs_simulator
def test_the_enclave_imports_nothing_that_could_reach_a_file(shop):
    command = ["nm", "--dynamic", "--undefined-only", shop.out / "enclave.signed.so"]
    listed = subprocess.check_output(command, text=True).splitlines()
    imports = [line.split()[-1].partition("@")[0] for line in listed]
    assert "memcpy" in imports
    assert [name for name in imports if not HARMLESS_IMPORT.fullmatch(name)] == []


def test_each_system_call_is_one_ocall(recorded):
    trace, printed = recorded
    ocalls = Counter(call.name.removeprefix("ocall_") for call in read_trace(trace).calls)
    made = Counter(system_calls(printed))
    assert set(made) == {"open", "close", "lseek", "read", "write", "fsync", "fcntl", "unlink"}
    made.update(["open", "read", "close"])  # SQLite reads its seed from outside the folder
    assert made == {name: ocalls[name] for name in made}


def test_a_chain_is_offered_for_the_seek_and_not_for_the_write(unhinted_plan):
    offered = [each for each in read_plan(unhinted_plan).suggestions if each.kind == "chain"]
    assert [each.calls for each in offered] == [["ocall_lseek"]]


def test_post_and_answer_ahead_need_no_hints(unhinted_plan):
    on = switched_on(unhinted_plan)
    assert "chain" not in on
    assert on["post"].calls == ["ocall_print"]
    assert set(on["answer"].calls) == {"ocall_stat", "ocall_fstat", "ocall_getpid"}
    assert (on["post"].basis, on["answer"].basis) == ("derived", "derived")


def test_each_rewrite_saves_exactly_the_transitions_that_were_predicted(recorded, hinted_plan):
    result = callfold_json("replay", recorded[0], hinted_plan, "--rounds", 1)
    saved = {}
    for variant in result["variants"][1:]:
        for each in (variant, *variant["suggestions"]):
            assert each["transitions_saved"] == each["predicted_transitions_saved"], variant["name"]
        saved[variant["name"]] = variant["transitions_saved"]
    on = switched_on(hinted_plan)
    assert all(saved[f"{on[kind].id} {kind}"] > 0 for kind in ("post", "answer", "chain"))


def test_each_point_fails_and_leaves_only_whole_transactions(plain, tmp_path):
    """The other tests compare their files with these, byte for byte."""
    for name, content in plain.files.items():
        (tmp_path / name).write_bytes(content)
    orders_kept = set()
    for name, printed in plain.printed.items():
        if not name.startswith(("stat", "once-0")):
            assert any(line.endswith(" fails") for line in printed), name
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute("PRAGMA synchronous = OFF")
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)], name
            if db.execute("SELECT * FROM sqlite_schema").fetchall():
                ordered = db.execute(
                    "SELECT item, sum(amount) FROM orders GROUP BY item"
                ).fetchall()
                assert ordered == db.execute("SELECT * FROM sold").fetchall(), name
                (kept,) = db.execute("SELECT count(*) FROM orders").fetchone()
                assert kept >= int(printed[-1].split()[1]), f"{name} lost an order that was placed"
                orders_kept.add(kept)
    assert orders_kept == set(range(ORDERS + 1))
    for fault in FAULTS:
        lines = (line for name in plain.printed if fault in name for line in plain.printed[name])
        assert any("disk I/O error" in line for line in lines), fault


# A worker takes OCalls only if it has a core, so no test can count on any going through it.
WAYS = {"post": "posted", "answer": "answered ahead", "chain": "posted", "switchless": None}


@pytest.mark.parametrize("kind", WAYS)
def test_one_rewrite_changes_nothing_at_any_point(shop, hinted_plan, plain, kind):
    (rewrite,) = (
        each
        for each in read_plan(hinted_plan).suggestions
        if each.kind == kind and not each.needs and each.calls[0].startswith("ocall_")
    )
    outcome, said = shop.run(["run", hinted_plan, "--only", rewrite.id], plain.printed)
    assert_same(outcome, plain)
    assert set(folded(said)) - {"through the worker"} == {WAYS[kind]} - {None}, said


@pytest.mark.parametrize("which", ["unhinted_plan", "hinted_plan"])
def test_a_whole_plan_changes_nothing_at_any_point(shop, plain, which, request):
    outcome, said = shop.run(["run", request.getfixturevalue(which)], plain.printed)
    assert_same(outcome, plain)
    assert {"posted", "answered ahead"} <= set(folded(said)), said


@pytest.mark.parametrize(
    ("which", "rules"),
    [
        ("unhinted_plan", {"POST", "ANSWER"}),
        ("hinted_plan", {"POST", "ANSWER", "CHAIN", "SWITCHLESS"}),
    ],
)
def test_a_patch_changes_nothing_at_any_point(shop, source, plain, which, rules, request, tmp_path):
    plan, copy = request.getfixturevalue(which), tmp_path / "source/sqlite"
    callfold("patch", plan, "-o", tmp_path / "fold.patch")
    shutil.copytree(source.parent, copy.parent)
    subprocess.run(["patch", "-p1", "-i", tmp_path / "fold.patch"], cwd=copy, check=True)
    assert rules <= set(re.findall(r"HOTCALL_([A-Z]+)", (copy / "sqlite_rules.h").read_text()))
    app_sources = [copy / each.name for each in EXAMPLE.app_sources]
    example = replace(EXAMPLE, edl=copy / EXAMPLE.edl.name, app_sources=app_sources)
    callfold("build", *example.build_options(), "-o", tmp_path / "built")

    assert_same(shop.run([], plain.printed, built=tmp_path / "built")[0], plain)
    said = shop.run(["run", plan], ["once-0.db"], TRACED_ORDERS, tmp_path / "built")[1]
    assert {"posted", "answered ahead"} <= set(folded(said)), said
