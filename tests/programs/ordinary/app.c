/* Loops in ordinary C, and the ways in which each could mislead a graph. */
#include "cases.h"

static long switches(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        switch (i % (2 + salt)) {
        case 0:
            put(eid, &r, i);
            break;
        case 1:
            mix(eid, &r, i);
            break;
        }
        sum += r;
    }
    return sum + r;
}

static long falls_through(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        switch (i % (3 + salt)) {
        case 0:
            put(eid, &r, i);
            __attribute__((fallthrough));
        default:
            mix(eid, &r, i);
            break;
        case 2:
        case 4:
            put(eid, &r, -i);
        }
        sum += r;
    }
    return sum + r;
}

static long continues_from_a_case(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        int key = i;
        switch (i % (2 + salt)) {
        case 1:
            key = 7;
            break;
        case 2:
            continue;
        case 3:
            if (i & 8) {
                break;
            }
            key = 9;
            break;
        }
        put(eid, &r, key);
        sum += r;
    }
    return sum + r;
}

static long switches_on_a_result(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        int first;
        put(eid, &first, i);
        switch (first & 3) {
        case 0:
            mix(eid, &r, 1);
            break;
        case 3:
            mix(eid, &r, first);
            break;
        default:
            break;
        }
        sum += r;
    }
    return sum + r;
}

static long returns_from_a_case(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        switch (i * salt) {
        case 90:
            return sum;
        default:
            put(eid, &r, i);
        }
        sum += r;
    }
    return sum + r;
}

static int dispatch(int kind, int value)
{
    int r = 0;
    switch (kind) {
    case 0:
        put(eid, &r, value);
        return r;
    case 2:
        return 0;
    default:
        break;
    }
    mix(eid, &r, value);
    return r;
}

static long switches_in_a_callee(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        sum += dispatch(i % (2 + salt), i);
    }
    return sum + r;
}

static long jumps_over_a_declaration(int n)
{
    long sum = 0;
    int r = 0;
    int key = 5;
    for (int i = 0; i < n + key; i++) {
        switch (i % (2 + salt)) {
            int key;
        case 0:
            key = i;
            put(eid, &r, key);
            break;
        default:
            key = -i;
            put(eid, &r, key);
        }
        sum += r;
    }
    return sum + r;
}

static long enters_a_branch(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        switch (i % (2 + salt)) {
        case 0:
            if (i & 2) {
                __attribute__((fallthrough));
            case 2:
                put(eid, &r, i);
            }
            break;
        default:
            put(eid, &r, 1);
        }
        sum += r;
    }
    return sum + r;
}

static long has_a_range_of_cases(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        switch (i % (2 + salt)) {
        case 1 ... 3:
            put(eid, &r, i);
            break;
        default:
            put(eid, &r, 0);
        }
        sum += r;
    }
    return sum + r;
}

static long switches_on_the_last_result(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        switch (r * salt & 1) {
        case 0:
            put(eid, &r, i);
            break;
        default:
            put(eid, &r, 0);
        }
        sum += r;
    }
    return sum + r;
}

static long passes_strings(int n)
{
    long sum = 0;
    int r = 0;
    static const char *const words[] = {"a", "longer", "", NULL, "untraced"};
    for (int i = 0; i < n; i++) {
        add_pair(eid, &r, words[i % (2 + salt)], i, "fixed");
        sum += r;
    }
    return sum + r;
}

static long guards_a_string(int n)
{
    long sum = 0;
    int r = 0;
    static const char *const words[] = {"a", "longer", (const char *)1, (const char *)1, "x"};
    for (int i = 0; i < n; i++) {
        if (i % (2 + salt) < 2) {
            add_text(eid, &r, words[i % (2 + salt)]);
        }
        sum += r;
    }
    return sum + r;
}

static long edits_its_string(int n)
{
    long sum = 0;
    int r = 0;
    char word[] = "word";
    for (int i = 0; i < n; i++) {
        add_text(eid, &r, word);
        word[1] = (char)('a' + r % 26);
    }
    return sum + r;
}

static long refills(int n)
{
    long sum = 0;
    int r = 0;
    char key[32];
    for (int i = 0; i < n; i++) {
        int size = snprintf(key, sizeof key, "key%d", i + salt);
        add(eid, &r, key, size);
        sum += r;
    }
    return sum + r;
}

