/* Starts a thread of its own, which only Intel's SDK allows. */
#include <pthread.h>

#include "trusted_thread_t.h"

static void *count(void *unused)
{
    for (int i = 0; i < 50; i++) { /* count */
        host_emit(i);
    }
    return unused;
}

int count_on_a_thread(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, count, NULL) || pthread_join(thread, NULL);
}
