"""A small recording in sgx-perf's format."""

import sqlite3
from contextlib import closing

EID = 1 << 42
SCHEMA = """
CREATE TABLE event_map (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE general (key TEXT, value INTEGER);
CREATE TABLE threads (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE ecalls (id INTEGER, eid INTEGER, symbol_name TEXT);
CREATE TABLE ocalls (id INTEGER, eid INTEGER, symbol_name TEXT);
CREATE TABLE events (
    id INTEGER PRIMARY KEY, type INTEGER, time INTEGER, involved_thread INTEGER, arg INTEGER,
    return_value INTEGER, eid INTEGER, file_name TEXT, call_id INTEGER, call_event INTEGER,
    aex_count INTEGER
);
INSERT INTO general VALUES ('version', 1);
INSERT INTO threads VALUES (0, ''), (1, 'worker');
"""
ECALLS = ["sgx_work", "sgx_post", None]
OCALLS = [f"my_lib_sgx_thread_{verb}_untrusted_event_ocall" for verb in ("wait", "set")]
# By id: the type without its Enclave and Event, the thread, and other columns. 100 ns apart.
EVENTS = {
    1: ("Creation", 0, {"file_name": "my.signed.so"}),
    2: ("ECall", 1, {"call_id": 0}),
    3: ("OCall", 1, {"call_id": 0, "call_event": 2}),
    4: ("SyncWait", 1, {"call_event": 3}),
    5: ("ECall", 0, {"call_id": 1}),
    6: ("OCall", 0, {"call_id": 1, "call_event": 5}),
    7: ("SyncSet", 0, {"call_event": 6, "arg": 4}),
    8: ("OCallReturn", 0, {"call_event": 6, "return_value": 0}),
    9: ("ECallReturn", 0, {"call_event": 5, "return_value": 0, "aex_count": 0}),
    10: ("OCallReturn", 1, {"call_event": 3, "return_value": 0}),
    11: ("PageOut", 2, {"arg": 0x5000}),
    12: ("PageOut", 2, {"arg": 0x6000}),
    13: ("PageIn", 2, {"arg": 0x5000}),
    14: ("AEX", 1, {"call_event": 2}),
    15: ("ECallReturn", 1, {"call_event": 2, "return_value": 0, "aex_count": 7}),
    16: ("ECall", 0, {"call_id": 2}),
    17: ("ECallReturn", 0, {"call_event": 16, "return_value": 0x1007, "aex_count": 0}),
    18: ("ECall", 1, {"call_id": 0}),
    19: ("AEX", 1, {"call_event": 18}),
}


def write_database(path):
    types = sorted({name for name, _, _ in EVENTS.values()})
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(SCHEMA)
        db.executemany("INSERT INTO event_map VALUES (?, 'Enclave'||?||'Event')", enumerate(types))
        db.executemany(f"INSERT INTO ecalls VALUES (?, {EID}, ?)", enumerate(ECALLS))
        db.executemany(f"INSERT INTO ocalls VALUES (?, {EID}, ?)", enumerate(OCALLS))
        for key, (name, thread, more) in EVENTS.items():
            row = {"id": key, "type": types.index(name), "time": 10**9 + 100 * key, "eid": EID}
            row |= {"involved_thread": thread, **more}
            marks = ", ".join("?" * len(row))
            db.execute(f"INSERT INTO events ({', '.join(row)}) VALUES ({marks})", [*row.values()])
    return path
