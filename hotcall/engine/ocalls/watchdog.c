/* The thread that runs posted OCalls when no exit comes: an ECall may compute, or wait on memory,
 * for ever. It sleeps once no transition has been under way for a while. */
#include "../../common/thread.h"
#include "ocalls.h"

/* A post that is still waiting after one whole tick runs at the next. */
enum { TICK_NS = 10000000, IDLE_TICKS = 20 };
/* A crash is delayed no longer than this, in case it left a lock that an OCall needs. */
#define FLUSH_TIMEOUT_NS UINT64_C(10000000000)

static void wake(struct watchdog *watchdog)
{
    watchdog->alarms++;
    hotcall_wake_on(&watchdog->alarms);
}

/* Returns whether the thread may sleep until it is woken. */
static bool park_if_idle(struct engine *engine, unsigned *idle_ticks)
{
    struct watchdog *watchdog = &engine->watchdog;
    lock(&engine->lock);
    *idle_ticks = engine->n_mailboxes || watchdog->was_needed ? 0 : *idle_ticks + 1;
    watchdog->was_needed = false;
    bool is_parked = watchdog->is_parked = *idle_ticks > IDLE_TICKS;
    unlock(&engine->lock);
    return is_parked;
}

static void *watch(void *argument)
{
    struct engine *engine = argument;
    struct watchdog *watchdog = &engine->watchdog;
    uint64_t overdue = 0;
    unsigned idle_ticks = 0;
    for (int alarms; alarms = watchdog->alarms, watchdog->is_running;) {
        if (atomic_exchange(&watchdog->is_urgent, false)) {
            overdue = posts_end(engine);
        }
        if (!posts_have_run(engine, overdue)) {
            posts_run_until(engine, overdue);
        }
        overdue = posts_end(engine);
        hotcall_sleep_on(&watchdog->alarms, alarms,
                         park_if_idle(engine, &idle_ticks) ? 0 : TICK_NS);
    }
    return NULL;
}

bool watchdog_start(struct engine *engine)
{
    struct watchdog *watchdog = &engine->watchdog;
    /* The thread's first step needs the lock, so no mailbox sees it running before it is. */
    lock(&engine->lock);
    watchdog->is_running = true;
    bool has_started = start_thread(&watchdog->thread, watch, engine);
    watchdog->is_running = has_started;
    unlock(&engine->lock);
    return has_started;
}

void watchdog_stop(struct engine *engine)
{
    struct watchdog *watchdog = &engine->watchdog;
    lock(&engine->lock);
    bool was_running = atomic_exchange(&watchdog->is_running, false);
    unlock(&engine->lock);
    if (was_running) {
        posts_close(engine);
        posts_drain(engine);
        wake(watchdog);
        pthread_join(watchdog->thread, NULL);
    }
}

bool watchdog_expect_posts(struct engine *engine)
{
    struct watchdog *watchdog = &engine->watchdog;
    watchdog->was_needed = true;
    if (watchdog->is_parked) {
        watchdog->is_parked = false;
        wake(watchdog);
    }
    return watchdog->is_running;
}

void watchdog_flush(struct engine *engine)
{
    struct watchdog *watchdog = &engine->watchdog;
    if (!watchdog->is_running) {
        return;
    }
    posts_close(engine);
    uint64_t end = posts_end(engine);
    bool is_in_posted_ocall =
        __atomic_load_n(&engine->draining.holder, __ATOMIC_RELAXED) == host_thread();
    if (posts_have_run(engine, end) || is_in_posted_ocall) {
        return;
    }
    watchdog->is_urgent = true;
    wake(watchdog);
    uint64_t limit = hotcall_now() + FLUSH_TIMEOUT_NS;
    for (unsigned times = 0; !posts_have_run(engine, end) && hotcall_now() < limit;) {
        hotcall_pause(&times);
    }
}
