#include <stdio.h>
#include <string.h>

#include "folding_t.h"
#include "sgx_trts.h"

static int64_t total;
static int settings[8], taken;

void *box_new(int value)
{
    int *box = malloc(sizeof *box);
    *box = value;
    return box;
}

int box_get(void *box)
{
    return *(int *)box;
}

void box_free(void *box)
{
    free(box);
}

uint32_t list_ids(uint32_t *ids, uint32_t capacity)
{
    for (uint32_t i = 0; i + 1 < capacity; i++) {
        ids[i] = 7 + i * i;
    }
    return capacity - 1;
}

int is_even(uint32_t id)
{
    return id % 2 == 0;
}

int64_t add(int64_t amount)
{
    return __atomic_add_fetch(&total, amount, __ATOMIC_RELAXED);
}

/* Looks pure from outside, but is not. */
int bump(void)
{
    total++;
    return 0;
}

int64_t scramble(int64_t value)
{
    return (value * 7919 + 13) % 100003;
}

/* Nine items, then 0. */
int take(void)
{
    return ++taken % 10 ? taken : 0;
}

int get_setting(int key)
{
    return settings[key % 8] + key;
}

void set_setting(int key, int value)
{
    settings[key % 8] = value;
}

void spell(int number, char *text)
{
    snprintf(text, 16, "%d", number);
}

size_t measure(const char *text, const char *unit, struct point point)
{
    return strlen(text) + strlen(unit) + (size_t)(point.x * point.y);
}

int consult(int question)
{
    char note[8];
    int reply = 0;
    host_reply(&reply, question, note);
    return reply + note[0];
}

uint64_t noise(void)
{
    uint64_t value = 0;
    sgx_read_rand((unsigned char *)&value, sizeof value);
    return value;
}

void draw(int64_t *value)
{
    *value = scramble(++taken);
}

void step(int *more)
{
    *more = take() != 0;
}
