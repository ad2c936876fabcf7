/* One function for each thing that a patch must handle, or must leave alone. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bank.h"
#include "traps.h"

enum { MOST = 5000, THREADS = 3 };

static struct item items[MOST];
static int n_items;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int64_t maps(void)
{
    for (int i = 0; i < n_items; i++) {
        items[i].out = bank_mix(items[i].in);
    }
    return items[n_items - 1].out;
}

static int64_t walks_a_list(void)
{
    const struct item *item;
    int64_t sum = 0;
    ITEM_FOR_EACH(item, items)
    {
        sum += bank_balance(item) + bank_initial(item->account);
    }
    return sum;
}

static int settle(const struct item *item)
{
    if (item->in < 0) {
        return 0;
    }
    int mixed = bank_mix(item->in);
    if (mixed < 0) {
        return bank_mix(mixed + 3);
    }
    bank_pay(item->account, mixed & 7);
    return 1;
}

static int64_t branches_in_a_callee(void)
{
    int64_t sum = 0;
    for (int i = 0; i < n_items; i++) {
        if (i % 5 == 4) {
            continue;
        }
        sum += settle(&items[i]);
    }
    return sum;
}

static int64_t counts_by_hand(void)
{
    int64_t sum = 0;
    int left = n_items;
    while (left > 0) {
        sum += bank_mix(left);
        left -= 2;
    }
    return sum + left;
}

static int step(int seed)
{
    int first = bank_mix(seed);
    if (first > 20000) {
        return first;
    }
    int second = bank_mix(first);
    return second + bank_mix(seed + 1);
}

static int64_t runs_a_sequence(void)
{
    int last = 1;
    for (int i = 0; i < n_items; i++) {
        last = step(last % 100);
    }
    return last;
}

static int64_t uses_a_result(void)
{
    int64_t sum = 0;
    for (int i = 0; i < n_items; i++) {
        sum += bank_mix(items[(unsigned)bank_mix(i) % 2].in);
    }
    return sum;
}

static int64_t aliases_a_buffer(void)
{
    unsigned char buffer[4] = {0}, *alias = buffer;
    for (int i = 0; i < n_items; i++) {
        alias[1] = (unsigned char)i;
        bank_absorb(buffer, sizeof buffer);
    }
    return 0;
}

static unsigned *word_of(unsigned *words, int bit)
{
    return &words[bit / 32];
}

static void mark(unsigned *words, int bit)
{
    *word_of(words, bit) |= 1U << bit % 32;
}

static int64_t marks_a_bitmap(void)
{
    unsigned seen[1] = {0};
    int64_t sum = 0;
    for (int i = 0; i < n_items; i++) {
        if (!(seen[0] >> i % 20 & 1)) {
            mark(seen, i % 20);
            sum += bank_mix(i);
        }
    }
    return sum;
}

static int64_t passes_its_counter(void)
{
    int i;
    for (i = 0; i < n_items; i++) {
        bank_absorb(&i, sizeof i);
    }
    return i;
}

static int64_t breaks(void)
{
    int i;
    for (i = 0; i < n_items; i++) {
        if (bank_mix(i) > 32000) {
            break;
        }
    }
    return i;
}

static int64_t jumps(void)
{
    int64_t sum = 0;
    for (int i = 0; i < n_items; i++) {
        if (i == 77) {
            goto done;
        }
        sum += bank_mix(i);
    }
done:
    return sum;
}

static int64_t returns(void)
{
    int64_t sum = 0;
    for (int i = 0; i < n_items; i++) {
        sum += abs(bank_mix(i));
        if (sum > 1000000) {
            return i;
        }
    }
    return sum;
}

static int64_t releases_a_lock(void)
{
    int64_t sum = 0;
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < n_items; i++) {
        sum += bank_mix(i);
        pthread_mutex_unlock(&mutex);
        pthread_mutex_lock(&mutex);
    }
    pthread_mutex_unlock(&mutex);
    return sum;
}

static int64_t calls_a_library(void)
{
    int64_t sum = 0;
    for (int i = 0; i < n_items; i++) {
        sum += bank_mix(i) + (getenv("NO_SUCH_VARIABLE") != NULL);
    }
    return sum;
}

static int64_t opens_accounts(void)
{
    int64_t sum = 0;
    for (int i = 0; i < n_items; i++) {
        struct item opened = {.account = bank_open((uint64_t)i)};
        sum += bank_balance(&opened);
        if (sum > 3000) {
            return sum;
        }
    }
    return sum;
}

/* Each thread must see its own payments, whichever thread takes them in. */
static void *pay_and_look(void *argument)
{
    struct item *item = argument;
    for (int64_t expected = bank_balance(item), i = 0; i < 200; i++) {
        bank_pay(item->account, 2);
        bank_pay(item->account, -1);
        if (bank_balance(item) != ++expected || bank_balance(item) != expected) {
            abort();
        }
    }
    return NULL;
}

static int64_t shares_among_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, pay_and_look, &items[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    return bank_balance(&items[0]);
}

#define CASE(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }
static const struct {
    const char *name;
    int64_t (*run)(void);
} cases[] = {
    CASE(maps),
    CASE(walks_a_list),
    CASE(branches_in_a_callee),
    CASE(counts_by_hand),
    CASE(runs_a_sequence),
    CASE(uses_a_result),
    CASE(aliases_a_buffer),
    CASE(passes_its_counter),
    CASE(breaks),
    CASE(jumps),
    CASE(returns),
    CASE(releases_a_lock),
    CASE(calls_a_library),
    CASE(shares_among_threads),
    CASE(opens_accounts),
    CASE(marks_a_bitmap),
};

/* app ENCLAVE N [CASE] */
static void run_traps(const struct trap *trap, const char *only)
{
    for (; trap->name; trap++) {
        if (!only || !strcmp(only, trap->name)) {
            int64_t result = trap->run(n_items);
            printf("%s %" PRId64 " %" PRIu64 "\n", trap->name, result, bank_digest());
        }
    }
}

int main(int argc, char **argv)
{
    bank_start(argv[1]);
    n_items = (int)strtol(argv[2], NULL, 10);
    for (int i = 0; i < n_items; i++) {
        items[i] =
            (struct item){i + 1 < n_items ? &items[i + 1] : NULL, i + 1, (int8_t)(i * 37), 0};
    }
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (argc < 4 || !strcmp(argv[3], cases[i].name)) {
            int64_t result = cases[i].run();
            printf("%s %" PRId64 " %" PRIu64 "\n", cases[i].name, result, bank_digest());
        }
    }
    run_traps(traps, argc < 4 ? NULL : argv[3]);
    run_traps(copies, argc < 4 ? NULL : argv[3]);
    bank_stop();
    return 0;
}
