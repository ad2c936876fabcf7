/* The thread that flushes the queue at its deadline. It ends whenever it finds the queue empty, so
 * an idle program spends no time on it, and gets back any TCS that the uRTS has bound to it. */
#include <time.h>

#include "../../common/thread.h"
#include "host.h"

enum { RETRY_NS = 1000000, LONGEST_NAP_NS = 10000000 };

/* Sleeps without the lock, for 10 ms at most. Closing the engine waits for this thread, and should
 * not have to wait for a long deadline. */
static void nap(struct engine *engine, uint64_t ns)
{
    unlock(&engine->lock);
    nanosleep(&(struct timespec){0, ns < LONGEST_NAP_NS ? (long)ns : LONGEST_NAP_NS}, NULL);
    lock(&engine->lock);
}

static void *keep_deadline(void *argument)
{
    struct engine *engine = argument;
    this_thread.is_timer = true;
    lock(&engine->lock);
    /* An empty queue is not enough to stop on. Another thread may have taken the calls, and puts
     * them back if it finds no TCS, so queue_await() precedes each test. */
    for (queue_await(engine); engine->queue.n_calls && !engine->is_retired; queue_await(engine)) {
        uint64_t now = hotcall_now(), due = engine->queued_at + 1000 * engine->deadline_us;
        if (now < due) {
            nap(engine, due - now);
            continue;
        }
        entry_note_borrowing(engine);
        if (queue_flush(engine) == SGX_ERROR_OUT_OF_TCS || engine->queue.n_calls) {
            engine->borrowed_until = 0; /* the flush failed, so this thread holds no TCS */
            nap(engine, RETRY_NS);
        } else {
            entry_note_borrowing(engine);
        }
    }
    engine->has_timer = false;
    engine_release(engine);
    return NULL;
}

bool timer_start(struct engine *engine)
{
    pthread_t thread;
    if (!engine->has_timer && start_thread(&thread, keep_deadline, engine)) {
        pthread_detach(thread);
        engine->has_timer = true;
        engine->n_users++; /* on behalf of the new thread, which releases the engine */
    }
    return engine->has_timer;
}