static long refills_a_string(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        char key[32];
        snprintf(key, sizeof key, "%d-%d", i, salt);
        add_text(eid, &r, key);
        sum += r;
    }
    return sum + r;
}

static long refills_in_part(int n)
{
    long sum = 0;
    int r = 0;
    char block[8] = "1234567";
    for (int i = 0; i < n; i++) {
        block[i * (1 + salt) % 7] += 3;
        add(eid, &r, block, sizeof block);
        sum += r;
    }
    sum += block[0];
    return sum + r;
}

static long refills_in_a_loop(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        int row[6];
        for (int j = 0; j < 6; j++) {
            row[j] = i * j + salt;
        }
        add_row(eid, &r, row, 1 + i % 6);
        sum += r;
    }
    return sum + r;
}

static void fill(char *bytes, size_t size, int seed)
{
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (char)(seed + i);
    }
}

static long refills_two_buffers(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        char first[4];
        fill(first, sizeof first, i);
        add(eid, &r, first, sizeof first);
        sum += r;
        char second[9];
        fill(second, sizeof second, i + salt);
        add(eid, &r, second, sizeof second);
    }
    return sum + r;
}

static long skips_a_refill(int n)
{
    long sum = 0;
    int r = 0;
    char key[16] = "";
    for (int i = 0; i < n; i++) {
        if (i % 5 < salt) {
            continue;
        }
        key[i % 15] = (char)('a' + i % 26);
        add_text(eid, &r, key);
        sum += r;
    }
    return sum + r;
}

static long passes_a_bad_size(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        int row[2] = {i, i};
        sum += add_row(eid, &r, row, salt && i == 20 ? -1 : 2);
        sum += r;
    }
    return sum + r;
}

static long refills_twice(int n)
{
    long sum = 0;
    int r = 0;
    char key[16];
    for (int i = 0; i < n; i++) {
        snprintf(key, sizeof key, "a%d", i);
        add_text(eid, &r, key);
        snprintf(key, sizeof key, "b%d", i);
        add_text(eid, &r, key);
    }
    return sum + r;
}

static long refills_from_a_result(int n)
{
    long sum = 0;
    int r = 0;
    char key[16];
    for (int i = 0; i < n; i++) {
        snprintf(key, sizeof key, "%d", r);
        add_text(eid, &r, key);
    }
    return sum + r;
}

static long refills_through_an_alias(int n)
{
    long sum = 0;
    int r = 0;
    char key[16] = "", *alias = key;
    for (int i = 0; i < n; i++) {
        key[0] = (char)('a' + i % 26);
        add_text(eid, &r, key);
        alias[1] = (char)('a' + r % 26);
    }
    return sum + r;
}

static long refills_at_random(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        char key[16];
        snprintf(key, sizeof key, "%d", rand());
        add_text(eid, &r, key);
    }
    return sum + r;
}

static long refills_after_a_test(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        if (salt && r % 3 == 1) {
            r = 0;
            continue;
        }
        char key[16];
        snprintf(key, sizeof key, "%d", i);
        add_text(eid, &r, key);
    }
    return sum + r;
}

static char shared_key[16];

static long refills_a_global(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        snprintf(shared_key, sizeof shared_key, "%d", i);
        add_text(eid, &r, shared_key);
    }
    return sum + r;
}

static long passes_a_buffers_address(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        char key[16];
        fill(key, sizeof key, i);
        add(eid, &r, key, sizeof key);
        add_address(eid, &r, (uintptr_t)key);
    }
    return sum + r;
}

static int hash_of(const char *address)
{
    return (uintptr_t)address != 1;
}

static long hashes_a_buffers_address(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        char key[16];
        fill(key, sizeof key, i);
        add(eid, &r, key, 1 + hash_of(key));
    }
    return sum + r;
}

static long hides_a_variable(int n)
{
    long sum = 0;
    int r = 0;
    int key = salt;
    for (int i = 0; i < n; i++) {
        put(eid, &r, key);
        char text[16];
        int key = snprintf(text, sizeof text, "%d", i);
        add(eid, &r, text, key);
    }
    return sum + r;
}

