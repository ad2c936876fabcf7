/* Loops in which a copy of an expression would not mean what the original does. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "bank.h"
#include "patching_u.h"
#include "traps.h"

enum { MOST = 5000, FATAL = 77 }; /* a run of FATAL rounds ends in an error */

#define QUOTED(words) #words
#define TEXT(macro) QUOTED(macro)
#define MIX_OR_QUIT(value)                                                                         \
    if (mix(bank_eid(), NULL, value) != SGX_SUCCESS) {                                             \
        abort();                                                                                   \
    }

typedef uint32_t slot_t; /* bank.c has a narrower one */

static const struct item *config;
static const int salt = 1;
static int pepper = 1;

static int64_t passes_its_line(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum += bank_mix(i + (__LINE__ > 0));
    }
    return sum;
}

static int64_t passes_its_name(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum ^= (int64_t)bank_absorb(__func__, 4);
        sum ^= (int64_t)bank_sign();
    }
    return sum;
}

static int64_t passes_its_place(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum ^= (int64_t)bank_absorb(TEXT(__LINE__), 0);
    }
    return sum;
}

static int64_t passes_an_address(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum += bank_mix((int)((uintptr_t) "tag" & (n > MOST)));
    }
    return sum;
}

/* bank.c means something else by FEE, and has no BONUS that this file could see. */
static int64_t keeps_names(int n)
{
    static const struct item graded[] = {{NULL, 1, 1, 0}, {NULL, 2, 70, 0}, {NULL, 3, 2, 9}};
    enum { FEE = 7, BONUSES = 2 };
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum += bank_grade(&graded[i % 3]);
        sum += bank_mix(FEE);
    }
    return sum;
}

static int64_t passes_its_file(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum ^= (int64_t)bank_absorb(__FILE__, 0);
    }
    return sum;
}

static int64_t passes_a_string(int n)
{
    uint64_t sum = 0;
    for (int i = 0; i < n; i++) {
        uint64_t state = 0;
        label(bank_eid(), &state, "round", i);
        sum ^= state;
    }
    return (int64_t)sum;
}

static void count_from(uint8_t *restrict bytes, int first)
{
    for (int k = 0; k < 8; k++) {
        bytes[k] = (uint8_t)(first + k);
    }
}

static int64_t fills_through_restrict(int n)
{
    uint8_t block[8] = {0};
    for (int i = 0; i < n; i++) {
        count_from(block, i);
        bank_absorb(block, sizeof block);
    }
    return 0;
}

static int64_t ends_in_a_macro(int n)
{
    int64_t sum = 0;
    // clang-format off
    // NOLINTBEGIN(readability-braces-around-statements)
    if (n > 5)
        for (int i = 0; i < n; i++)
            MIX_OR_QUIT((int8_t)i)
    sum += 100;
    // NOLINTEND(readability-braces-around-statements)
    // clang-format on
    return sum;
}

static int configured(void)
{
    return config->in;
}

static int64_t calls_under_a_test(int n)
{
    static const struct item loaded = {.in = 9};
    int64_t sum = 0;
    config = n == 30 ? &loaded : NULL;
    for (int i = 0; i < n; i++) {
        sum += bank_mix(i);
        if (config) {
            sum += bank_mix(configured());
        }
    }
    return sum;
}

static const struct item *defaults(void)
{
    static const struct item own = {.in = 4};
    return &own;
}

static int64_t calls_after_a_result(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        if (bank_mix(i) > 0) {
            sum += bank_mix(defaults()->in);
        }
    }
    return sum;
}

static int64_t exits_on_a_result(int n)
{
    for (int i = 0; i < n; i++) {
        if (bank_mix(i) == -1 && n == FATAL) {
            exit(0);
        }
    }
    return 0;
}

static void die(const char *format, ...)
{
    puts(format);
    exit(0);
}

static int64_t dies(int n)
{
    static struct item some[MOST], *listed[MOST];
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        some[i].account = 9000 + i;
        listed[i] = n == FATAL && i > 40 ? NULL : &some[i];
    }
    for (int i = 0; i < n; i++) {
        if (!listed[i]) {
            die("an item is missing", i);
        }
        sum += bank_balance(listed[i]);
    }
    return sum;
}

static void demand(int truth, ...)
{
    if (!truth) {
        exit(0);
    }
}

static int64_t demands(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        demand(i < MOST, i);
        sum += bank_initial(9000 + i);
    }
    return sum;
}

static int64_t has_no_bound(int n)
{
    for (int i = n;; i++) {
        if ((bank_mix(i) & 31) == 0 && i > n + 9) {
            return i;
        }
    }
}

static int64_t has_a_far_bound(int n)
{
    int64_t sum = 0;
    for (int64_t i = 0; i < INT64_MAX; i++) {
        int mixed = bank_mix((int)(i & 63));
        sum += mixed;
        if ((mixed & 7) == 0 && i > (int64_t)n * 15) {
            break;
        }
    }
    return sum;
}

