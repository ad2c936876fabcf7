"""Calls that the uRTS refuses never reach the enclave, so they show nothing about it."""

import sqlite3
from contextlib import closing

from callfold.store import read_plan
from helpers.patching import Project

EDL = "enclave { trusted { public int add(int x); public int late(int x); }; };"
ENCLAVE = """#include "e_t.h"
static unsigned total;
int add(int x) { return total += x; }
int late(int x) { return total ^= x; }
"""
APP = """#include "sgx_urts.h"
#include "e_u.h"
int main(int argc, char **argv)
{
    sgx_enclave_id_t eid;
    int r;
    if (sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL)) return 3;
    add(eid, &r, 1);
    BEFORE;
    for (int i = 0; i < 50 * argc; i++) {
        late(eid, &r, i);
    }
    return 0;
}
"""
OUT_OF_TCS = 0x1003


def recorded_project(folder, before_the_loop=""):
    app = APP.replace("BEFORE", before_the_loop)
    return Project(folder, {"e.edl": EDL, "enclave.c": ENCLAVE, "app.c": app})


def test_a_loop_whose_calls_are_all_refused_gets_no_bundle(tmp_path):
    project = recorded_project(tmp_path)
    with closing(sqlite3.connect(project.trace)) as db, db:
        db.execute("UPDATE calls SET status = ? WHERE id > 1", [OUT_OF_TCS])
    advice = project.suggest()
    assert not advice["suggestions"]
    assert [each["reason"] for each in advice["declined"]] == ["late never entered the enclave"]


def test_the_id_of_a_destroyed_enclave_is_not_taken_for_a_second_enclave(tmp_path):
    project = recorded_project(tmp_path, "sgx_destroy_enclave(eid)")
    project.suggest()
    plan = read_plan(project.plan)
    assert (plan.patching.other_enclaves, plan.patching.transitions) == (0, 1)
