/* A shop that keeps its orders in SQLite. Each order is a transaction of its own, which is one
 * ECall and dozens of OCalls. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../common/host.h"
#include "sqlite_u.h"

enum { ITEMS = 3, SQL_SIZE = 512 };

static const char SCHEMA[] =
    "BEGIN;"
    "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item INTEGER, amount INTEGER);"
    "CREATE TABLE IF NOT EXISTS sold (item INTEGER PRIMARY KEY, amount INTEGER);"
    "COMMIT";

static sgx_enclave_id_t eid;

static bool execute(const char *sql)
{
    int result;
    check(database_execute(eid, &result, sql));
    return result == 0;
}

/* Both tables change, or neither does. */
static bool place_order(long item, long amount)
{
    char sql[SQL_SIZE];
    snprintf(sql, sizeof sql,
             "BEGIN;"
             "INSERT INTO orders (item, amount) VALUES (%ld, %ld);"
             "INSERT INTO sold VALUES (%ld, %ld)"
             " ON CONFLICT DO UPDATE SET amount = amount + excluded.amount;"
             "COMMIT",
             item, amount, item, amount);
    return execute(sql);
}

/* The enclave has no working directory, so it needs the whole path. */
static bool open_database(const char *path)
{
    char folder[PATH_MAX] = "", whole[2 * PATH_MAX];
    if (path[0] != '/' && !getcwd(folder, sizeof folder)) {
        err(1, "cannot find the working directory");
    }
    snprintf(whole, sizeof whole, "%s%s%s", folder, *folder ? "/" : "", path);
    int result;
    check(database_open(eid, &result, whole));
    return result == 0;
}

/* Returns whether every order was placed. */
static bool run_shop(const char *path, long n_orders)
{
    long placed = 0;
    bool is_ready = open_database(path) && execute(SCHEMA);
    for (long i = 0; is_ready && i < n_orders; i++) {
        placed += place_order(i % ITEMS, 1 + i % 7);
    }
    if (is_ready) {
        execute("SELECT * FROM orders; SELECT * FROM sold; PRAGMA integrity_check");
    }
    int result;
    check(database_close(eid, &result));
    printf("placed %ld of %ld orders\n", placed, n_orders);
    return is_ready && placed == n_orders;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    long n_orders = argc > 3 ? strtol(argv[2], &end, 10) : 0;
    if (n_orders < 1 || *end) {
        errx(2, "usage: app ENCLAVE ORDERS DATABASE...");
    }
    eid = open_enclave(argv[1]);
    bool is_complete = true;
    for (int i = 3; i < argc; i++) {
        is_complete &= run_shop(argv[i], n_orders);
    }
    check(sgx_destroy_enclave(eid));
    return !is_complete;
}
