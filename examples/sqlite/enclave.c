/* Runs SQL on one database, and prints the rows and the errors through the host. */
#include <sqlite3.h>
#include <string.h>

#include "sqlite_t.h"

enum { LINE_SIZE = 256 };

static sqlite3 *database;

static int print_row(void *unused, int n_columns, char **values, char **names)
{
    (void)unused;
    char line[LINE_SIZE] = "";
    for (int i = 0; i < n_columns; i++) {
        int used = (int)strlen(line);
        sqlite3_snprintf(LINE_SIZE - used, line + used, "%s%s=%s", i ? " " : "", names[i],
                         values[i]);
    }
    return ocall_print(line) != SGX_SUCCESS;
}

static int reported(int result)
{
    if (result == SQLITE_OK) {
        return result;
    }
    char line[LINE_SIZE];
    result = sqlite3_extended_errcode(database);
    sqlite3_snprintf(LINE_SIZE, line, "error %d, errno %d: %s", result,
                     sqlite3_system_errno(database), sqlite3_errmsg(database));
    ocall_print(line);
    return result;
}

int database_open(const char *path)
{
    return database ? SQLITE_MISUSE : reported(sqlite3_open(path, &database));
}

int database_execute(const char *sql)
{
    int result = reported(sqlite3_exec(database, sql, print_row, NULL, NULL));
    if (result != SQLITE_OK && database && !sqlite3_get_autocommit(database)) {
        reported(sqlite3_exec(database, "ROLLBACK", NULL, NULL, NULL));
    }
    return result;
}

int database_close(void)
{
    int result = sqlite3_close(database);
    database = NULL;
    return result;
}
