/* callfold-scan TRACE FIRST_ID LAST_ID
 *
 * Writes the numbers of those calls to stdout, as the rows below. Python's sqlite3 takes four
 * times as long, and several of these can run at once. store/scan.py reads them. */
#include <fcntl.h>
#include <sqlite3.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { COLUMNS = 10, BATCH = 4096, PIPE_BYTES = 1 << 20 };

static const char query[] =
    "SELECT id, thread, function, coalesce(parent, -1), coalesce(stack, -1), start,"
    " coalesce(duration, -1), coalesce(status, -1), switchless, delay"
    " FROM calls WHERE id BETWEEN ? AND ? ORDER BY id";

static sqlite3 *database;

static void expect(int wanted, int code)
{
    if (code != wanted) {
        fputs(sqlite3_errmsg(database), stderr);
        exit(1);
    }
}

static void send(const void *rows, size_t count)
{
    if (fwrite(rows, sizeof(int64_t[COLUMNS]), count, stdout) != count) {
        exit(1);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: callfold-scan TRACE FIRST_ID LAST_ID\n", stderr);
        return 2;
    }
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BYTES); /* only for speed */
    setvbuf(stdout, NULL, _IONBF, 0);

    sqlite3_stmt *statement = NULL;
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX;
    expect(SQLITE_OK, sqlite3_open_v2(argv[1], &database, flags, NULL));
    expect(SQLITE_OK, sqlite3_busy_timeout(database, 5000));
    expect(SQLITE_OK, sqlite3_exec(database, "PRAGMA trusted_schema = OFF", NULL, NULL, NULL));
    expect(SQLITE_OK, sqlite3_prepare_v2(database, query, -1, &statement, NULL));
    expect(SQLITE_OK, sqlite3_bind_int64(statement, 1, strtoll(argv[2], NULL, 10)));
    expect(SQLITE_OK, sqlite3_bind_int64(statement, 2, strtoll(argv[3], NULL, 10)));

    static int64_t rows[BATCH][COLUMNS];
    size_t count = 0;
    int code = 0;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        for (int column = 0; column < COLUMNS; column++) {
            rows[count][column] = sqlite3_column_int64(statement, column);
        }
        if (++count == BATCH) {
            send(rows, count);
            count = 0;
        }
    }
    expect(SQLITE_DONE, code);
    send(rows, count);
    return 0;
}
