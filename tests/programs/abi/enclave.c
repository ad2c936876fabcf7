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

int add_bags(struct bag *bags, size_t n)
{
    int total = 0;
    for (struct bag *bag = bags; bag < bags + n; bag++) {
        if (bag->values && !sgx_is_within_enclave(bag->values, sizeof(int))) {
            return -1000;
        }
        total += sum(bag->values, bag->n) + (bag->label ? (int)strlen(bag->label) : 0);
        total += bag->shallow && sgx_is_outside_enclave(bag->shallow, 1) ? 100 : 0;
    }
    return total;
}

void resize_bag(struct bag *bag, size_t n)
{
    memset(bag->values, 0, bag->n * sizeof(int));
    bag->n = n;
}

int send_bag(size_t n)
{
    int values[3] = {1, 2, 3};
    struct bag bag = {3, values, NULL, NULL};
    sgx_status_t status = host_resize_bag(&bag, n);
    return status ? -(int)status : (bag.values == values) * (int)bag.n * 100 + sum(values, 3);
}

int ask_name(void)
{
    char name[] = "123456789";
    host_name(name);
    return name[NAME_BYTES - 1] == 0 && name[NAME_BYTES] == '7';
}

int keep_errno(void)
{
    errno = EINVAL;
    host_errno("errno_at_first_ocall");
    host_errno("errno_at_next_ocall");
    return errno;
}
