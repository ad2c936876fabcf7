/* Writes the trace's rows. The recorder adds the symbols and the names afterwards. */
#include <sqlite3.h>
#include <stdio.h>

#include "collector.h"

enum { ROW_BYTES = 64, MEASURE_EVERY_BYTES = 8192, ID_DISORDER_NS = 100000000 };
enum { LOCK_WAIT_MS = 10000 };

enum statement {
    CALL,
    THREAD,
    FUNCTION,
    MODULE,
    STACK,
    CREATED,
    DESTROYED,
    DESCRIBED,
    ELEMENT,
    EXITS,
    LOST,
    EXPIRE,
    SIZE,
    N_STATEMENTS,
};

/* Rings are read one after another, so an enclave's calls can come before its creation does. */
static const char *const sql[N_STATEMENTS] = {
    [CALL] = "INSERT INTO calls (id, thread, function, parent, stack, start, duration, status,"
             " switchless, arguments, buffers, delay) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [THREAD] = "INSERT INTO threads (pid, tid, name) VALUES (?, ?, ?)",
    [FUNCTION] = "INSERT INTO functions (enclave, number, kind) VALUES (?, ?, ?)",
    [MODULE] = "INSERT OR IGNORE INTO modules (id, path) VALUES (?, ?)",
    [STACK] = "INSERT INTO stacks (parent, module, address) VALUES (?, ?, ?)",
    [CREATED] = "INSERT INTO enclaves (id, created, pid, eid, path, urts, backend)"
                " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE SET"
                " created = ?2, pid = ?3, eid = ?4, path = ?5, urts = ?6, backend = ?7",
    [DESTROYED] = "INSERT INTO enclaves (id, destroyed) VALUES (?1, ?2)"
                  " ON CONFLICT (id) DO UPDATE SET destroyed = ?2",
    [DESCRIBED] = "INSERT INTO enclaves (id, interface) VALUES (?1, ?2)"
                  " ON CONFLICT (id) DO UPDATE SET interface = coalesce(interface, ?2)",
    [ELEMENT] = "INSERT OR IGNORE INTO elements (hash, value) VALUES (?, ?)",
    [EXITS] = "INSERT INTO exits VALUES (?1, ?2 + ?3, ?2, ?3)",
    [LOST] = "UPDATE meta SET value = ?1 WHERE key = 'lost' AND value != ?1",
    /* This deletes the calls that ended before the time ?1. Ids are in the order of the start
     * times, give or take ?2 ns, so the subquery finds an id at which the scan can stop. */
    [EXPIRE] = "DELETE FROM calls WHERE start + duration < ?1 AND id <= coalesce((SELECT id FROM"
               " calls WHERE start >= ?1 + ?2 LIMIT 1), 1 << 62)",
    [SIZE] = "SELECT (page_count - freelist_count) * page_size"
             " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
};

/* The trigger deletes the exits of a call that has grown too old to keep. */
static const char count_exits[] = "INSERT INTO meta VALUES ('exits_counted', 1);"
                                  "CREATE TEMP TRIGGER expire_exits AFTER DELETE ON calls"
                                  " BEGIN DELETE FROM exits WHERE call = old.id; END";

static sqlite3 *database;
static sqlite3_stmt *statements[N_STATEMENTS];
static uint64_t origin, expired;
/* The end of the newest call. Calls expire by this and not by the clock, which would run ahead of a
 * backlog. */
static uint64_t latest_end;
static struct limits limits;

static void check(int code)
{
    if (code != SQLITE_OK && code != SQLITE_DONE) {
        fail("cannot write the trace", sqlite3_errmsg(database));
    }
}

static void execute(const char *text)
{
    check(sqlite3_exec(database, text, NULL, NULL, NULL));
}

static void bind_numbers(enum statement statement, int n, const int64_t *numbers)
{
    for (int i = 0; i < n; i++) {
        sqlite3_bind_int64(statements[statement], i + 1, numbers[i]);
    }
}

static void bind_null_if(bool absent, enum statement statement, int index)
{
    if (absent) {
        sqlite3_bind_null(statements[statement], index);
    }
}

/* Binds at most `limit` bytes, and returns what follows the terminator. */
static const char *bind_text(enum statement statement, int index, const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    sqlite3_bind_text(statements[statement], index, text, (int)length, SQLITE_STATIC);
    return text + length + (length < limit);
}

static int64_t run(enum statement statement)
{
    check(sqlite3_step(statements[statement]));
    sqlite3_reset(statements[statement]);
    return sqlite3_last_insert_rowid(database);
}

