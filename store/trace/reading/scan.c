/* callfold-scan TRACE_URI FIRST_ID LAST_ID
 *
 * Writes the ten numeric columns of each call in that range of ids to stdout, as 64-bit words, for
 * scan.py to read. This is a separate program because Python's sqlite3 takes four times as long,
 * and because several copies can run at once. */
#include <fcntl.h>
#include <sqlite3.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { COLUMNS = 10, BATCH = 4096, PIPE_BYTES = 1 << 20 };

/* emit() is registered as an aggregate function, since SQLite passes a row to an aggregate far
 * faster than sqlite3_step() and sqlite3_column() return it. */
static const char query[] =
    "SELECT emit(id, thread, function, parent, stack, start, duration, status, switchless, delay)"
    " FROM calls WHERE id BETWEEN ? AND ?";
static const int64_t if_null[COLUMNS] = {0, -1, -1, -1, -1, 0, -1, -1, 0, 0};

static sqlite3 *database;
static int64_t rows[BATCH][COLUMNS];
static size_t n_rows;

static void expect(int wanted, int code)
{
    if (code != wanted) {
        fputs(sqlite3_errmsg(database), stderr);
        exit(1);
    }
}

static void flush(sqlite3_context *context)
{
    if (fwrite(rows, sizeof *rows, n_rows, stdout) != n_rows) {
        sqlite3_result_error(context, "cannot pass the calls on", -1);
    }
    n_rows = 0;
}

static void emit(sqlite3_context *context, int n, sqlite3_value **values)
{
    for (int column = 0; column < n; column++) {
        int64_t number = sqlite3_value_int64(values[column]);
        int is_null = !number && sqlite3_value_type(values[column]) == SQLITE_NULL;
        rows[n_rows][column] = is_null ? if_null[column] : number;
    }
    /* Damaged pages that form a cycle would repeat rows for ever, so the ids must increase. */
    static int64_t previous = INT64_MIN;
    if (rows[n_rows][0] <= previous) {
        sqlite3_result_error(context, "its calls are out of order", -1);
    }
    previous = rows[n_rows][0];
    if (++n_rows == BATCH) {
        flush(context);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: callfold-scan TRACE_URI FIRST_ID LAST_ID\n", stderr);
        return 2;
    }
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BYTES); /* A failure only costs speed. */
    setvbuf(stdout, NULL, _IONBF, 0);

    sqlite3_stmt *statement = NULL;
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI;
    expect(SQLITE_OK, sqlite3_open_v2(argv[1], &database, flags, NULL));
    expect(SQLITE_OK, sqlite3_busy_timeout(database, 5000));
    expect(SQLITE_OK, sqlite3_exec(database, "PRAGMA trusted_schema = OFF", NULL, NULL, NULL));
    expect(SQLITE_OK,
           sqlite3_create_function(database, "emit", COLUMNS, SQLITE_UTF8 | SQLITE_DIRECTONLY, NULL,
                                   NULL, emit, flush));
    expect(SQLITE_OK, sqlite3_prepare_v2(database, query, -1, &statement, NULL));
    expect(SQLITE_OK, sqlite3_bind_int64(statement, 1, strtoll(argv[2], NULL, 10)));
    expect(SQLITE_OK, sqlite3_bind_int64(statement, 2, strtoll(argv[3], NULL, 10)));
    expect(SQLITE_ROW, sqlite3_step(statement));
    return 0;
}
