/* The ways in which a program's code can surround its ECalls. `app N...` runs each of them once
 * for each N, and `app CASE N...` runs one. The tests find lines by the words in the comments. */
#include <pthread.h>

#include "../host.h"
#include "shapes_u.h"

#define APART __attribute__((noinline))

static sgx_enclave_id_t eid;
static volatile int three = 3; /* or the compiler would write the loop out */

static int checked_get(int key)
{
    int value = 0;
    OK(get(eid, &value, key));
    return value;
}

APART static int lookup(int key)
{
    return checked_get(key) + 1;
}

static void wrapped(int n)
{
    OK(begin(eid));
    for (int i = 0; i < n; i++) { /* wrapped: loop */
        lookup(i);
    }
}

static void alone(int n)
{
    for (int i = 0; i < n; i++) { /* alone: loop */
        lookup(i);
    }
}

static void move(int key)
{
    OK(drop(eid, key)); /* move: sequence */
    OK(put(eid, key));
}

static void helper(int n)
{
    OK(begin(eid));
    for (int i = 0; i < n; i++) { /* helper: loop */
        move(i);
    }
    OK(end(eid));
}

static void nested(int n)
{
    OK(begin(eid));
    for (int i = 0; i < n; i++) { /* nested: loop */
        OK(put(eid, i));
        for (int j = 0; j < three; j++) {
            lookup(j);
        }
    }
}

static void square(int n)
{
    OK(begin(eid));
    for (int i = 0; i < n; i++) { /* square: loop */
        OK(put(eid, i));
        for (int j = 0; j < n; j++) {
            lookup(j);
        }
    }
}

static void optional(int n)
{
    OK(begin(eid));
    for (int i = 0; i < n; i++) { /* optional: loop */
        if (lookup(i) % 3 == 0) {
            OK(drop(eid, i));
        }
    }
}

static void skips_first(int n)
{
    OK(begin(eid));
    for (int i = 0; i < n; i++) { /* skips_first: loop */
        OK(put(eid, i));
        if (i > 0) {
            OK(drop(eid, i - 1));
        }
    }
}

static void early_exit(int n)
{
    OK(begin(eid));
    for (int i = 0; i < 1000; i++) { /* early_exit: loop */
        if (lookup(i) == n) {
            break;
        }
        OK(drop(eid, i));
    }
    OK(end(eid));
}

static void tests_first(int n)
{
    int i = 0;
    OK(begin(eid));
    while (lookup(i) < n) { /* tests_first: loop */
        OK(drop(eid, i++));
    }
}

static void switched(int n)
{
    OK(begin(eid));
    for (int i = 0; i < 6 * n; i++) { /* switched: loop */
        switch (i % (2 * three)) {
        case 0:
            OK(put(eid, i));
            break;
        case 1:
            OK(drop(eid, i));
            break;
        case 2:
            lookup(i);
            break;
        case 3:
            OK(end(eid));
            break;
        case 4:
            three = 3;
            break;
        default:
            break;
        }
    }
}

static void put_one(int key)
{
    OK(put(eid, key));
}

static void (*volatile callback)(int) = put_one;

static void pointers(int n)
{
    OK(begin(eid));
    for (int i = 0; i < n; i++) { /* pointers: loop */
        callback(i);
    }
}

APART static void jump_to_proxy(int key)
{
    put(eid, key);
}

APART static void jump_twice(int key)
{
    jump_to_proxy(key + 1);
}

APART static void jumping(int n)
{
    begin(eid);
    for (int i = 0; i < n; i++) { /* jumping: loop */
        jump_twice(i);
    }
    end(eid);
}

static void tail_calls(int n)
{
    jumping(n);
    three = 3; /* no frame can be restored behind the pointer that calls this */
}

static void unrolled(int n)
{
    begin(eid);
#pragma GCC unroll 4
    for (int i = 0; i < n; i++) { /* unrolled: loop */
        put(eid, i);
        drop(eid, i);
    }
    OK(end(eid));
}

static void *worker(void *size)
{
    OK(begin(eid));
    for (int i = 0; i < *(int *)size; i++) { /* worker: loop */
        OK(put(eid, i));
        lookup(i);
    }
    return NULL;
}

static void threads(int n)
{
    pthread_t workers[3];
    for (int i = 0; i < 3; i++) {
        REQUIRE(pthread_create(&workers[i], NULL, worker, &n) == 0);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(workers[i], NULL);
    }
}

APART static int descend(int depth)
{
    if (depth) {
        lookup(depth);
        descend(depth - 1);
    }
    return three;
}

static void recursive(int n)
{
    descend(n);
}

static void straight(int n)
{
    OK(begin(eid));
    usleep(2000);
    lookup(n);
    OK(end(eid));
}

static const struct {
    const char *name;
    void (*run)(int);
} cases[] = {
    CASE(wrapped),     CASE(alone),    CASE(helper),      CASE(nested),
    CASE(square),      CASE(optional), CASE(skips_first), CASE(early_exit),
    CASE(tests_first), CASE(switched), CASE(pointers),    CASE(tail_calls),
    CASE(unrolled),    CASE(threads),  CASE(straight),    CASE(recursive),
};

int main(int argc, char **argv)
{
    int named = argc > 1 && argv[1][0] > '9';
    eid = open_enclave();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        for (int arg = 1 + named; arg < argc; arg++) {
            if (!named || strcmp(cases[i].name, argv[1]) == 0) {
                cases[i].run((int)strtol(argv[arg], NULL, 10));
                usleep(3000);
            }
        }
    }
    return 0;
}