void database_open(const char *path, uint64_t start, struct limits chosen)
{
    limits = chosen;
    origin = start;
    check(sqlite3_open_v2(path, &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    /* With a write-ahead log, someone who reads the growing trace cannot hold up the writing for
     * long. A reader still takes a lock for a moment as it opens the trace, so we wait for locks.
     * SQLite does not wait in a transaction that began by reading, hence IMMEDIATE. */
    sqlite3_busy_timeout(database, LOCK_WAIT_MS);
    execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; BEGIN IMMEDIATE");
    if (session->counts_exits) {
        execute(count_exits);
    }
    for (int i = 0; i < N_STATEMENTS; i++) {
        check(sqlite3_prepare_v2(database, sql[i], -1, &statements[i], NULL));
    }
}

uint64_t database_origin(void)
{
    return origin;
}

/* With `--last`, deletes the calls that have grown too old to keep. */
static void expire(int64_t slack)
{
    if (limits.last_ns && latest_end) {
        int64_t cutoff = (int64_t)(latest_end - origin - limits.last_ns);
        bind_numbers(EXPIRE, 2, (int64_t[]){cutoff, slack});
        run(EXPIRE);
        expired += (uint64_t)sqlite3_changes(database);
    }
}

/* Returns whether another row of about this size keeps the trace within its limit. */
static bool fits_size_limit(size_t bytes)
{
    static size_t unmeasured;
    unmeasured += bytes;
    if (limits.bytes && !session->full && unmeasured >= MEASURE_EVERY_BYTES) {
        sqlite3_step(statements[SIZE]);
        uint64_t size = (uint64_t)sqlite3_column_int64(statements[SIZE], 0);
        sqlite3_reset(statements[SIZE]);
        unmeasured = 0;
        if (size + bytes + 2 * (size_t)MEASURE_EVERY_BYTES > limits.bytes) {
            session->full = true;
            puts("full");
        }
    }
    return !session->full;
}

void database_commit(void)
{
    expire(ID_DISORDER_NS);
    bind_numbers(LOST, 1, (int64_t[]){(int64_t)session->lost});
    run(LOST);
    execute("COMMIT; BEGIN IMMEDIATE");
}

uint64_t database_close(void)
{
    expire(INT64_MAX / 2);
    database_commit();
    for (int i = 0; i < N_STATEMENTS; i++) {
        sqlite3_finalize(statements[i]);
    }
    check(sqlite3_close(database));
    return expired;
}

int64_t database_thread(const struct ring *ring)
{
    bind_numbers(THREAD, 2, (int64_t[]){ring->pid, ring->tid});
    bind_text(THREAD, 3, ring->name, sizeof ring->name);
    return run(THREAD);
}

int64_t database_function(const struct enter_record *record)
{
    static struct map functions;
    bool is_ocall = record->flags & CALL_OCALL;
    int64_t *id = map_at(&functions, record->enclave, (uint64_t)record->number << 1 | is_ocall);
    if (!*id) {
        bool described = session_layout(session, record->pairing);
        int64_t interface = described ? session->pairings[record->pairing].interface : 0;
        bind_numbers(DESCRIBED, 2, (int64_t[]){record->enclave, interface});
        bind_null_if(!described, DESCRIBED, 2);
        run(DESCRIBED);
        bind_numbers(FUNCTION, 2, (int64_t[]){record->enclave, record->number});
        bind_text(FUNCTION, 3, is_ocall ? "ocall" : "ecall", 5);
        *id = run(FUNCTION);
        printf("function %ld %u %d %d %u\n", *id, record->enclave, is_ocall, record->number,
               record->pairing);
    }
    return *id;
}

int64_t database_stack(int64_t parent, struct stack_frame frame)
{
    static struct map stacks;
    uint64_t module = frame.module < MAX_MODULES ? frame.module : UNKNOWN_MODULE;
    int64_t *id = map_at(&stacks, (uint64_t)parent << 16 | module, frame.address);
    if (!*id) {
        bind_numbers(MODULE, 1, (int64_t[]){(int64_t)module});
        bind_text(MODULE, 2, module < MAX_MODULES ? session->modules[module].path : "", PATH_MAX);
        run(MODULE);
        bind_numbers(STACK, 3, (int64_t[]){parent, (int64_t)module, (int64_t)frame.address});
        bind_null_if(!parent, STACK, 1);
        *id = run(STACK);
    }
    return *id;
}

void database_enclave(const struct enclave_record *record, int32_t pid)
{
    int64_t numbers[] = {record->enclave, (int64_t)(record->time - origin), pid,
                         (int64_t)record->eid};
    if (record->head.type == RECORD_DESTROY) {
        bind_numbers(DESTROYED, 2, numbers);
        run(DESTROYED);
        return;
    }
    bind_numbers(CREATED, 4, numbers);
    bind_null_if(!record->time, CREATED, 2);
    const char *text = record->strings, *end = (const char *)record + record->head.size;
    for (int index = 5; index <= 7; index++) {
        text = bind_text(CREATED, index, text, text < end ? (size_t)(end - text) : 0);
    }
    run(CREATED);
}

void database_element(uint64_t hash, uint64_t value)
{
    bind_numbers(ELEMENT, 2, (int64_t[]){(int64_t)hash, (int64_t)value});
    run(ELEMENT);
}

void database_call(const struct row *row)
{
    sqlite3_stmt *insert = statements[CALL];
    if (!fits_size_limit(ROW_BYTES + row->buffers_size +
                         (row->layout ? row->layout->ms_size : 0))) {
        session->lost++;
        return;
    }
    latest_end = row->end > latest_end ? row->end : latest_end;
    bind_numbers(CALL, 9,
                 (int64_t[]){row->id, row->thread, row->function, row->parent, row->stack,
                             (int64_t)(row->start - origin), (int64_t)(row->end - row->start),
                             row->status, row->route});
    bind_null_if(!row->parent, CALL, 4);
    bind_null_if(!row->stack, CALL, 5);
    bind_null_if(!row->end, CALL, 7);
    bind_null_if(!row->end, CALL, 8);
    sqlite3_bind_blob(insert, 10, row->layout ? row->arguments : NULL,
                      row->layout ? (int)row->layout->ms_size : 0, SQLITE_STATIC);
    sqlite3_bind_blob64(insert, 11, row->buffers_size ? row->buffers : NULL, row->buffers_size,
                        SQLITE_STATIC);
    sqlite3_bind_int64(insert, 12, (int64_t)row->delay);
    bind_null_if(!row->delay, CALL, 12);
    run(CALL);
    struct exit_causes causes = row->causes;
    if (row->end && (causes.page_faults || causes.preemptions)) {
        bind_numbers(EXITS, 3, (int64_t[]){row->id, causes.page_faults, causes.preemptions});
        run(EXITS);
    }
}
