"""Guesses and origins, which only a patch has, on tests/programs/shelves."""

import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import pytest

from callfold.errors import CallfoldError
from callfold.store import read_plan, read_trace, write_plan
from callfold.suggest.patch import SourceOptions, make_patch
from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from callfold.ui.commands.patch import RUNTIME
from helpers.support import PROGRAMS, STRICT, callfold

QUIET = {**os.environ, "HOTCALL_ROUTE": "ordinary", "HOTCALL_DEADLINE_US": "0"}


class Shelves:
    def __init__(self, folder, patch=None):
        self.tree = shutil.copytree(PROGRAMS / "shelves", folder / "shelves")
        shutil.copy(PROGRAMS / "host.h", folder)
        if patch:
            subprocess.run(["patch", "-s", "-p1"], input=patch.text, cwd=self.tree, check=True)
        spec = EnclaveSpec(self.tree / "shelves.edl", [self.tree / "enclave.c"], cflags=STRICT)
        self.app = build_app([self.tree / "app.c"], build_enclave(spec, folder / "out"), STRICT)
        self.trace, self.plan = folder / "trace.db", folder / "plan.toml"

    def record(self, *arguments):
        """What it prints, and its transitions."""
        known = ["--edl", self.tree / "shelves.edl", "--hints", self.tree / "shelves.hints.toml"]
        options = ["-f", "--lossless", "-o", self.trace, *known]
        done = callfold("record", *options, "--", self.app, *arguments, env=QUIET)
        return done.stdout, Counter(call.name for call in read_trace(self.trace).calls)

    def suggest(self):
        self.record()
        shown = callfold("suggest", self.trace, "-o", self.plan, "--all").stdout
        self.advice = " ".join(shown.split())


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    shelves = Shelves(tmp_path_factory.mktemp("plain"))
    shelves.suggest()
    return shelves


@pytest.fixture(scope="module")
def plan(plain):
    return read_plan(plain.plan)


@pytest.fixture(scope="module")
def patched(plain, plan, tmp_path_factory):
    """With the plan's queue and cache, and these too."""

    def build(*rewrites):
        ids = [rewrite.id for rewrite in (*plan.defers, *plan.memos, *rewrites)]
        patch = make_patch(plan, SourceOptions(plain.tree, RUNTIME), ids)
        assert {outcome.status for outcome in patch.outcomes} == {"patched"}
        return Shelves(tmp_path_factory.mktemp("patched"), patch)

    return build


def test_a_guess_is_off_and_says_what_it_assumes(plain, plan):
    (guess,) = plan.patching.guesses
    assert (guess.after, set(guess.watch)) == ("item_new", {"item_put", "item_take"})
    assert str(guess.fetch[0].arguments["stamp"]) == "latest stamp + 1"
    assert "item_new fetches item_place(item = return, stamp = latest stamp + 1)" in plain.advice
    assert "item_place does no harm with any `stamp`" in plain.advice
    patch = make_patch(plan, SourceOptions(plain.tree, RUNTIME))
    assert [o.status for o in patch.outcomes if o.rewrite is guess] == ["off"]
    assert b"HOTCALL_LATEST" not in patch.text
    said = callfold("patch", plain.plan, "--source", plain.tree).stderr
    assert f"suggestion {guess.id}: needs your approval of harmless:item_place" in said


def test_a_guess_saves_a_transition_if_it_is_right_and_changes_nothing_if_not(plain, plan, patched):
    guessing = patched(*plan.patching.guesses)
    for step in (1, 2):
        (printed, made), (printed_after, made_after) = plain.record(step), guessing.record(step)
        assert printed_after == printed
        assert made_after["item_place"] == (0 if step == 1 else made["item_place"])


def test_a_writer_spares_the_other_shelves_whoever_made_its_handle(plain, plan, patched):
    (origin,) = plan.patching.origins
    assert origin.others == {"item_copy": "item", "item_for_next_shelf": ""}
    assert origin.ends["item_free"] == "item"
    (printed, made), (_, made_without) = patched(origin).record(), patched().record()
    assert printed == plain.record()[0]
    assert made.total() < 0.65 * made_without.total()


def test_verify_finds_a_rule_that_was_edited_out_of_a_patch(plain, plan, tmp_path):
    (memo,) = plan.memos
    patch = make_patch(plan, SourceOptions(plain.tree, RUNTIME), [memo.id])
    edited = re.sub(rb"HOTCALL_STALE\(shelf_count, item_put.*", b"", patch.text)
    app = Shelves(tmp_path, replace(patch, text=edited)).app
    done = callfold("run", plain.plan, "--verify", "--", app, status=1)
    assert done.stdout == plain.record()[0]
    assert f"suggestion {memo.id} (memoize) failed, and is now off: shelf_count gave" in done.stderr


def test_an_origin_without_its_cache_is_left_out(plain, plan):
    ids = [plan.defers[0].id, plan.patching.origins[0].id]
    patch = make_patch(plan, SourceOptions(plain.tree, RUNTIME), ids)
    assert [outcome.status for outcome in patch.outcomes] == ["patched", "covered"]


def test_no_origin_that_the_trace_denies(tmp_path):
    shelves = Shelves(tmp_path)
    hints = shelves.tree / "shelves.hints.toml"
    hints.write_text(
        hints.read_text().replace('"item_copy"]', '"item_copy", "item_for_next_shelf"]')
    )
    shelves.suggest()
    assert "an answer of shelf_count changed" in shelves.advice
    assert not read_plan(shelves.plan).patching.origins


def test_they_survive_writing_and_reading(plain, plan, tmp_path):
    write_plan(plan, tmp_path / "again.toml")
    assert (tmp_path / "again.toml").read_text() == plain.plan.read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("latest stamp", "latest stmp", "item_put has no parameter 'stmp'; did you mean 'stamp'"),
        ('"latest stamp + 1"', "1", 'must take "latest PARAMETER" of just one parameter'),
        ('watch = ["', 'watch = ["item_free", "', "item_free has no parameter 'stamp'"),
        ('item = "return"', 'item = "latest stamp"', "'item' picks what item_place looks at"),
        ('kind = "guess"', 'kind = "origin"', "'kind'"),
        ('handle = "item"', 'handle = "stamp"', "'stamp' of item_put is no item_t"),
        ('handle = "item"', 'handle = "return"', "takes a parameter of item_put"),
        ('item_copy = "item"', 'item_copy = "itm"', "item_copy has no parameter 'itm'"),
        ("others.item_copy", "others.item_new", "item_new is the creator itself"),
        ('creator = "item_new"', 'creator = "item_free"', "item_free has no result"),
        ('shelf = "shelf" }', 'shelf = "item" }', "item_new has no parameter 'item'"),
    ],
)
def test_a_mistake_in_the_plan_is_named(plain, tmp_path, old, new, message):
    head, cut, tail = plain.plan.read_text().partition("[[patch.guess]]")
    (tmp_path / "plan.toml").write_text(head + cut + tail.replace(old, new, 1))
    with pytest.raises(CallfoldError, match=r"plan\.toml:\d+: .*" + re.escape(message)):
        read_plan(tmp_path / "plan.toml")
