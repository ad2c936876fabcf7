#include <stdlib.h>
#include <string.h>

#include "forking_t.h"
#include "sgx_thread.h"

static sgx_thread_mutex_t mutex = SGX_THREAD_MUTEX_INITIALIZER;
static sgx_thread_cond_t changed = SGX_THREAD_COND_INITIALIZER;
static int total = 100, *on_heap, *report;

static void count_destruction(void)
{
    if (report) {
        ++*report;
    }
}

__attribute__((constructor)) static void construct(void)
{
    on_heap = calloc(1, sizeof *on_heap);
    atexit(count_destruction);
}

__attribute__((destructor)) static void destruct(void)
{
    total = -1;
    count_destruction();
}

int add(int amount)
{
    sgx_thread_mutex_lock(&mutex);
    int now = total += amount;
    sgx_thread_cond_broadcast(&changed);
    sgx_thread_mutex_unlock(&mutex);
    return now;
}

int add_on_heap(int amount)
{
    int *next = malloc(sizeof *next);
    *next = *on_heap + amount;
    free(on_heap);
    on_heap = next;
    return *next;
}

void await_total(int wanted)
{
    sgx_thread_mutex_lock(&mutex);
    while (total < wanted) {
        sgx_thread_cond_wait(&changed, &mutex);
    }
    sgx_thread_mutex_unlock(&mutex);
}

/* Returns whether its frame came through the OCall unharmed. */
int call_host(void)
{
    volatile char frame[40] = "intact";
    host_act();
    return frame[0] == 'i' && frame[5] == 't';
}

void report_end_to(int *destructions)
{
    report = destructions;
}

void give_up(void)
{
    abort();
}
