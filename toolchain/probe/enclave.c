#include "probe_t.h"

uint64_t pass(uint64_t value)
{
    return value;
}

void empty(void)
{
}

void take(void *data, size_t size)
{
    (void)data, (void)size;
}

void give(void *data, size_t size)
{
    (void)data, (void)size;
}

void update(void *data, size_t size)
{
    (void)data, (void)size;
}

/* An enclave has no clock, so the host measures the time from host_start() to host_stop(). */
void make_ocalls(enum direction direction, size_t size, int calls)
{
    static _Alignas(64) char data[PAYLOAD_BYTES];
    host_start();
    for (int i = 0; i < calls; i++) {
        if (direction == IN) {
            host_take(data, size);
        } else if (direction == OUT) {
            host_give(data, size);
        } else if (direction == IN_OUT) {
            host_update(data, size);
        } else {
            host_empty();
        }
    }
    host_stop();
}

uint64_t memoized(uint64_t value)
{
    return value;
}

void deferred(uint64_t value)
{
    (void)value;
}

void trigger(uint64_t *list, size_t n)
{
    static uint64_t last;
    for (size_t i = 0; i < n; i++) {
        list[i] = ++last;
    }
}

uint64_t getter(uint64_t value)
{
    return value;
}
