/* A libFuzzer target for the trusted half: graphs, and caches whose memory is hostile.
 *
 * Here the host has one page, between pages that cannot be touched, and all else is "enclave". So a
 * stray access faults, and ASan watches the enclave's own memory. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "hotcall_cache.h"
#include "hotcall_thunk.h"
#include "sgx_thread.h"
#include "sgx_trts.h"

enum { PAGE = 4096, GUARD = 1 << 20, REQUEST_BYTES = 512, FUNCTIONS = 5 };

void hotcall_enter(void *shared);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint8_t *host;

int sgx_is_outside_enclave(const void *address, size_t size)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)host;
    return offset < PAGE && size <= PAGE - offset;
}

static uint64_t sum(const volatile uint64_t *values, const uint8_t *in,
                    struct hotcall_context *context)
{
    (void)context;
    return values[in[0]] + values[in[HOTCALL_MAX_ARGUMENTS - 1]];
}

static uint64_t fail_if_odd(const volatile uint64_t *values, const uint8_t *in,
                            struct hotcall_context *context)
{
    if (values[in[0]] % 2) {
        context->status = SGX_ERROR_OUT_OF_MEMORY;
    }
    return 0;
}

/* As another thread of the host's might, at any time. */
static uint64_t scribble(const volatile uint64_t *values, const uint8_t *in,
                         struct hotcall_context *context)
{
    (void)context;
    return host[values[in[0]] % PAGE] = (uint8_t)values[in[1]];
}

static uint64_t take_wide(const volatile uint64_t *values, const uint8_t *in,
                          struct hotcall_context *context)
{
    uint64_t wide[3];
    HOTCALL_TAKE(wide, values[in[0]], context)
    return wide[2];
}

const struct hotcall_callable hotcall_functions[FUNCTIONS] = {
    {sum, HOTCALL_MAX_ARGUMENTS, SGX_SUCCESS},
    {fail_if_odd, 1, SGX_SUCCESS},
    {NULL, 0, SGX_ERROR_ECALL_NOT_ALLOWED},
    {scribble, 2, SGX_SUCCESS},
    {take_wide, 1, SGX_SUCCESS},
};
const size_t hotcall_n_functions = FUNCTIONS;

/* One page holds no mailbox, and no request here needs a bridge. hostile_mailbox.c has both. */
const struct hotcall_bridge_table g_ecall_table = {0};

sgx_thread_t sgx_thread_self(void)
{
    return 1;
}

/* So that the fuzzer need not guess where the page is, addresses count from its start. */
static uint64_t from_page(const uint8_t *offset)
{
    return (uintptr_t)host + (uint64_t)(int16_t)(offset[0] | offset[1] << 8);
}

/* Four bytes give the command and the counts, and then come the nodes, values and lists. */
static void send_request(const uint8_t *head)
{
    struct hotcall_request *request = (struct hotcall_request *)(host + PAGE - REQUEST_BYTES);
    size_t n_nodes = head[1] % 64, n_values = head[2], n_lists = head[3] % 8;
    uint8_t *values = host + n_nodes * sizeof(struct hotcall_node);
    uint8_t *lists = values + n_values % 16 * 8;
    for (uint8_t *list = lists; list < lists + n_lists * 24; list += 24) {
        memcpy(list, &(uint64_t){from_page(list)}, 8);
    }
    uint64_t words[] = {(uintptr_t)host + head[1] / 64,
                        (uintptr_t)values,
                        (uintptr_t)lists,
                        n_nodes,
                        n_values,
                        n_lists};
    memcpy(request->words, head[0] & 4 ? (const void *)host : words, sizeof words);
    request->header =
        head[0] & 8 ? hotcall_header(HOTCALL_CALL, head[1]) : hotcall_header(HOTCALL_GRAPH, 0);
    hotcall_enter(request);
    if ((uint8_t)request->header != HOTCALL_DONE) {
        abort();
    }
}

static void use_cache(const uint8_t *head, const uint8_t *contents, size_t size)
{
    memset(host, 0, 8); /* a lock that is held only makes the enclave wait */
    struct hotcall_cache *cache =
        head[0] & 4 ? hotcall_cache_own(host, PAGE) : hotcall_cache_attach(host);
    for (size_t i = 0; cache && i < 8; i++) {
        const uint8_t *bytes = host + PAGE - 256 - i;
        hotcall_cache_update(cache, bytes, head[1], bytes, head[2]);
        hotcall_cache_is_intact(cache);
        if (i == head[3] % 8 && size > 8) {
            memcpy(host + 8, contents + 8, size - 8);
            hotcall_cache_forget(cache, bytes, head[1]);
            hotcall_cache_forget_value(cache, bytes, head[3] / 8);
        }
    }
    hotcall_cache_destroy(cache);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!host) {
        host = mmap(NULL, 2 * GUARD + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        host += GUARD;
        mprotect(host, PAGE, PROT_READ | PROT_WRITE);
    }
    if (size < 4 || size - 4 > PAGE) {
        return 0;
    }
    memset(host, 0, PAGE);
    memcpy(host, data + 4, size - 4);
    if (data[0] % 4) {
        send_request(data);
    } else {
        use_cache(data, data + 4, size - 4);
    }
    return 0;
}