static int64_t frees_its_buffers(int n)
{
    enum { MAPPED = 1 << 18, FEW = 40 }; /* such a block is unmapped when it is freed */
    uint8_t *pages[FEW];
    int64_t sum = 0;
    n = n < FEW ? n : FEW;
    for (int i = 0; i < n; i++) {
        pages[i] = calloc(1, MAPPED);
        count_from(pages[i], i);
    }
    if (n != 30) {
        sum += bank_weigh((uint8_t[]){0, 1, 2, 3, 4, 5, 6, 7});
    }
    for (int i = 0; i < n; i++) {
        sum += bank_weigh(pages[i]);
        free(pages[i]);
    }
    return sum;
}

static int64_t compares_a_bit_field(int n)
{
    static const struct {
        unsigned limit : 6;
    } limits[] = {{20}, {0}};
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        if (bank_mix(i) < limits[i % 2].limit) {
            sum += bank_mix(7);
        }
    }
    return sum;
}

struct peer {
    sgx_enclave_id_t eid;
};

static int64_t calls_two_peers(int n)
{
    const struct peer peers[] = {{bank_eid()}, {bank_eid()}}, *from = peers, *to = peers + 1;
    for (int i = 0; i < n; i++) {
        mix(from->eid, NULL, 1);
        mix(to->eid, NULL, 2);
    }
    return 0;
}

#pragma GCC diagnostic ignored "-Wshadow"
static int64_t hides_a_global(int n)
{
    int64_t sum = pepper++;
    for (int i = 0; i < n; i++) {
        static int pepper = 5;
        sum += bank_mix(i + pepper);
    }
    return sum;
}

static int64_t hides_a_constant(int n)
{
    int64_t sum = salt;
    enum { salt = 3 };
    for (int i = 0; i < n; i++) {
        sum += bank_mix(i);
        sum += bank_mix(salt);
    }
    return sum;
}

static int64_t has_another_typedef(int n)
{
    for (slot_t i = 0; i < (slot_t)n; i++) {
        bank_pay_slot((int)i * 50);
    }
    return 0;
}

static int64_t takes_arguments(int first, ...)
{
    int64_t sum = 0;
    va_list rest;
    va_start(rest, first);
    for (int value = first; value; value = va_arg(rest, int)) {
        sum += bank_mix(value);
    }
    va_end(rest);
    return sum;
}

static int64_t gives_arguments(int n)
{
    return takes_arguments(n, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 0);
}

static void warn(int code)
{
    bank_absorb(&code, sizeof code);
}

static int64_t has_its_own_warn(int n)
{
    int64_t sum = 0;
    for (int i = 0; i < n; i++) {
        sum += bank_mix(i);
        if (i == 50) {
            warn(i);
        }
    }
    return sum;
}

static int64_t walks_over_rows(int n)
{
    static uint8_t rows[MOST][8];
    uint8_t(*row)[8] = rows;
    for (; row < rows + n; row++) {
        absorb(bank_eid(), NULL, *row, 8);
    }
    return row - rows;
}

static int64_t casts_an_address(int n)
{
    static const char origin[MOST];
    for (int i = 0; i < n; i++) {
        account_pay(bank_eid(), (uintptr_t)&origin[i], 0);
        mix(bank_eid(), NULL, 1);
    }
    return 0;
}

static int64_t takes_large_outputs(int n)
{
    static char page[1 << 16];
    for (int i = 0; i < n % 50; i++) {
        bank_mix(i);
        if (i == 3) { /* in every round, it would cost more than a bundle saves */
            account_name(bank_eid(), NULL, 1, page, sizeof page);
        }
    }
    return page[0];
}

const struct trap copies[] = {
    TRAP(passes_its_line),
    TRAP(passes_its_name),
    TRAP(passes_its_place),
    TRAP(passes_an_address),
    TRAP(keeps_names),
    TRAP(passes_its_file),
    TRAP(passes_a_string),
    TRAP(fills_through_restrict),
    TRAP(ends_in_a_macro),
    TRAP(calls_under_a_test),
    TRAP(calls_after_a_result),
    TRAP(exits_on_a_result),
    TRAP(dies),
    TRAP(demands),
    TRAP(has_no_bound),
    TRAP(has_a_far_bound),
    TRAP(frees_its_buffers),
    TRAP(compares_a_bit_field),
    TRAP(calls_two_peers),
    TRAP(hides_a_global),
    TRAP(hides_a_constant),
    TRAP(has_another_typedef),
    TRAP(gives_arguments),
    TRAP(has_its_own_warn),
    TRAP(walks_over_rows),
    TRAP(casts_an_address),
    TRAP(takes_large_outputs),
    {NULL, NULL},
};
