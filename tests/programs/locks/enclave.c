#include "locks_t.h"
#include "sgx_thread.h"

static sgx_thread_mutex_t mutex = SGX_THREAD_MUTEX_INITIALIZER;
static sgx_thread_cond_t released = SGX_THREAD_COND_INITIALIZER;
static int waiting;

void await(void)
{
    sgx_thread_mutex_lock(&mutex);
    waiting++;
    while (waiting) {
        sgx_thread_cond_wait(&released, &mutex);
    }
    sgx_thread_mutex_unlock(&mutex);
}

int release(int sleepers)
{
    sgx_thread_mutex_lock(&mutex);
    int ready = waiting == sleepers;
    if (ready) {
        waiting = 0;
        sgx_thread_cond_broadcast(&released);
    }
    sgx_thread_mutex_unlock(&mutex);
    return ready;
}
