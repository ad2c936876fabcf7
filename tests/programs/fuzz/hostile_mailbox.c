/* A libFuzzer target for the OCalls of the trusted half, with a hostile mailbox, rules and queue.
 *
 * The host's memory lies between pages that cannot be touched, and all else is "enclave". So a
 * stray access faults, and ASan watches the enclave's own memory. The input is a list of steps,
 * each of which overwrites a word of the host's memory or sends a request. */
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../../../hotcall/common/mailbox.h"
#include "hotcall_thunk.h"
#include "sgx_thread.h"
#include "sgx_trts.h"

enum { PAGE = 4096, GUARD = 1 << 20, N_RULES = 4, STEP_BYTES = 12, MOST_OCALLS = 8 };
enum { MAKES_OCALLS, ENDS_THREAD, PRIVATE, WITHOUT_THUNK, FUNCTIONS };

void hotcall_enter(void *shared);
sgx_status_t __wrap_sgx_ocall(unsigned id, void *ms);
sgx_status_t __real_sgx_ocall(unsigned id, void *ms);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The proxies' structs and buffers come last, so that a read beyond them faults. */
static struct __attribute__((aligned(PAGE))) host {
    struct post_queue queue;
    struct mailbox mailbox;
    struct post_rule rules[N_RULES];
    struct hotcall_channel channel;
    struct hotcall_request request;
    struct hotcall_node nodes[2];
    uint64_t values[2];
    _Alignas(PAGE) uint64_t arguments[2 * PAGE / 8];
} * host;

static const uint8_t *next_step, *end_of_steps;
static sgx_thread_t thread;
static jmp_buf thread_exit;

int sgx_is_outside_enclave(const void *address, size_t size)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)host;
    return offset < sizeof *host && size <= sizeof *host - offset;
}

sgx_thread_t sgx_thread_self(void)
{
    return thread;
}

sgx_status_t __real_sgx_ocall(unsigned id, void *ms)
{
    (void)id, (void)ms;
    return SGX_SUCCESS;
}

/* A step's first two bytes say what it does, the next two where, and the rest with which value. */
struct step {
    uint8_t action, detail;
    uint16_t place;
    uint64_t value;
};

static bool take_step(struct step *step)
{
    if (end_of_steps - next_step < STEP_BYTES) {
        return false;
    }
    memcpy(step, next_step, 4);
    memcpy(&step->value, next_step + 4, 8);
    next_step += STEP_BYTES;
    return true;
}

/* So that the fuzzer need not guess an address, a value may count from either end of the host. */
static uint64_t value_of(struct step step)
{
    uint64_t near = (uint64_t)(int16_t)step.value;
    uint64_t values[] = {step.value, (uint8_t)step.value, (uintptr_t)(host + 1) + near,
                         (uintptr_t)host + near};
    return values[step.action / 64];
}

static void scribble(struct step step)
{
    const struct {
        uint64_t *words;
        size_t n;
    } parts[] = {
        {&host->queue.lock, 4},
        {&host->mailbox.permissions, offsetof(struct mailbox, answers) / 8},
        {host->mailbox.answers, 64},
        {(uint64_t *)host->rules, sizeof host->rules / 8},
        {host->arguments, 32},
        {host->arguments + sizeof host->arguments / 8 - 64, 64},
        {&host->channel.open, 1},
    };
    size_t part = step.detail % (sizeof parts / sizeof *parts);
    parts[part].words[step.place % parts[part].n] = value_of(step);
}

/* Makes the OCalls of the next steps. Between them, the host may change anything. */
static void make_ocalls(void)
{
    struct step step;
    for (int n = 0; n < MOST_OCALLS && take_step(&step) && step.action % 4;) {
        if (step.action % 4 == 1) {
            scribble(step);
            continue;
        }
        void *ms = step.action % 4 == 2 ? host->arguments : (void *)value_of(step);
        __wrap_sgx_ocall(step.detail < 128 ? step.detail % 8U : step.place, ms);
        n++;
    }
}

static sgx_status_t bridge(void *ms)
{
    (void)ms;
    make_ocalls();
    return SGX_SUCCESS;
}

static sgx_status_t forbidden_bridge(void *ms)
{
    (void)ms;
    abort();
}

static uint64_t thunk(const volatile uint64_t *values, const uint8_t *in,
                      struct hotcall_context *context)
{
    (void)values, (void)in, (void)context;
    make_ocalls();
    return 0;
}

/* Leaves the runtime's frames behind, as pthread_exit() does in Intel's SDK. */
static uint64_t end_thread(const volatile uint64_t *values, const uint8_t *in,
                           struct hotcall_context *context)
{
    (void)values, (void)in, (void)context;
    longjmp(thread_exit, 1);
}

