/* Two threads sleep in the enclave until the main thread wakes them both. */
#include <pthread.h>

#include "../host.h"
#include "locks_u.h"

enum { SLEEPERS = 2 };

static sgx_enclave_id_t eid;

static void *sleeper(void *unused)
{
    OK(await(eid));
    return unused;
}

int main(void)
{
    pthread_t threads[SLEEPERS];
    eid = open_enclave();
    for (int i = 0; i < SLEEPERS; i++) {
        REQUIRE(pthread_create(&threads[i], NULL, sleeper, NULL) == 0);
    }
    for (int done = 0; !done;) {
        usleep(5000);
        OK(release(eid, &done, SLEEPERS));
    }
    for (int i = 0; i < SLEEPERS; i++) {
        pthread_join(threads[i], NULL);
    }
    return 0;
}
