#include <string.h>

#include "engine_t.h"

static struct board unshared, *board = &unshared;
static int values[KEYS], inside, ticks;
static int items[ITEMS]; /* 0 if free; the lowest handle is always reused first */
static char written[256];
static size_t n_written;

static void pass(int *gate)
{
    int armed = GATE_ARMED;
    if (__atomic_compare_exchange_n(gate, &armed, GATE_HOLDING, 0, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST)) {
        while (LOAD(*gate) == GATE_HOLDING) {
            __builtin_ia32_pause();
        }
    }
}

static void linger(void)
{
    ADD(board->overlaps, ADD(inside, 1) > 1);
    for (int i = 0; i < 20; i++) {
        __builtin_ia32_pause();
    }
    ADD(inside, -1);
}

void attach(struct board *shared)
{
    board = shared;
}

int get(int key)
{
    int value = LOAD(values[key % KEYS]);
    ADD(board->gets, 1);
    linger();
    pass(&board->get_gate);
    return value;
}

int set(int key, int value)
{
    if (key < 0) {
        return -1;
    }
    pass(&board->early_gate);
    STORE(values[key % KEYS], value);
    linger();
    ADD(board->sets, 1);
    pass(&board->set_gate);
    return 0;
}

int peek(const int *key)
{
    return key ? values[*key] : -1;
}

int tick(void)
{
    return ++ticks;
}

int ask_host(int key)
{
    int answer = 0;
    if (key) {
        host_answer(&answer, key);
    }
    return answer;
}

void tell_host(int key)
{
    ask_host(key);
}

void append(const char *text, const char *more, size_t n, struct span span)
{
    n_written %= sizeof written / 2;
    for (; *text; text++) {
        written[n_written++] = *text;
    }
    for (size_t i = (size_t)span.first; i < (size_t)span.end && i < n; i++) {
        written[n_written++] = more[i];
    }
}

size_t journal(char *text, size_t capacity)
{
    memcpy(text, written, n_written < capacity ? n_written : capacity);
    return n_written;
}

void twist(char *text)
{
    text[0]++;
}

struct span extent(void)
{
    return (struct span){LOAD(values[0]), (int64_t)n_written};
}

uint64_t item_new(int value)
{
    for (size_t i = 1; i < ITEMS; i++) {
        if (!items[i]) {
            items[i] = value;
            return i;
        }
    }
    return 0;
}

void item_free(uint64_t item)
{
    items[item % ITEMS] = 0;
}

int item_list(uint64_t *list, size_t capacity)
{
    size_t n = 0;
    for (size_t i = 1; i < ITEMS; i++) {
        if (items[i] && n++ < capacity) {
            list[n - 1] = i;
        }
    }
    return capacity ? (int)n : -1;
}

int item_is_hidden(uint64_t item)
{
    ADD(board->misuses, !items[item % ITEMS]);
    return items[item % ITEMS] < 0;
}

int item_name(uint64_t item, char *name)
{
    int value = items[item % ITEMS];
    ADD(board->misuses, value <= 0);
    ADD(board->names, 1);
    memset(name, 'a' + (value & 15), 1 + (unsigned)value % 15);
    return value;
}
