#include <errno.h>
#include <string.h>

#include "revision.h"
#include "runtime_hotcall_t.h"

static int64_t total;
static uint64_t digest;
static int table[8];
static struct hotcall_cache *cache;

int64_t add(int64_t amount)
{
    return __atomic_add_fetch(&total, amount, __ATOMIC_RELAXED);
}

int negate(int value)
{
    return -value;
}

uint64_t length(const char *text)
{
    return text ? strlen(text) : UINT64_MAX;
}

uint64_t sum_wide(struct wide wide)
{
    return wide.words[0] + wide.words[1] + wide.words[2];
}

void fill(uint32_t *values, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        values[i] = (uint32_t)i + 1;
    }
}

double halve(double value)
{
    return value / 2;
}

void *inside(void)
{
    return &total;
}

void poke(uint64_t *word, uint64_t value)
{
    memcpy(word, &value, sizeof value);
}

uint64_t secret(void)
{
    return (uint64_t)add(1000);
}

void excluded(void)
{
    add(1000);
}

uint64_t mix(uint64_t a, uint64_t b)
{
    digest = (digest ^ a) * 0x9e3779b97f4a7c15 + b + 1;
    digest ^= digest >> 29;
    /* Some results are small, so that the graphs' comparisons are sometimes true. */
    return digest % 3 ? digest >> digest % 64 : digest % 5 - 1;
}

int mix_int(int a, uint8_t b)
{
    return (int)mix((uint64_t)a, b);
}

int8_t mix_small(uint16_t a, bool b)
{
    return (int8_t)mix(a, b);
}

uint32_t mix_buffer(const uint64_t *a, int64_t b)
{
    return (uint32_t)mix(*a, (uint64_t)b);
}

uint64_t take_digest(void)
{
    uint64_t taken = digest;
    digest = 0;
    return taken;
}

int ask(int question)
{
    int answer = 0;
    return host_answer(&answer, question) == SGX_SUCCESS ? answer : -1;
}

int greet(void)
{
    char reply[16];
    int size = 0;
    errno = 0;
    host_greet(&size, "you", reply);
    return size == 9 && errno == EDOM && strcmp(reply, "hello you") == 0;
}

void wait_at_gate(void)
{
    host_gate();
}

int reverse(const char *text, char *reversed, size_t n)
{
    for (size_t i = 0; reversed && i < n; i++) {
        reversed[i] = text[n - 1 - i];
    }
    return -(int)n;
}

int lookup(int key)
{
    return __atomic_load_n(&table[key & 7], __ATOMIC_SEQ_CST);
}

bool use_cache(void *memory, size_t max_bytes)
{
    cache = max_bytes ? hotcall_cache_own(memory, max_bytes) : hotcall_cache_attach(memory);
    return cache;
}

void assign(int key, int value, int how)
{
    int old = __atomic_exchange_n(&table[key & 7], value, __ATOMIC_SEQ_CST);
    if (how == FORGET_KEY) {
        HOTCALL_FORGET(cache, lookup, NULL, key);
    } else if (how == FORGET_OLD_VALUE) {
        hotcall_cache_forget_value(cache, &old, sizeof old);
    } else if (how == CLEAR) {
        hotcall_cache_clear(cache);
    } else if (how == WRITE_THROUGH) {
        HOTCALL_UPDATE(cache, lookup, &value, key);
    }
}

bool is_intact(void)
{
    return hotcall_cache_is_intact(cache);
}

void drop_cache(void)
{
    hotcall_cache_destroy(cache);
}
