/* RCU for threads that come and go with each ECall.
 *
 * Readers count themselves in one of two phases. A grace period switches new readers to the other
 * phase and ends when the old one is empty. There is no thread to wait for that, so each writer
 * looks on its way out; what readers keep it from freeing is left to the next writer. */
#include <config.h>

#include "sync.h"

#include <sgx_thread.h>

#include "ovs-atomic.h"
#include "ovs-rcu.h"
#include "util.h"

struct callback {
    struct callback *next;
    void (*function)(void *);
    void *argument;
};

/* Plain operators on these are sequentially consistent, which the handshake needs. */
static atomic_uint epoch;
static atomic_uint readers[2];

/* Guards everything below. */
static sgx_thread_mutex_t writer = SGX_THREAD_MUTEX_INITIALIZER;
static struct callback *postponed; /* Oldest first; their grace period has not begun. */
static struct callback **postponed_end = &postponed;
static struct callback *waiting; /* For the readers of the previous phase. */
static unsigned int holds;

unsigned int sync_read_begin(void)
{
    for (;;) {
        unsigned int seen = epoch;
        readers[seen % 2]++;
        /* If the phase changed meanwhile, the writer may have found this one empty already. */
        if (epoch == seen) {
            return seen % 2;
        }
        readers[seen % 2]--;
    }
}

void sync_read_end(const unsigned int *phase)
{
    readers[*phase]--;
}

static bool previous_phase_is_empty(void)
{
    return readers[(epoch + 1) % 2] == 0;
}

static void reclaim(void)
{
    while (!holds && (waiting || postponed) && previous_phase_is_empty()) {
        while (waiting) {
            struct callback *callback = waiting;
            waiting = callback->next;
            callback->function(callback->argument);
            free(callback);
        }
        if (postponed) {
            waiting = postponed;
            postponed = NULL;
            postponed_end = &postponed;
            epoch++;
        }
    }
}

int sync_write_begin(void)
{
    int error = sgx_thread_mutex_lock(&writer);
    ovs_assert(!error);
    return 0;
}

void sync_write_end(const int *token OVS_UNUSED)
{
    reclaim();
    sgx_thread_mutex_unlock(&writer);
}

void sync_hold_reclaim(void)
{
    holds++;
}

void sync_release_reclaim(void)
{
    holds--;
}

void ovsrcu_postpone__(void (*function)(void *aux), void *aux)
{
    struct callback *callback = xmalloc(sizeof *callback);
    *callback = (struct callback){.function = function, .argument = aux};
    *postponed_end = callback;
    postponed_end = &callback->next;
}

static void await_previous_phase(void)
{
    while (!previous_phase_is_empty()) {
        __builtin_ia32_pause();
    }
}

/* Spinning is fine: only a change of a table's prefix fields gets here, and readers never wait. */
void ovsrcu_synchronize(void)
{
    await_previous_phase();
    epoch++;
    await_previous_phase();
}
