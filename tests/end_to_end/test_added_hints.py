"""Hints that are given after the recording, on a real program."""

import pytest

from helpers.patching import Project
from helpers.support import callfold, callfold_json

FILES = {
    "e.edl": """enclave {
    include "e.h"
    trusted {
        public int get(int key);
        public long add([user_check] const char *word);
        public void put([user_check] const char *word);
        public long divide(int by);
        public item_t make(int value);
        public void drop(item_t item);
    };
};
""",
    "e.h": "typedef long item_t;\n",
    "enclave.c": """#include <stdlib.h>
#include <string.h>
#include "e_t.h"
static int table[256];
static long sum, live;
int get(int key) { return table[key & 255] + key; }
long add(const char *word) { return sum = sum % 1000 * 3 + (word ? (long)strlen(word) : 7); }
void put(const char *word) { sum += word ? word[0] : 0; }
long divide(int by) { if (!by) abort(); return sum += 1000 / by; }
item_t make(int value) { return ++live + value; }
void drop(item_t item) { live -= item > 0; }
""",
    "app.c": """#include <stdio.h>
#include "e_u.h"
#include "sgx_urts.h"

static sgx_enclave_id_t eid;
static const char *const words[] = {"a", "bb", "ccc", "dddd"};

static long add_words(int n)
{
    long total = 0, sum = 0;
    for (int i = 0; i < n; i++) {
        add(eid, &sum, words[i & 3]);
        total += sum;
    }
    return total;
}

static long add_refilled(int n)
{
    char word[32];
    long total = 0, sum = 0;
    for (int i = 0; i < n; i++) {
        snprintf(word, sizeof word, "%d", i * i);
        add(eid, &sum, word);
        total += sum;
    }
    return total;
}

static void put_words(int n)
{
    for (int i = 0; i < n; i++) {
        put(eid, words[i & 3]);
    }
}

/* A handler could read this after an abort, so the graph needs `divide` to return. */
long quotients;

static long divide_all(int n)
{
    long sum = 0;
    for (int i = 0; i < n; i++) {
        divide(eid, &sum, i + 1);
        quotients += sum;
    }
    return quotients;
}

static long make_items(int n)
{
    long total = 0;
    for (int i = 0; i < n; i++) {
        int value = 0;
        item_t item = 0;
        get(eid, &value, i);
        make(eid, &item, i);
        total += value;
        divide(eid, &item, (int)(total % 7) + 1);
        total += item;
    }
    return total;
}

int main(int argc, char **argv)
{
    if (argc < 2 || sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL))
        return 1;
    printf("%ld\\n", add_words(50));
    printf("%ld\\n", add_refilled(50));
    put_words(50);
    printf("%ld\\n", divide_all(50));
    printf("%ld\\n", make_items(50));
    return 0;
}
""",
    "hints.toml": 'calls.add.pointers.word = "string"\n',
}
HANDLE = 'handles.item = { type = "item_t", create = ["make"], destroy = ["drop"] }'


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("added_hints"), FILES, "-fno-inline")


def bundles_on(advice):
    return {function for function, bundle in advice["bundles"].items() if bundle["enabled"]}


def test_a_suggested_line_turns_its_bundle_on_without_another_recording(project):
    before = project.suggest()
    lines = {hint["call"]: hint for hint in before["missing_hints"]["lines"]}
    assert lines["divide"] == {
        "call": "divide",
        "line": "calls.divide = { returns = true }",
        "transitions_saved": 49,
        "by_preload": 0,
        "by_patch": 49,
        "needs_recording": False,
    }
    assert lines["put"]["line"] == 'calls.put = { pointers = { word = "string" } }'
    assert (lines["put"]["by_preload"], lines["put"]["needs_recording"]) == (50, True)
    after = project.suggest("--add-hint", lines["divide"]["line"])
    assert bundles_on(after) - bundles_on(before) == {"divide_all"}
    assert after["bundles"]["divide_all"]["gain"]["transitions_saved"] == 49


def test_the_text_has_each_line_whole_and_passes_added_hints_on(project):
    options = ["--source", project.src, "-o", project.plan, "--add-hint", HANDLE]
    done = callfold("suggest", project.trace, *options, "--all")
    line = (
        "\ncalls.divide = { returns = true }\n    saves 49 more transitions by patch, predicted\n"
    )
    assert line in done.stdout
    assert f"--add-hint '{HANDLE}'" in done.stderr


def test_a_handle_does_not_turn_off_the_graph_of_a_loop_that_creates_one(project):
    assert "make_items" in bundles_on(project.suggest())
    bundle = project.suggest("--add-hint", HANDLE)["bundles"]["make_items"]
    assert bundle["enabled"]
    assert [need["optional"] for need in bundle["needs"] if need["name"] == "undoable:make"] == [
        True
    ]


def test_a_file_of_hints_replaces_those_in_the_trace(project, tmp_path):
    (hints := tmp_path / "hints.toml").write_text("calls.divide.returns = true\n")
    assert bundles_on(project.suggest("--hints", hints)) == {"divide_all", "make_items"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('calls.put.pointers.word = "string"', "role of 'word' in put describes: record again"),
        ('calls.add.pointers.word = { role = "in", size = 2 }', "record again"),
        ("calls.divid.returns = true", "--add-hint:1: calls: the EDL has no call 'divid'; did you"),
        ("calls.divide = {", "--add-hint:1:"),
        ("calls.divide.writes = []", "'reads' is missing"),
    ],
)
def test_a_line_that_cannot_be_applied_is_refused(project, line, message):
    done = callfold("suggest", project.trace, "--add-hint", line, "--json", status=1)
    assert message in done.stderr


def test_replay_takes_the_same_lines(tmp_path):
    ignoring = FILES["enclave.c"].replace("sum += word ? word[0] : 0;", "sum += word != NULL;")
    project = Project(tmp_path, FILES | {"enclave.c": ignoring})
    recording = ["-f", "-o", project.trace, "--edl", project.src / "e.edl", "--payloads"]
    callfold("record", *recording, "--hints", project.src / "hints.toml", "--", *project.command())
    line = (
        'calls.put = { reads = [], writes = ["sum"], returns = true, pointers.word = "identity" }'
    )
    callfold("suggest", project.trace, "-o", project.plan, "--add-hint", line)
    replay = ["replay", project.trace, project.plan, "--enabled", "--total", "--rounds", 1]
    assert "give it a role" in callfold(*replay, status=1).stderr
    plain, *_, folded = callfold_json(*replay, "--add-hint", line)["variants"]
    assert plain["transitions"] - folded["transitions"] == 50


def test_a_graph_passes_user_check_strings(tmp_path):
    project = Project(tmp_path, FILES, "-fno-inline")
    assert bundles_on(project.suggest()) == {"add_words", "make_items"}
    printed, transitions = project.patched()
    assert (printed, project.before - transitions) == (project.printed, 49 + 49)
