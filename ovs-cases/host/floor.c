/* What the enclave's code needs of the SDK when the Floor variant links it into the switch. */
#include <pthread.h>

int sgx_thread_mutex_lock(void *mutex);
int sgx_thread_mutex_unlock(void *mutex);

/* The enclave has only one mutex, for its writers. */
static pthread_mutex_t writer = PTHREAD_MUTEX_INITIALIZER;

int sgx_thread_mutex_lock(void *mutex __attribute__((unused)))
{
    return pthread_mutex_lock(&writer);
}

int sgx_thread_mutex_unlock(void *mutex __attribute__((unused)))
{
    return pthread_mutex_unlock(&writer);
}
