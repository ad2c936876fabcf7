/* app CASE: one way for calls to depend on one another. */
#include <pthread.h>
#include <stdint.h>

#include "../host.h"
#include "folding_u.h"

enum { N = 40 };

static sgx_enclave_id_t eid;
static volatile int n = N; /* keeps the loops loops */

int host_reply(int question, char *note)
{
    OK(add(eid, NULL, question));
    note[0] = (char)question;
    return 2 * question;
}

static void handles(void)
{
    void *boxes[N];
    for (int i = 0; i < n; i++) {
        OK(box_new(eid, &boxes[i], i * i));
    }
    for (int i = 0; i < n; i++) {
        OK(box_get(eid, NULL, boxes[i]));
        OK(box_free(eid, boxes[i]));
    }
}

static void list_of(uint32_t capacity)
{
    uint32_t ids[N], count;
    OK(list_ids(eid, &count, ids, capacity));
    for (uint32_t i = 0; i < count; i++) {
        int even;
        OK(is_even(eid, &even, ids[i]));
        if (even) {
            OK(add(eid, NULL, ids[i]));
        }
    }
}

/* Several times, so that one unlucky preemption does not set the usual gap. */
static void list(void)
{
    for (int capacity = n - 4; capacity <= n; capacity++) {
        list_of((uint32_t)capacity);
        usleep(2000);
    }
}

static void carried(void)
{
    int64_t value = 1;
    for (int i = 0; i < n; i++) {
        OK(scramble(eid, &value, value));
    }
}

static void computed(void)
{
    for (int i = 0; i < n; i++) {
        int64_t value;
        OK(scramble(eid, &value, i));
        OK(add(eid, NULL, 3 * value + 1));
    }
}

static void until_empty(void)
{
    for (int item = 1; item;) {
        OK(take(eid, &item));
    }
}

static void until_bound(void)
{
    for (int64_t total = 0; total < 1000;) {
        OK(add(eid, &total, 30));
    }
}

static void through_pointer(void)
{
    for (int i = 0; i < n; i++) {
        int64_t value;
        OK(draw(eid, &value));
        OK(add(eid, NULL, value ^ 0x55));
    }
}

static void until_told(void)
{
    for (int more = 1; more;) {
        OK(step(eid, &more));
    }
}

static void buffers(void)
{
    for (int i = 0; i < n; i++) {
        char text[16];
        OK(spell(eid, i * 1000, text));
        OK(measure(eid, NULL, text, "metres", (struct point){i, 3}));
    }
}

static void ocalls(void)
{
    for (int i = 0; i < n; i++) {
        OK(consult(eid, NULL, i));
    }
}

static void slow(void)
{
    for (int i = 0; i < n / 4; i++) {
        OK(scramble(eid, NULL, i));
        usleep(500);
    }
}

static void settings(void)
{
    for (int round = 0; round < n / 8; round++) {
        OK(set_setting(eid, round % 4, 100 + round));
        for (int i = 0; i < n; i++) {
            OK(get_setting(eid, NULL, i % 4));
        }
    }
}

static void mutator(void)
{
    for (int i = 0; i < n; i++) {
        OK(bump(eid, NULL));
    }
    OK(add(eid, NULL, 0));
}

static void random_results(void)
{
    for (int i = 0; i < n; i++) {
        OK(noise(eid, NULL));
        OK(add(eid, NULL, 1));
    }
}

static void unchecked(void)
{
    int own = 5;
    OK(box_get(eid, NULL, &own));
}

static pthread_barrier_t turn;

/* Two threads take turns, in mid-loop, at a counter whose results show the order. */
static void *share_counter(void *first)
{
    for (int i = 0; i < n; i++) {
        for (int waits = i == n / 2 ? 2 : i == 0 && !first; waits > 0; waits--) {
            pthread_barrier_wait(&turn);
        }
        OK(add(eid, NULL, 1));
    }
    if (first) {
        pthread_barrier_wait(&turn);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t other;
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&other, NULL, share_counter, NULL);
    share_counter(&turn);
    pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(handles),     CASE(through_pointer), CASE(until_told),
        CASE(list),        CASE(carried),         CASE(computed),
        CASE(until_empty), CASE(buffers),         CASE(ocalls),
        CASE(slow),        CASE(settings),        CASE(mutator),
        CASE(threads),     CASE(unchecked),       CASE(random_results),
        CASE(until_bound), {NULL, NULL}};
    eid = open_enclave();
    run_case(cases, argc, argv);
    return 0;
}