static long nests(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < 3 + i % (2 + salt); j++) {
            put(eid, &r, i * j);
            sum += r;
        }
    }
    return sum + r;
}

static long nests_with_a_preamble(int n)
{
    long sum = 0;
    int r = 0;
    int k = 0, j;
    for (int i = 0; i < n; i++) {
        int base = i * 10 + salt;
        long row = 0;
        for (j = 0; j < 4; j++, k++) {
            char key[32];
            snprintf(key, sizeof key, "%d.%d", base + j, k);
            add_text(eid, &r, key);
            row += r;
        }
        sum += row * i;
    }
    sum += k;
    return sum + r;
}

static long nests_three_deep(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < 3 + salt; j++) {
            for (int k = j; k < 4; k++) {
                put(eid, &r, i + j * k);
                sum += r;
            }
        }
    }
    return sum + r;
}

static long nests_getters(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < 5; j++) {
            square(eid, &r, i * 5 + j + salt);
            sum += r;
        }
    }
    return sum + r;
}

static long bounds_by_a_result(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        int most = 20 + r % 3;
        for (int j = 0; j < most; j++) {
            put(eid, &r, j);
        }
    }
    return sum + r;
}

static long leaves_the_outer_loop(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < 20; j++) {
            put(eid, &r, i + j);
        }
        if (salt && r % 4 == 0) {
            break;
        }
    }
    return sum + r;
}

static long passes_an_outer_result(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        int last = r;
        for (int j = 0; j < 20; j++) {
            put(eid, &r, last + j);
        }
    }
    return sum + r;
}

static long breaks_the_inner_loop(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < 20; j++) {
            put(eid, &r, i + j);
            if (salt && (r & 15) == 0) {
                break;
            }
        }
    }
    return sum + r;
}

static long shares_a_line(int n)
{
    long sum = 0;
    int r = 0;
    sum = 1; /* clang-format off */
r = 2; for (int i = 0; i < n; i++) {
        put(eid, &r, i * 3 + salt); sum += r;
    } /* clang-format on */
    return sum + r;
}

static const struct named_case cases[] = {
    {"switches", switches},
    {"falls_through", falls_through},
    {"continues_from_a_case", continues_from_a_case},
    {"switches_on_a_result", switches_on_a_result},
    {"returns_from_a_case", returns_from_a_case},
    {"switches_in_a_callee", switches_in_a_callee},
    {"jumps_over_a_declaration", jumps_over_a_declaration},
    {"enters_a_branch", enters_a_branch},
    {"has_a_range_of_cases", has_a_range_of_cases},
    {"switches_on_the_last_result", switches_on_the_last_result},
    {"passes_strings", passes_strings},
    {"guards_a_string", guards_a_string},
    {"edits_its_string", edits_its_string},
    {"refills", refills},
    {"refills_a_string", refills_a_string},
    {"refills_in_part", refills_in_part},
    {"refills_in_a_loop", refills_in_a_loop},
    {"refills_two_buffers", refills_two_buffers},
    {"skips_a_refill", skips_a_refill},
    {"passes_a_bad_size", passes_a_bad_size},
    {"refills_twice", refills_twice},
    {"refills_from_a_result", refills_from_a_result},
    {"refills_through_an_alias", refills_through_an_alias},
    {"refills_at_random", refills_at_random},
    {"refills_after_a_test", refills_after_a_test},
    {"refills_a_global", refills_a_global},
    {"passes_a_buffers_address", passes_a_buffers_address},
    {"hashes_a_buffers_address", hashes_a_buffers_address},
    {"hides_a_variable", hides_a_variable},
    {"nests", nests},
    {"nests_with_a_preamble", nests_with_a_preamble},
    {"nests_three_deep", nests_three_deep},
    {"nests_getters", nests_getters},
    {"bounds_by_a_result", bounds_by_a_result},
    {"leaves_the_outer_loop", leaves_the_outer_loop},
    {"passes_an_outer_result", passes_an_outer_result},
    {"breaks_the_inner_loop", breaks_the_inner_loop},
    {"shares_a_line", shares_a_line},
    {NULL, NULL},
};

int main(int argc, char **argv)
{
    return argc < 4 ? 2 : run_cases(cases, argv);
}
