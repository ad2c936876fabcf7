/* Loops and sequences in which something out of sight changes what the calls depend on. */
#include <setjmp.h>
#include <stdbool.h>

#include "../host.h"
#include "meddling_u.h"

enum { MOST = 100, REPEATS = 8 };

#define SKIP(at, by) at += by // NOLINT(bugprone-macro-parentheses)

struct port {
    sgx_enclave_id_t eid;
    int level;
    bool is_up;
};

static sgx_enclave_id_t eid;
static int n_told;
static struct port ports[MOST];
static jmp_buf on_error;

void tell(void)
{
    n_told++;
}

static int stirred(int value)
{
    int result = 0;
    OK(stir(eid, &result, value));
    return result;
}

static int times_told(void)
{
    return n_told;
}

static void reads_what_an_ocall_writes(int n)
{
    for (int i = 0; i < n; i++) {
        stirred(i + times_told());
    }
}

static void ends_by_an_ocall(int n)
{
    for (int i = 0, before = n_told; i < n && n_told == before; i++) {
        stirred(i);
    }
}

static void name_it(char name[8], int number)
{
    snprintf(name, 8, "%07d", number % MOST);
}

static void fills_an_array_parameter(int n)
{
    char name[8] = "";
    for (int i = 0; i < n; i++) {
        name_it(name, i);
        feed(eid, NULL, (const uint8_t *)name, 7);
    }
}

static int step_at(int at)
{
    if (at == 50) {
        longjmp(on_error, 1);
    }
    return 1;
}

static void may_leave_in_its_header(int n)
{
    for (int at = 0; at < n; at += step_at(at)) {
        stirred(at + MOST);
    }
}

static void moves_on_in_a_macro(int n)
{
    int at = 0;
    while (at < n) {
        stirred(at + MOST);
        SKIP(at, 1);
    }
}

static void acts_on_an_edge(int n)
{
    for (int i = 0; i < n; i++) {
        struct port *port = &ports[i];
        bool was_up = port->is_up;
        port->is_up = i > 40;
        if (!was_up && port->is_up) {
            stirred(0);
        }
        stirred(i + MOST);
    }
}

static void changes_its_enclave(int n)
{
    ports->eid = eid;
    for (int i = 0; i < n; i++) {
        if (i == 40) {
            ports->eid = 0;
        }
        stir(ports->eid, NULL, 1);
    }
}

static int checked(int weight)
{
    if (weight > MOST) {
        exit(3);
    }
    return weight;
}

static void exits_inside_a_cast(int n)
{
    double weight = 0;
    for (int i = 0; i < n; i++) {
        weight += (double)checked(i);
        stirred(i + MOST);
    }
    REQUIRE(weight >= 0);
}

static void checks_a_size_first(size_t size)
{
    uint8_t bytes[64] = {0};
    int first = 0;
    stir(eid, &first, 3);
    if (size > sizeof bytes) {
        return;
    }
    fetch(eid, NULL, bytes, size);
    stir(eid, NULL, first + MOST);
}

static void send_bytes(const void *bytes, size_t size)
{
    feed(eid, NULL, bytes, size);
}

static void passes_through_void(int n)
{
    static const struct {
        int a, b;
    } records[MOST];
    for (int i = 0; i < n; i++) {
        send_bytes(&records[i], sizeof records[i]);
    }
}

static bool next_value(int *at, int n, int *value)
{
    if (*at >= n) {
        return false;
    }
    *value = (*at)++ + MOST;
    return true;
}

static void is_given_its_values(int n)
{
    int at = 0, value;
    while (next_value(&at, n, &value)) {
        stir(eid, NULL, value);
    }
}

static void declares_for_its_body(int n)
{
    for (int i = 0, result, square[2][2]; i < n; i++) {
        fill(eid, &result, square);
    }
}

static void stir_on_an_edge(int level)
{
    static bool is_high;
    bool was_high = is_high;
    is_high = level >= 40;
    if (is_high && !was_high) {
        stirred(0);
    }
    stirred(level + MOST);
}

static void has_a_hidden_flag(int n)
{
    for (int i = 0; i < n; i++) {
        stir_on_an_edge(i);
    }
}

static void writes_into_a_union(int n)
{
    static union {
        struct {
            uint16_t serial, flags;
        };
        int word;
    } header;
    for (int i = 0; i < n; i++) {
        header.serial = MOST + i / 40;
        stirred(header.word);
    }
}

static sgx_enclave_id_t eid_of(const struct port *port)
{
    return port->eid;
}

static void asks_for_its_enclave(int n)
{
    ports->eid = eid;
    for (int i = 0; i < n; i++) {
        ports->eid = i < 40 ? eid : 0;
        stir(eid_of(ports), NULL, 1);
    }
}

static void sends_from_its_header(int n)
{
    for (int i = 0, tag = n; i < n; i++) {
        send_bytes(&tag, 1);
    }
}

static void scrambles_for_long(int n)
{
    for (int i = 0; i < n; i++) {
        unsigned a = (unsigned)i;
        // clang-format off
        a = a ^ a << 1; a = a ^ a >> 2; a = a ^ a << 3; a = a ^ a >> 4; a = a ^ a << 5;
        a = a ^ a >> 1; a = a ^ a << 2; a = a ^ a >> 3; a = a ^ a << 4; a = a ^ a >> 5;
        // clang-format on
        stirred((int)(a % 10));
    }
}

static int first_byte(const uint8_t *bytes)
{
    return bytes[0];
}

static void stir_span(const void *start, const void *end, int key)
{
    if (start && key >= 0 && key < 1000) {
        stir(eid, NULL, (int)__extension__(end - start) + first_byte(start) + MOST);
    }
}

static void has_a_wary_wrapper(int n)
{
    static const int words[MOST];
    static const uint8_t keys[MOST];
    for (int i = 0; i < n; i++) {
        stir_span(&words[0], &words[i], keys[i]);
    }
}

int main(int argc, char **argv)
{
    static int n;
    REQUIRE(argc == 3);
    n = (int)strtol(argv[1], NULL, 10);
    eid = open_enclave();
    void (*const loops[])(int) = {
        reads_what_an_ocall_writes, ends_by_an_ocall,      fills_an_array_parameter,
        moves_on_in_a_macro,        acts_on_an_edge,       changes_its_enclave,
        exits_inside_a_cast,        passes_through_void,   is_given_its_values,
        declares_for_its_body,      has_a_hidden_flag,     writes_into_a_union,
        asks_for_its_enclave,       sends_from_its_header, scrambles_for_long,
        has_a_wary_wrapper,
    };
    for (size_t i = 0; i < sizeof loops / sizeof *loops; i++) {
        loops[i](n);
        usleep(2000);
    }
    if (!setjmp(on_error)) {
        may_leave_in_its_header(n);
    }
    for (int i = 0; i < REPEATS; i++) {
        usleep(5000);
        checks_a_size_first(strtoul(argv[2], NULL, 10));
    }
    show("digest", stirred(0));
    return sgx_destroy_enclave(eid);
}
