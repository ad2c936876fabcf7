/* Constructs and destroys the enclave's global objects. */
#include "globals.h"

#include <stdint.h>
#include <stdlib.h>

#include "sgx_spinlock.h"

typedef void routine(void);

/* Defined by enclave.ld. */
extern routine *sim_constructors[], *sim_constructors_end[];
extern routine *sim_destructors[], *sim_destructors_end[];

static struct exit_handler {
    void (*run)(void *object);
    void *object;
    struct exit_handler *earlier;
} * latest;
static sgx_spinlock_t lock;

static size_t count(routine **first, routine **end)
{
    return ((uintptr_t)end - (uintptr_t)first) / sizeof *first;
}

void sim_run_constructors(void)
{
    for (size_t i = 0; i < count(sim_constructors, sim_constructors_end); i++) {
        sim_constructors[i]();
    }
}

void sim_run_destructors(void)
{
    while (latest) {
        struct exit_handler *handler = latest;
        latest = handler->earlier;
        handler->run(handler->object);
    }
    for (size_t i = count(sim_destructors, sim_destructors_end); i > 0; i--) {
        sim_destructors[i - 1]();
    }
}

/* This replaces libc's __cxa_atexit(), which would run the handler as soon as any one of the
 * processes that share the enclave exits. */
int __cxa_atexit(void (*run)(void *object), void *object, void *library)
{
    (void)library;
    struct exit_handler *handler = malloc(sizeof *handler);
    if (!handler) {
        return -1;
    }
    sgx_spin_lock(&lock);
    *handler = (struct exit_handler){run, object, latest};
    latest = handler;
    sgx_spin_unlock(&lock);
    return 0;
}

static void call(void *function)
{
    ((routine *)function)();
}

int atexit(routine *function)
{
    return __cxa_atexit(call, (void *)function, NULL);
}
