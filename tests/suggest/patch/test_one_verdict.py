"""For each form of graph, `suggest` predicts the transitions that `replay` and the patch make."""

import sqlite3
from contextlib import closing

import pytest

from callfold.store import read_plan
from helpers.patching import Project
from helpers.support import callfold_json

EDL = """enclave { trusted {
    public unsigned get(unsigned key);
    public unsigned mix(unsigned value);
    public void set(unsigned key, unsigned value);
    public void count(unsigned value);
    public void spell(unsigned key, [out] unsigned letters[4]);
}; };"""
ENCLAVE = """#include "e_t.h"
static unsigned table[8192], state;
unsigned get(unsigned key) { return table[key % 8192] + key; }
unsigned mix(unsigned value) { return state = state * 31 + value; }
void set(unsigned key, unsigned value) { table[key % 8192] = value; }
void count(unsigned value) { state += value; }
void spell(unsigned key, unsigned letters[4]) { if (letters) letters[key % 4] = state += key; }
"""
APP = """#include <stdio.h>
#include "sgx_urts.h"
#include "e_u.h"
static sgx_enclave_id_t eid;
__attribute__((noinline)) static unsigned work(unsigned from)
{
    unsigned sum = 0, a, b = 0;
BODY
    return sum + b;
}
int main(int argc, char **argv)
{
    if (argc < 2 || sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL)) return 3;
    printf("%u\\n", work(argc));
    return 0;
}
"""


def loop(rounds, *statements):
    head = f"    for (unsigned i = from; i < from + {rounds}; i++) {{"
    return "\n".join([head, *(f"        {statement}" for statement in statements), "    }"])


GET, MIX = "get(eid, &a, i * 7); sum += a;", "mix(eid, &b, i); sum += b;"
SPELL = "unsigned letters[4]; spell(eid, i, letters); sum += letters[1];"
SEQUENCE = "\n".join(f"    mix(eid, &a, {n}); sum += a + from;" for n in range(9))
# The code, its form, and the transitions that stay.
CASES = {
    "getters": (loop(50, GET), "asking-again", 1),
    "getters beyond one batch": (loop(4100, GET), "asking-again", 1 + 4),
    "calls with effects": (loop(50, MIX, f"if (i & 1) {{ {GET} }}"), "making", 1),
    "effects beyond one batch": (loop(4100, MIX), "making", 2),
    "an output buffer": (loop(50, SPELL), "making", 1),
    "a call before the loop": ("    mix(eid, &b, 1);\n" + loop(50, MIX), "making", 2),
    "a sequence": (SEQUENCE, "making", 1),
}


def counts(project, *only):
    """As predicted, as replayed, and as patched."""
    options = [word for number in only for word in ("--only", number)]
    replay = ("replay", project.trace, project.plan, "--rounds", 1, "--total", *options)
    result = callfold_json(*replay)
    variant = result["variants"][-1]
    assert result["same_results"]
    project.patch("--apply", "--only", ",".join(map(str, only)))
    printed, patched = project.record(project.folder / "after.db")
    assert printed == project.printed
    predicted = project.before - variant["predicted_transitions_saved"]
    return predicted, variant["transitions"], patched


def project_with(body, folder, app=APP):
    files = {"e.edl": EDL, "enclave.c": ENCLAVE, "app.c": app.replace("BODY", body)}
    project = Project(folder, files, cflags="-Wno-unused-variable")
    # On a busy machine, a pause would look like the end of the loop.
    with closing(sqlite3.connect(project.trace)) as db, db:
        ids = db.execute("SELECT id FROM calls ORDER BY start").fetchall()
        evenly = ((6000 * n, number) for n, (number,) in enumerate(ids))
        db.executemany("UPDATE calls SET start = ?, duration = 5000 WHERE id = ?", evenly)
    project.suggest()
    (bundle,) = (r for r in read_plan(project.plan).rewrites if r.kind == "bundle")
    return project, bundle


@pytest.mark.parametrize("name", CASES)
def test_a_bundle_saves_the_same_in_the_plan_in_replay_and_in_the_patch(name, tmp_path):
    body, form, kept = CASES[name]
    project, bundle = project_with(body, tmp_path)
    assert (bundle.form, bundle.enabled) == (form, True)
    assert counts(project, bundle.id) == (kept,) * 3


def test_a_deferred_call_shares_the_transition_of_the_graph_that_it_wakes(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTCALL_DEADLINE_US", "0")
    project, bundle = project_with(loop(50, "count(eid, i);", GET), tmp_path)
    (defer,) = read_plan(project.plan).defers
    assert (bundle.ask, bundle.make) == (("get",), ())
    assert counts(project, bundle.id, defer.id) == (2, 2, 2)  # the graph, and the last flush


THREADED = """#include <pthread.h>
#include <semaphore.h>
static sem_t begun, done;
static void *other(void *unused)
{
    unsigned a;
    get(eid, &a, 1);
    sem_post(&begun);
    sem_wait(&done);
    get(eid, &a, 1);
    return unused;
}
int main("""
IN_MAIN = """pthread_t thread;
    sem_init(&begun, 0, 0);
    sem_init(&done, 0, 0);
    pthread_create(&thread, NULL, other, NULL);
    sem_wait(&begun);
    work(argc);
    sem_post(&done);
    pthread_join(thread, NULL);"""


def test_a_graph_that_other_threads_would_hold_back_waits_for_consent(tmp_path):
    app = APP.replace("int main(", THREADED).replace('printf("%u\\n", work(argc));', IN_MAIN)
    body = loop(50, MIX, 'printf("%u\\n", b);')
    project, bundle = project_with(body, tmp_path, app)
    assert (bundle.enabled, [need.name for need in bundle.unvouched]) == (False, ["unobserved"])
    project.patch("--apply", "--vouch", "unobserved")
    assert project.record(tmp_path / "after.db") == (project.printed, 2 + 1)
