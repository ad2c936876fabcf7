/* The host's functions for the OCalls in sgx_tstdc.edl. A thread is identified by its TCS's
 * address. */
#include <cpuid.h>

#include "enclave.h"

EXPORT void sgx_oc_cpuidex(int cpuinfo[4], int leaf, int subleaf)
{
    __cpuid_count(leaf, subleaf, cpuinfo[0], cpuinfo[1], cpuinfo[2], cpuinfo[3]);
}

EXPORT int sgx_thread_wait_untrusted_event_ocall(const void *self)
{
    sem_wait(&((struct tcs *)self)->event); /* the enclave copes with waking early */
    return 0;
}

EXPORT int sgx_thread_set_untrusted_event_ocall(const void *waiter)
{
    return sem_post(&((struct tcs *)waiter)->event);
}

EXPORT int sgx_thread_setwait_untrusted_events_ocall(const void *waiter, const void *self)
{
    sgx_thread_set_untrusted_event_ocall(waiter);
    return sgx_thread_wait_untrusted_event_ocall(self);
}

EXPORT int sgx_thread_set_multiple_untrusted_events_ocall(const void **waiters, size_t total)
{
    for (size_t i = 0; i < total; i++) {
        sgx_thread_set_untrusted_event_ocall(waiters[i]);
    }
    return 0;
}
