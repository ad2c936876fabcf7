-- The trace, format 1. Times are nanoseconds since meta's origin_ns, on CLOCK_MONOTONIC.

CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE interfaces (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL,
    layout TEXT NOT NULL, -- JSON: each call's name, parameters and marshalling struct
    hints TEXT NOT NULL   -- JSON
);

CREATE TABLE enclaves (
    id INTEGER PRIMARY KEY,
    interface INTEGER REFERENCES interfaces, -- NULL if no EDL matches the enclave
    pid INTEGER,
    eid INTEGER,
    path TEXT,
    digest TEXT,                            -- SHA-256 of the file
    runtime_ecall INTEGER,                  -- the id of hotcall_enter, if it has the runtime
    urts TEXT,
    backend TEXT,
    created INTEGER,
    destroyed INTEGER
);

CREATE TABLE functions (
    id INTEGER PRIMARY KEY,
    enclave INTEGER NOT NULL REFERENCES enclaves,
    kind TEXT NOT NULL,      -- 'ecall' or 'ocall'
    number INTEGER NOT NULL, -- its id in the EDL
    name TEXT
);

CREATE TABLE threads (id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, name TEXT);

CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    thread INTEGER NOT NULL REFERENCES threads,
    function INTEGER NOT NULL REFERENCES functions,
    parent INTEGER REFERENCES calls, -- the call that this call is nested in
    stack INTEGER REFERENCES stacks,
    start INTEGER NOT NULL,
    duration INTEGER,                -- NULL if it never returned
    status INTEGER,                  -- sgx_status_t
    switchless INTEGER NOT NULL,
    arguments BLOB,                  -- the marshalling struct, with the result
    buffers BLOB,
    delay INTEGER                    -- how long the tracer held the call up before its start
);

-- A list's elements are recorded as hashes. This gives the value of each element that the program
-- also passed as an argument.
CREATE TABLE elements (hash INTEGER PRIMARY KEY, value INTEGER NOT NULL);

CREATE TABLE modules (id INTEGER PRIMARY KEY, path TEXT NOT NULL);

-- A tree of return addresses, which are relative to their module.
CREATE TABLE stacks (
    id INTEGER PRIMARY KEY,
    parent INTEGER REFERENCES stacks,
    module INTEGER NOT NULL REFERENCES modules,
    address INTEGER NOT NULL
);

-- The source of each address. Depth 0 is the real function; deeper ones are inlined into it.
CREATE TABLE frames (
    module INTEGER NOT NULL,
    address INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    function TEXT NOT NULL,
    file TEXT NOT NULL,
    line INTEGER NOT NULL,
    PRIMARY KEY (module, address, depth)
) WITHOUT ROWID;

-- The control flow around each address, from the machine code.
CREATE TABLE sites (
    module INTEGER NOT NULL,
    address INTEGER NOT NULL,
    entry INTEGER NOT NULL, -- where its function starts
    loops TEXT NOT NULL,    -- JSON, outermost first: [first instruction, frame depth, line]
    reaches TEXT NOT NULL,  -- JSON: the sites that can follow without a new round of a shared loop
    PRIMARY KEY (module, address)
) WITHOUT ROWID;

-- How much of an enclave one process touched in one window of time.
CREATE TABLE working_sets (
    enclave INTEGER NOT NULL REFERENCES enclaves,
    pid INTEGER NOT NULL,
    start INTEGER NOT NULL,
    duration INTEGER NOT NULL,
    touched_bytes INTEGER NOT NULL,
    huge_bytes INTEGER NOT NULL -- how much of the enclave lay in huge pages, which count whole
);

-- Asynchronous exits (AEX), for the ECalls that had any. In a recorded trace, `count` is the sum of
-- the two causes, and so a lower bound. In an imported trace, the causes are NULL.
CREATE TABLE exits (
    call INTEGER PRIMARY KEY REFERENCES calls,
    count INTEGER NOT NULL,
    page_faults INTEGER,
    preemptions INTEGER
);

-- The next two tables are filled only by `callfold import`.

-- Pages that the kernel moved into or out of an enclave's protected memory.
CREATE TABLE paging (
    time INTEGER NOT NULL,
    enclave INTEGER NOT NULL REFERENCES enclaves,
    direction TEXT NOT NULL, -- 'in' or 'out'
    address INTEGER NOT NULL
);

-- Which synchronisation OCall ended which wait. An imported trace has no arguments that show this.
CREATE TABLE wakeups (
    sleeper INTEGER PRIMARY KEY REFERENCES calls,
    waker INTEGER NOT NULL REFERENCES calls
);

-- These views make it easier to query a trace by hand.

-- Each stack's frames. Level 0 is the proxy that made the ECall, and 1 its caller.
CREATE VIEW stack_frames (stack, level, function, file, line) AS
    WITH RECURSIVE up (stack, node, height) AS (
        SELECT id, id, 0 FROM stacks
        UNION ALL
        SELECT stack, parent, height + 1 FROM up JOIN stacks ON id = node WHERE parent NOTNULL
    )
    SELECT stack, row_number() OVER (PARTITION BY stack ORDER BY height, depth DESC) - 1,
        function, file, line
    FROM up JOIN stacks ON id = node JOIN frames USING (module, address);

CREATE VIEW named_calls AS
    SELECT calls.id, parent, functions.name, kind, threads.name AS thread, pid, tid,
        start AS start_ns, duration AS duration_ns, status, switchless, stack
    FROM calls JOIN functions ON functions.id = function JOIN threads ON threads.id = thread;

CREATE VIEW call_totals AS
    SELECT name, kind, count(*) AS calls, count(nullif(status, 0)) AS failed,
        sum(duration_ns) AS total_ns, avg(duration_ns) AS mean_ns, max(duration_ns) AS max_ns
    FROM named_calls GROUP BY name, kind ORDER BY calls DESC;

-- The ECalls that were made at or below each line of the source.
CREATE VIEW line_totals AS
    SELECT function, file, line, name, sum(calls) AS calls
    FROM (
        SELECT stack, name, count(*) AS calls FROM named_calls WHERE kind = 'ecall' GROUP BY 1, 2
    ) JOIN (SELECT DISTINCT stack, function, file, line FROM stack_frames WHERE level > 0)
        USING (stack)
    GROUP BY function, file, line, name ORDER BY calls DESC;
