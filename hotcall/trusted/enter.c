/* The runtime's ECall, which answers one request or stays to poll for more. */
#include "sgx_lfence.h"
#include "sgx_trts.h"
#include "trusted.h"

extern const struct {
    size_t count;
    struct {
        sgx_status_t (*bridge)(void *ms);
        uint8_t is_private, is_switchless;
    } ecalls[];
} g_ecall_table;

void hotcall_enter(void *shared);

int hotcall_copy_in(void *inside, uint64_t outside, size_t size)
{
    if (!outside || !sgx_is_outside_enclave((const void *)outside, size)) {
        return 0;
    }
    sgx_lfence();
    memcpy(inside, (const void *)outside, size);
    return 1;
}

sgx_status_t hotcall_bridge(size_t id, uint64_t *ms, size_t n_words, uint64_t *scratch)
{
    for (size_t i = 0; i < n_words; i++) {
        __atomic_store_n(&scratch[i], ms[i], __ATOMIC_RELAXED);
    }
    sgx_status_t status = g_ecall_table.ecalls[id].bridge(scratch);
    ms[0] = __atomic_load_n(&scratch[0], __ATOMIC_RELAXED);
    return status;
}

/* Each word is read once: the host may change it at any time. */
static void read_words(uint64_t *words, const struct hotcall_request *request, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        words[i] = __atomic_load_n(&request->words[i], __ATOMIC_RELAXED);
    }
}

static sgx_status_t call(struct hotcall_request *request, size_t id, uint64_t *result)
{
    uint64_t arguments[HOTCALL_MAX_ARGUMENTS];
    sgx_status_t status = hotcall_check_function(id);
    if (status != SGX_SUCCESS) {
        return status;
    }
    sgx_lfence();
    read_words(arguments, request, hotcall_functions[id].n_arguments);
    return hotcall_functions[id].thunk(arguments, result, request->scratch);
}

static void answer(struct hotcall_request *request, uint64_t header)
{
    uint64_t result = 0;
    sgx_status_t status = SGX_ERROR_INVALID_PARAMETER;
    if ((uint32_t)header == HOTCALL_CALL) {
        status = call(request, header >> 32, &result);
    } else if ((uint32_t)header == HOTCALL_GRAPH) {
        union {
            struct hotcall_program program;
            uint64_t words[sizeof(struct hotcall_program) / sizeof(uint64_t)];
        } copy;
        read_words(copy.words, request, sizeof copy.words / sizeof *copy.words);
        status = hotcall_run_program(&copy.program, &result, request->scratch);
    }
    __atomic_store_n(&request->words[0], result, __ATOMIC_RELAXED);
    /* Release: the caller that sees DONE sees the result and every output. */
    __atomic_store_n(&request->header, hotcall_header(HOTCALL_DONE, status), __ATOMIC_RELEASE);
}

/* Returns after `patience` empty polls, which frees the TCS while the worker sleeps. */
static void serve(struct hotcall_channel *channel, uint64_t patience)
{
    __atomic_store_n(&channel->owner, HOTCALL_FREE, __ATOMIC_RELEASE);
    for (uint64_t idle = 0;; idle++) {
        /* Acquire: the arguments were written before the header. */
        uint64_t header = __atomic_load_n(&channel->request.header, __ATOMIC_ACQUIRE);
        if ((uint32_t)header != HOTCALL_DONE) {
            answer(&channel->request, header);
            idle = 0;
        } else if (idle > patience && hotcall_take_channel(channel, HOTCALL_ASLEEP)) {
            return;
        }
        __builtin_ia32_pause();
    }
}

static int is_usable(const void *shared, size_t size)
{
    return shared && (uintptr_t)shared % 64 == 0 && sgx_is_outside_enclave(shared, size);
}

void hotcall_enter(void *shared)
{
    struct hotcall_request *request = shared;
    if (!is_usable(request, sizeof *request)) {
        return;
    }
    sgx_lfence();
    uint64_t header = __atomic_load_n(&request->header, __ATOMIC_RELAXED);
    if ((uint32_t)header != HOTCALL_SERVE) {
        answer(request, header);
        return;
    }
    uint64_t words[2];
    read_words(words, request, 2);
    if (is_usable((const void *)words[0], sizeof(struct hotcall_channel))) {
        sgx_lfence();
        serve((struct hotcall_channel *)words[0], words[1]);
    }
}
