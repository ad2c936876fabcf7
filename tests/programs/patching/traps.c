/* Loops that mean something other than they seem to, and loops as real programs write them. */
#include "traps.h"

#include <setjmp.h>
#include <stdlib.h>

#include "bank.h"

enum { MOST = 5000 };

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define BARE_SUM 1 + 2

/* It mentions `item` before that has a value, but only to find the member's offset. */
#define ITEM_OF(link, item)                                                                        \
    ((item) = (struct item *)((char *)(link)-offsetof(__typeof__(*(item)), next)))

static struct item items[MOST + 1];

static void fill(int n)
{
    for (int i = 0; i <= n; i++) {
        items[i] = (struct item){&items[(i + 1) % (n + 1)], 7000 + i, (int8_t)(i * 37), i % 3};
    }
}

static int64_t lags_behind(int n)
{
    int64_t sum = 0;
    int previous = 9;
    for (int i = 0; i < n; previous = i, i++) {
        sum += bank_mix(previous);
    }
    return sum;
}

static int64_t walks_a_ring(int n)
{
    int64_t sum = 0;
    struct item *item;
    fill(n);
    for (ITEM_OF(items[n].next, item); item != &items[n]; ITEM_OF(item->next, item)) {
        sum += bank_mix(item->in);
    }
    return sum;
}

static int scaled(int value, int factor)
{
    return bank_mix(value * factor);
}

static int64_t names_a_bare_sum(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum += scaled(i, BARE_SUM);
    }
    return sum;
}

static int64_t holds_an_opaque_struct(int n)
{
    const struct teller *teller = n > 3 ? bank_teller() : NULL;
    int64_t sum = 0;
    for (int i = 0; i < n - 3; i++) {
        sum += teller_mix(teller, i);
    }
    return sum;
}

static int64_t picks_its_rounds(int n)
{
    int64_t sum = 0;
    fill(n);
    for (int i = 0; i < n; i++) {
        if (items[i].out == 2) {
            continue;
        }
        if (items[i].out && items[i].in > 0) {
            sum += bank_mix(items[i].next->in);
        }
        sum += bank_mix(i);
    }
    return sum;
}

static int64_t bails_out(int n)
{
    static jmp_buf out;
    static struct item *listed[MOST];
    fill(n);
    for (int i = 0; i < n - 1; i++) {
        listed[i] = &items[i];
    }
    if (setjmp(out)) {
        return -1;
    }
    for (int i = 0; i < n; i++) {
        if (!listed[i]) {
            longjmp(out, 1);
        }
        bank_balance(listed[i]);
    }
    return 0;
}

static int fills_a_wrappers_buffer(int seed)
{
    int sum = bank_mix(seed);
    sum += bank_mix(5);
    sum += bank_initial(9);
    return sum;
}

static int64_t feeds_a_sequence(int n)
{
    int last = 1;
    for (int i = 0; i < n; i++) {
        last = fills_a_wrappers_buffer(last % 1000);
    }
    return last;
}

static int64_t pays_the_next(int n)
{
    int64_t sum = 0;
    fill(n);
    for (int i = 0; i < n; i++) {
        sum += bank_balance(&items[i]);
        bank_pay(items[i + 1].account, 1);
    }
    return sum;
}

static int64_t adds_two_calls(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum += bank_mix(i) + bank_mix(i + 5);
    }
    return sum;
}

static int difference(int a, int b)
{
    return a - b;
}

static int64_t passes_two_calls(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum += difference(bank_mix(i), bank_mix(i + 5));
    }
    return sum;
}

static int mix_half(double value)
{
    return bank_mix((int)(value / 2 * 4));
}

static int64_t halves_a_double(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum += mix_half(i);
    }
    return sum;
}

static int64_t puns_a_union(int n)
{
    static union {
        struct {
            int written;
        } a;
        struct {
            int read;
        } b;
    } both;
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        both.a.written = i;
        sum += bank_mix(both.b.read);
    }
    return sum;
}

static int64_t writes_through_a_row(int n)
{
    int grid[2][2] = {{0}}, *row = grid[1];
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        row[0] = i;
        sum += bank_mix(grid[1][0]);
    }
    return sum;
}

static void remix(int *value)
{
    value[0] = bank_mix(1) & 7;
}

static int64_t subscripts_an_address(int n)
{
    int64_t sum = 0;
    int value;
    for (int i = 0; i < n; i++) {
        value = i;
        remix(&value);
        sum += bank_mix(value);
    }
    return sum;
}

/* The trace never sees its call. */
static void audit_lock(int round)
{
    if (round == 50) {
        bank_digest();
    }
}

static int64_t calls_in_a_lock(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        audit_lock(i);
        sum += bank_mix(i);
    }
    return sum;
}

static int64_t calls_in_an_inner_loop(int n)
{
    int64_t sum = 0;
    fill(n);
    for (int i = 0; i < n; i++) {
        sum += bank_balance(&items[i]);
        sum += bank_mix(i);
        for (int k = 50; k < i && k < 52; k++) {
            bank_digest();
        }
    }
    return sum;
}

static int64_t looks_back(int n)
{
    int64_t sum = 0;
    fill(n);
    for (int i = 0; i < n; i++) {
        sum += bank_balance(&items[i]);
        for (int k = 50; k < i && k < 52; k++) {
            sum += bank_balance(&items[k]);
        }
    }
    return sum;
}

const struct trap traps[] = {
    TRAP(lags_behind),          TRAP(walks_a_ring),
    TRAP(names_a_bare_sum),     TRAP(holds_an_opaque_struct),
    TRAP(picks_its_rounds),     TRAP(bails_out),
    TRAP(feeds_a_sequence),     TRAP(pays_the_next),
    TRAP(adds_two_calls),       TRAP(passes_two_calls),
    TRAP(halves_a_double),      TRAP(puns_a_union),
    TRAP(writes_through_a_row), TRAP(subscripts_an_address),
    TRAP(calls_in_a_lock),      TRAP(calls_in_an_inner_loop),
    TRAP(looks_back),           {NULL, NULL},
};
