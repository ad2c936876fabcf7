/* What the files of the runtime's half inside the enclave share. */
#ifndef HOTCALL_TRUSTED_H
#define HOTCALL_TRUSTED_H

#include "../common/mailbox.h"
#include "../common/words.h"
#include "hotcall_thunk.h"
#include "sgx_lfence.h"
#include "sgx_trts.h"

/* Returns SGX_SUCCESS if the runtime may make the ECall `id`, or else the status to refuse it
 * with. */
INLINE sgx_status_t check_function(size_t id)
{
    if (id >= hotcall_n_functions) {
        return SGX_ERROR_INVALID_FUNCTION;
    }
    const struct hotcall_callable *function = &hotcall_functions[clamp(id, hotcall_n_functions)];
    return function->thunk ? SGX_SUCCESS : function->refusal;
}

/* Returns the thunk of an ECall, whose id must have passed check_function(). */
INLINE hotcall_thunk *thunk_of(size_t id)
{
    return hotcall_functions[clamp(id, hotcall_n_functions)].thunk;
}

/* Returns whether a request or a channel at `address` is aligned and lies outside the enclave. */
static inline bool is_shared(uint64_t address, size_t size)
{
    return address && address % 64 == 0 && sgx_is_outside_enclave((const void *)address, size);
}

/* Returns whether a range lies outside the enclave. If so, it may be accessed at once: nothing
 * after this runs speculatively before the check is done. */
INLINE bool is_readable(uint64_t address, uint64_t size)
{
    if (!address || !sgx_is_outside_enclave((const void *)address, size)) {
        return false;
    }
    sgx_lfence();
    return true;
}

/* A thread's mailbox. The addresses were read from it once, and checked. */
struct attachment {
    _Alignas(64) uint64_t thread; /* 0 if this place is free */
    struct mailbox *mailbox;
    struct post_queue *queue;
    const struct post_rule *rules;
    uint64_t n_rules;
    /* This is a copy of the running graph's value at POSITION_VALUE. A pointer to that value would
     * dangle if an ECall ended by pthread_exit, and a later post would leak what lies there. */
    uint64_t position;
};

/* A graph's copy inside the enclave, and the state of its run. */
struct run {
    bool is_valid; /* `nodes` were validated, for these counts and for lists of these shapes */
    size_t n_nodes, n_values, n_lists;
    uint64_t rounds_left; /* how many more rounds the graph's loops may run in all */
    uint64_t calls;       /* how many ECalls have succeeded */
    uint64_t round;       /* the round in which `failed` failed */
    struct hotcall_context context;
    const struct hotcall_node *failed;
    struct attachment *attachment; /* is told the position of each call, unless it is NULL */
    uint64_t values[HOTCALL_MAX_VALUES];
    struct hotcall_node nodes[HOTCALL_MAX_NODES];
    struct hotcall_array lists[HOTCALL_MAX_LISTS];
    uint64_t heads[HOTCALL_MAX_NODES]; /* each node's first word, before validation changed it */
};

INLINE const struct hotcall_array *list_of(const struct run *run, const struct hotcall_node *node)
{
    return &run->lists[clamp(node->list, run->n_lists)];
}

/* load.c: Copies a graph into `run` and validates the copy, unless `run` holds it already.
 * `program` itself must lie inside the enclave, while the arrays that it points to are still the
 * host's. */
sgx_status_t hotcall_load(struct run *run, const struct hotcall_program *program);

/* graph.c: Loads and runs a graph. `scratch` is the request's space for a marshalling struct. */
sgx_status_t hotcall_run_program(const struct hotcall_program *program,
                                 struct hotcall_outcome *outcome, uint64_t *scratch);

/* iterator.c: Returns whether a FOR_EACH of `count` rounds can take hotcall_iterate()'s fast
 * path. */
bool hotcall_is_iterator(const struct run *run, const struct hotcall_node *loop, uint64_t count);
/* Runs such a loop, and returns how many rounds succeeded. Fewer than `count` means a call
 * failed. */
uint64_t hotcall_iterate(struct run *run, const struct hotcall_node *loop, uint64_t count);

/* ocalls.c: Answers a HOTCALL_OCALLS request, which turns a hot OCall on or off. */
sgx_status_t hotcall_choose_ocalls(uint64_t channel, uint64_t id, uint64_t choice);

/* mailboxes.c: Gives this thread the mailbox at `address`, until hotcall_detach(). Returns NULL if
 * it is not acceptable, or too many threads have one. */
struct attachment *hotcall_attach(uint64_t address);
void hotcall_detach(struct attachment *attachment);
/* Returns this thread's attachment, or NULL. */
struct attachment *hotcall_attachment(void);

/* posting.c and taking_answers.c: Each returns false if the OCall must be made after all. */
bool hotcall_post(const struct attachment *attachment, unsigned id, uint64_t ms);
bool hotcall_take_answer(const struct attachment *attachment, unsigned id, uint64_t ms);

#endif