const struct hotcall_callable hotcall_functions[FUNCTIONS] = {
    [MAKES_OCALLS] = {thunk, 0, SGX_SUCCESS},
    [ENDS_THREAD] = {end_thread, 0, SGX_SUCCESS},
    [PRIVATE] = {NULL, 0, SGX_ERROR_ECALL_NOT_ALLOWED},
    [WITHOUT_THUNK] = {NULL, 0, SGX_ERROR_FEATURE_NOT_SUPPORTED},
};
const size_t hotcall_n_functions = FUNCTIONS;
const struct hotcall_bridge_table g_ecall_table = {
    FUNCTIONS,
    {{bridge, 0, 0}, {bridge, 0, 0}, {forbidden_bridge, 1, 0}, {bridge, 0, 0}},
};

static void enter(uint64_t header, uint64_t mailbox)
{
    host->request.header = header;
    host->request.mailbox = mailbox;
    if (!setjmp(thread_exit)) {
        hotcall_enter(&host->request);
        if ((uint8_t)host->request.header != HOTCALL_DONE) {
            abort();
        }
    }
}

static void choose_ocall(uint64_t channel, uint64_t id, uint64_t choice)
{
    memcpy(host->request.words, (uint64_t[]){channel, id, choice}, 3 * sizeof(uint64_t));
    enter(hotcall_header(HOTCALL_OCALLS, 0), 0);
}

static void send_request(struct step step)
{
    static const enum hotcall_command commands[] = {HOTCALL_BRIDGE, HOTCALL_CALL, HOTCALL_GRAPH};
    uint64_t mailbox = step.action & 32 ? value_of(step) : (uintptr_t)&host->mailbox;
    uint64_t graph[] = {(uintptr_t)host->nodes, (uintptr_t)host->values, (uintptr_t)host, 1, 2, 0};
    host->nodes[0] = (struct hotcall_node){.op = HOTCALL_OP_CALL, .function = step.place % 2};
    memcpy(host->request.words, graph, sizeof graph);
    enter(hotcall_header(commands[step.detail % 3], step.place), mailbox);
}

/* Describes OCalls that the enclave does fold, which gives the fuzzer something to spoil. */
static void start_honestly(void)
{
    memset(&host->mailbox, 0, offsetof(struct host, arguments) - offsetof(struct host, mailbox));
    memset(host->arguments, 0, sizeof host->arguments);
    host->queue.lock = QUEUE_OPEN;
    host->queue.head = host->queue.tail = host->queue.epoch = 0;
    host->mailbox.permissions = MAY_POST | MAY_CHAIN | MAY_GO_HOT;
    host->mailbox.queue = (uintptr_t)&host->queue;
    host->mailbox.rules = (uintptr_t)host->rules;
    host->mailbox.n_rules = N_RULES;
    uint64_t number = 16 << FIELD_SHIFT | 4;
    struct ocall_layout layout = {32, 2, {{0, 0, 0, 0}, {8, 4, number, 0}}};
    host->rules[0] = (struct post_rule){.needs = MAY_POST, .layout = layout};
    host->rules[1] = (struct post_rule){MAY_CHAIN, 0, number, number, 0, number, 5, number, layout};
    host->rules[2].hot_needs = MAY_GO_HOT;
    host->rules[3].needs = MAY_POST;
    uint64_t buffer = (uintptr_t)(host->arguments + 8);
    memcpy(host->arguments, (uint64_t[]){buffer + 1, buffer, 5}, 3 * sizeof(uint64_t));
    uint64_t answer[] = {3, 0, 1, 1, 0, 8, 0, 0, 1 + 8, 8, UINT64_MAX, 1};
    memcpy(host->mailbox.answers, answer, sizeof answer);
    host->mailbox.n_answers = 1;
}

/* No mailbox or channel may carry over to the next input, or a failure could not be repeated. */
static void forget_everything(void)
{
    next_step = end_of_steps;
    start_honestly();
    choose_ocall((uintptr_t)&host->channel, HOTCALL_MAX_OCALLS, HOTCALL_NOT_HOT);
    for (thread = 1; thread <= 2; thread++) {
        enter(hotcall_header(HOTCALL_BRIDGE, MAKES_OCALLS), (uintptr_t)&host->mailbox);
    }
    thread = 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!host) {
        char *pages =
            mmap(NULL, 2UL * GUARD + sizeof *host, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        host = (struct host *)(pages + GUARD);
        mprotect(host, sizeof *host, PROT_READ | PROT_WRITE);
    }
    forget_everything();
    next_step = data;
    end_of_steps = data + size;
    for (struct step step; take_step(&step);) {
        if (step.action % 8 < 3) {
            scribble(step);
        } else if (step.action % 8 < 5) {
            send_request(step);
        } else if (step.action % 8 == 5) {
            make_ocalls(); /* as an ordinary ECall does, which brings no mailbox */
        } else if (step.action % 8 == 6) {
            choose_ocall((uintptr_t)&host->channel, step.place, step.detail % 3);
        } else {
            thread = 1 + step.detail % 2;
        }
    }
    return 0;
}
