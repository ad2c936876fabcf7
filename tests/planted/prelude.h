/* What every generated app starts with: helpers for the plants, and the driver. */
#include <pthread.h>
#include <stdint.h>

/* The plants mark lines of the host. A production enclave's OCalls are placed there too. */
#define IS_DEBUG_ENCLAVE 0
#include "../programs/host.h"

enum { ROUNDS = 40, THREADS = 3, LARGEST = 12, PAUSE_US = 1200 };

struct plant {
    void (*run)(int n);
    unsigned threads; /* a bit for each that runs it */
};

struct driver {
    const struct plant *plants;
    int count, thread;
    uint64_t seed;
};

static sgx_enclave_id_t eid;
static __thread uint64_t state;

/* A positive number that has hardly been seen before. */
static inline int fresh(void)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)(state >> 34) + 1;
}

static inline int below(int limit)
{
    return (fresh() >> 8) % limit;
}

static inline void work(void)
{
    char text[16];
    (void)snprintf(text, sizeof text, "%d", fresh());
    state += (unsigned char)text[0];
}

static inline void long_work(void)
{
    usleep(PAUSE_US);
}

/* Like a server's event loop, it waits before each job, and so is no pattern itself. */
static void *drive(void *argument)
{
    const struct driver *driver = argument;
    state = driver->seed;
    for (int round = 0; round < ROUNDS; round++) {
        int first = below(driver->count);
        for (int i = 0; i < driver->count; i++) {
            const struct plant *plant = &driver->plants[(first + i) % driver->count];
            if (plant->threads >> driver->thread & 1) {
                long_work();
                plant->run(1 + below(LARGEST));
            }
        }
    }
    return NULL;
}

static inline int run_all(const struct plant *plants, int count, uint64_t seed)
{
    pthread_t threads[THREADS];
    struct driver drivers[THREADS];
    eid = open_enclave();
    for (int i = 0; i < THREADS; i++) {
        drivers[i] = (struct driver){plants, count, i, seed * THREADS + i};
        if (pthread_create(&threads[i], NULL, drive, &drivers[i])) {
            return 1;
        }
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    return 0;
}
