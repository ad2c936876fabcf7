/* The runtime's one ECall. It either answers a single request, or stays in the enclave as the
 * worker and polls a channel for requests. */
#include <string.h>

#include "../common/channel.h"
#include "trusted.h"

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

INLINE sgx_status_t answer_call(struct hotcall_request *request, size_t id)
{
    static const uint8_t in_order[HOTCALL_MAX_ARGUMENTS] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                            8, 9, 10, 11, 12, 13, 14, 15};
    struct hotcall_context context = {request->scratch, check_function(id)};
    if (context.status == SGX_SUCCESS) {
        store(&request->words[0], thunk_of(id)(request->words, in_order, &context));
    }
    return context.status;
}

static sgx_status_t answer_graph(struct hotcall_request *request)
{
    uint64_t *words = request->words;
    struct hotcall_program program = {
        .nodes = (const struct hotcall_node *)load(&words[0]),
        .values = (const uint64_t *)load(&words[1]),
        .lists = (const struct hotcall_array *)load(&words[2]),
        .n_nodes = load(&words[3]),
        .n_values = load(&words[4]),
        .n_lists = load(&words[5]),
    };
    struct hotcall_outcome outcome;
    sgx_status_t status = hotcall_run_program(&program, &outcome, request->scratch);
    store(&words[0], outcome.node);
    store(&words[1], outcome.calls);
    store(&words[2], outcome.round);
    return status;
}

/* Makes an ECall through its bridge, as the SDK would for the same id and marshalling struct. */
static sgx_status_t answer_bridge(struct hotcall_request *request, size_t id)
{
    sgx_status_t refusal = check_function(id);
    if (refusal != SGX_SUCCESS && refusal != SGX_ERROR_FEATURE_NOT_SUPPORTED) {
        return refusal;
    }
    sgx_lfence();
    store(&request->words[1], 1);
    return g_ecall_table.ecalls[id].bridge((void *)load(&request->words[0]));
}

INLINE void answer(struct hotcall_request *request, uint64_t header)
{
    const uint64_t *words = request->words;
    uint64_t mailbox = load(&request->mailbox);
    struct attachment *attachment = mailbox ? hotcall_attach(mailbox) : NULL;
    sgx_status_t status = SGX_ERROR_INVALID_PARAMETER;
    if (command_of(header) == HOTCALL_CALL) {
        status = answer_call(request, detail_of(header));
    } else if (command_of(header) == HOTCALL_GRAPH) {
        status = answer_graph(request);
    } else if (command_of(header) == HOTCALL_BRIDGE) {
        status = answer_bridge(request, detail_of(header));
    } else if (command_of(header) == HOTCALL_OCALLS) {
        status = hotcall_choose_ocalls(load(&words[0]), load(&words[1]), load(&words[2]));
    }
    if (attachment) {
        hotcall_detach(attachment);
    }
    finish(request, status);
}

void hotcall_enter(void *shared)
{
    struct hotcall_request *request = shared;
    if (!is_shared((uintptr_t)request, sizeof *request)) {
        return;
    }
    sgx_lfence();
    uint64_t header = load(&request->header);
    if (command_of(header) != HOTCALL_SERVE) {
        answer(request, header);
        return;
    }
    uint64_t channel = load(&request->words[0]);
    if (is_shared(channel, sizeof(struct hotcall_channel))) {
        sgx_lfence();
        channel_serve((struct hotcall_channel *)channel, load(&request->words[1]), answer);
    }
}
