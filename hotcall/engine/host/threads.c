/* The engine's state for each thread, and what it can tell about the program's other threads. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../common/thread.h"
#include "../ahead/loops.h"
#include "../ocalls/ocalls.h"

enum { MAX_THREADS = 1 << 16 };

extern const char __libc_single_threaded __attribute__((weak));

/* The threads' states are in a static array, because a thread's first ECall may come from a signal
 * handler, where malloc is not safe. */
static struct slot {
    _Alignas(64) struct thread thread;
    atomic_bool is_taken;
} slots[MAX_THREADS];

static pthread_key_t key;
static atomic_bool has_key, has_main_ended;
static const unsigned *glibc_thread_count;

static void on_thread_end(void *state)
{
    struct slot *slot = state;
    pthread_setspecific(key, slot); /* pthreads cleared it, but this_thread is needed below */
    loops_free();
    workers_leave();
    crashes_forget_thread();
    if (gettid() == getpid()) {
        has_main_ended = true;
    }
    pthread_setspecific(key, NULL);
    slot->thread = (struct thread){0};
    slot->is_taken = false;
}

static void create_key(void)
{
    has_key = !pthread_key_create(&key, on_thread_end);
}

static __attribute__((noinline, cold)) struct thread *take_slot(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sigset_t signals;
    block_signals(&signals);
    pthread_once(&once, create_key);
    struct slot *slot = has_key ? pthread_getspecific(key) : NULL;
    for (size_t i = 0; has_key && !slot && i < MAX_THREADS; i++) {
        if (!slots[i].is_taken && !atomic_exchange(&slots[i].is_taken, true)) {
            slot = &slots[i];
        }
    }
    if (!slot || pthread_setspecific(key, slot)) {
        fputs("hotcall: there is no space for another thread\n", stderr);
        abort();
    }
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    return &slot->thread;
}

struct thread *thread_state(void)
{
    struct slot *slot = has_key ? pthread_getspecific(key) : NULL;
    return slot ? &slot->thread : take_slot();
}

/* Creates the key at load time, because glibc stores the values of a process's first keys without
 * allocating. It also gives the main thread a slot, so that on_thread_end() notices its end. */
__attribute__((constructor)) static void watch_first_thread(void)
{
    take_slot();
    glibc_thread_count = dlsym(RTLD_DEFAULT, "__nptl_nthreads");
    (void)dlerror();
}

/* Before 2.34, glibc does not export its count of threads. To be safe, this function then
 * returns true as soon as the main thread has ended. */
bool thread_is_last_exit(void)
{
    return glibc_thread_count ? !__atomic_load_n(glibc_thread_count, __ATOMIC_RELAXED)
                              : has_main_ended;
}

/* Returns how many threads the process has, or 0 if that is not known. */
static size_t count_threads(void)
{
    if (glibc_thread_count) {
        return __atomic_load_n(glibc_thread_count, __ATOMIC_SEQ_CST);
    }
    struct stat threads; /* the link count of /proc/self/task is 2 plus their number */
    return stat("/proc/self/task", &threads) ? 0 : threads.st_nlink - 2;
}

bool process_is_alone(struct engine *engine)
{
    if (engine->is_shared && !sharing_has_ended(engine)) {
        return false;
    }
    if (&__libc_single_threaded && __libc_single_threaded) {
        return true;
    }
    /* The workers are counted second: `n_worker_threads` drops before they end, so a race can only
     * give a false "not alone". */
    size_t n_threads = count_threads(), expected = 1;
    for (const struct engine *each = engines; each; each = each->next) {
        expected += each->n_worker_threads;
    }
    return n_threads == expected;
}
