#include <errno.h>
#include <string.h>

#include "abi_t.h"
#include "sgx_thread.h"
#include "sgx_trts.h"

static int seed, counter;
static sgx_thread_mutex_t mutex = SGX_THREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void construct(void)
{
    host_seed(&seed);
}

int constructed(void)
{
    return seed;
}

int64_t mix(char c, struct pair pair, tiny_t tiny, double d, enum colour colour)
{
    return c + pair.first + pair.second + tiny + (int64_t)d + colour;
}

double weigh(item_t item, item_t *other)
{
    return item.weight + other->weight;
}

int sum(int *values, size_t n)
{
    int total = values ? 0 : -1;
    for (size_t i = 0; values && i < n; i++) {
        total += values[i];
    }
    return total;
}

int scribble(int *values, size_t size)
{
    memset(values, 0xff, size);
    return sgx_is_within_enclave(values, size);
}

int fill(int *values, size_t n)
{
    int before = sum(values, n);
    for (size_t i = 0; i < n; i++) {
        values[i] = (int)i + 1;
    }
    return before;
}

void increment(int grid[2][2], triple_t triple, int_pointer_t one)
{
    grid[1][1]++;
    triple[2]++;
    (*one)++;
}

size_t shout(char *text, const wchar_t *wide)
{
    text[0] = 'H';
    return wcslen(wide);
}

void *address_of(int which)
{
    return which == 0 ? &counter : which == 1 ? malloc(64) : __builtin_frame_address(0);
}

int is_inside(void *address, size_t size)
{
    return sgx_is_within_enclave(address, size) * 10 + sgx_is_outside_enclave(address, size);
}

int call_out(int which, char *outside)
{
    char reversed[8];
    int result = 0;
    switch (which) {
    case 0:
        host_reverse(&result, "abc", reversed, sizeof reversed);
        return strcmp(reversed, "cba") == 0 ? result : -1;
    case 1:
        return (int)host_reverse(&result, "abc", outside, 4);
    case 2:
        host_fail(&result);
        return errno;
    default:
        host_nest_forbidden(&result);
        return result;
    }
}

int nest(int depth)
{
    int below = 0;
    host_nest(&below, depth);
    return below + depth;
}

int secret(void)
{
    return 100;
}

void nothing(void)
{
}

int count_up(void)
{
    sgx_thread_mutex_lock(&mutex);
    int value = ++counter;
    sgx_thread_mutex_unlock(&mutex);
    return value;
}

void hold(void)
{
    host_hold();
}
