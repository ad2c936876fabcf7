/* The interface through which a front end gives the engine the rules for each ECall, and the graphs
 * that run ahead of the program's own calls. The macros of hotcall_gate.h expand to calls of these
 * functions, and explain the rules more fully. A program does not call the functions itself. */
#ifndef CALLFOLD_HOTCALL_ENGINE_H
#define CALLFOLD_HOTCALL_ENGINE_H

#include "hotcall_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif
#ifdef HOTCALL_GATE_LIBRARY
#pragma GCC visibility push(default)
#endif

enum {
    HOTCALL_BATCH = 4096,    /* the most rounds of a loop that run in one transition */
    HOTCALL_MAX_WATCHED = 64 /* the number of slots for HOTCALL_WATCH */
};

/* The kinds of rule. Each comment lists the rule's operands in brackets, and says what it means.
 *
 * The engine sees a call as an array of 64-bit words: word 0 is the result, and the arguments
 * follow as for hotcall_call(). An operand called "word" is an index into that array, and "id" is
 * the id of the ECall that the rule is about. */
enum hotcall_rule_kind {
    /* (suggestion) The rules that follow count towards the plan's suggestion with this id. */
    HOTCALL_RULE_SUGGESTION,
    /* (id, size, fits, is the SDK's switchless) Declares an ECall, the size of its marshalling
     * struct, and whether the runtime can make it. */
    HOTCALL_RULE_ECALL,
    /* (id, word, offset, type) The word lies at `offset` in the marshalling struct, and has this
     * type code. */
    HOTCALL_RULE_WORD,
    /* (id, word, role, unit, size word, count word) The word is a pointer with this hotcall_role.
     * It points to `unit` bytes times the values of the last two words; an index of 0 leaves that
     * factor out. */
    HOTCALL_RULE_POINTER,
    /* (id) The ECall is one that the SDK uses for its own switchless calls. */
    HOTCALL_RULE_SDK_ECALL,
    /* (OCall id) The OCall is the SDK's, and only makes threads sleep or wake. */
    HOTCALL_RULE_SDK_OCALL,
    /* (capacity, deadline in microseconds) Sets the limits of the queue of deferred calls. */
    HOTCALL_RULE_QUEUE,
    /* (id, result, is checked) The ECall is deferred, and the program gets `result` at once. If it
     * is checked, a different real result counts as a failure. */
    HOTCALL_RULE_DEFER,
    /* (id) Other calls may be deferred while this ECall is in the enclave. */
    HOTCALL_RULE_BESIDE,
    /* (id) The ECall's bridge may run out of enclave heap for the copies of its buffers. */
    HOTCALL_RULE_NEEDS_MEMORY,
    /* (id) The ECall may leave less of the enclave's heap free than it found. */
    HOTCALL_RULE_KEEPS_MEMORY,
    /* (id, entries, hotcall_policy, is memoized) Gives the ECall a cache. */
    HOTCALL_RULE_CACHE,
    /* (id, result) The ECall's cache stores only answers that have this result. */
    HOTCALL_RULE_ONLY,
    /* (id, invalidator's id) The invalidator drops answers from the ECall's cache. */
    HOTCALL_RULE_STALE,
    /* (cached word, invalidator's word) The last STALE rule drops only the answers for which these
     * two words are equal. */
    HOTCALL_RULE_WHERE,
    /* (handle's word, creator's id) The WHERE rules of the last STALE rule compare with the origin
     * of the invalidator's handle, and not with the invalidator's own words. */
    HOTCALL_RULE_THROUGH,
    /* (creator's id, id, parent word) The ECall returns one of the creator's kind of handle, with
     * the origin of the handle in the parent word. With a parent of 0, the origin is the call's own
     * arguments if it is the creator, and is unknown otherwise. */
    HOTCALL_RULE_ORIGIN,
    /* (creator's id, id, word) The ECall destroys the handle in this word, so the engine forgets
     * that handle's origin. With a word of 0, it forgets every origin. */
    HOTCALL_RULE_ORIGIN_ENDS,
    /* (id, word, slot) The engine keeps the word's latest value in this slot. */
    HOTCALL_RULE_WATCH,
    /* (id, hotcall_prefetch function, its context) The function adds the getters that run after
     * each call of the ECall. */
    HOTCALL_RULE_PREFETCH,
    /* (id, destroyer's id) The destroyer destroys the handle that the ECall returns. */
    HOTCALL_RULE_UNDO,
    /* (id) The ECall is switchless. */
    HOTCALL_RULE_HOT,
    /* (OCall id, if alone) The OCall is switchless. With `if alone`, only while the process has one
     * thread. */
    HOTCALL_RULE_HOT_OCALL,
    /* (invalidator's word, least, greatest) If the word is outside these bounds, the last STALE
     * rule drops every answer. */
    HOTCALL_RULE_WITHIN,

    /* In the remaining rules, "id" is that of an OCall. A "field" is a member of its marshalling
     * struct: the offset times 65,536, plus the type code. The field 0 stands for none. */

    /* (id, size, result's field, errno's field) Declares an OCall and the size of its struct. */
    HOTCALL_RULE_OCALL,
    /* (id, offset, size) These bytes of the struct hold an argument that is passed by value. */
    HOTCALL_RULE_OCALL_VALUE,
    /* (id, offset, role, unit, size field, count field) The pointer at `offset` leads to a buffer
     * that the proxy copies, of `unit` bytes times the values of the two fields. */
    HOTCALL_RULE_OCALL_BUFFER,
    /* (id, if alone) The OCall is posted. */
    HOTCALL_RULE_POST,
    /* (id, source field, constant, guard field, guard's value) The OCall is chained if the guard
     * has that value. The enclave gets the source's value as the result, or else the constant. */
    HOTCALL_RULE_CHAIN,
    /* (id) The OCall fails in the place of a chained one that failed before it. */
    HOTCALL_RULE_CHAIN_END,
    /* (id, if alone) The OCall is answered ahead. */
    HOTCALL_RULE_ANSWER,
    /* (id, offset) The host's function never reads the buffer whose pointer lies at `offset`. */
    HOTCALL_RULE_OVERWRITES,
    /* (id) If a call that is made ahead makes this OCall, it waits for the program's own call. */
    HOTCALL_RULE_HOLD,
};

/* What an ECall does with the memory behind a pointer. The last two are flags to add to a role. */
enum hotcall_role {
    HOTCALL_IDENTITY = 0, /* nothing: the address only serves as a name */
    HOTCALL_READ = 1,
    HOTCALL_WRITTEN = 2,
    HOTCALL_BOTH = 3,
    HOTCALL_OPAQUE = 4, /* unknown: the ECall may do anything with the pointer */
    HOTCALL_COPIED = 8, /* the bridge copies the buffer to the enclave's heap */
    HOTCALL_TEXT = 16,  /* only a terminator of `unit` bytes shows where the buffer ends */
};

struct hotcall_rule {
    uint64_t kind, operands[6];
};

/* The rules of one enclave, while the engine collects them. */
struct hotcall_rules;
/* Adds one rule. Order matters: a rule that refines another must come after it. */
void hotcall_rules_add(struct hotcall_rules *rules, struct hotcall_rule rule);

/* A function that adds a trigger's getters to `graph`. `words` are the trigger's result and
 * arguments. The engine keeps the graph and runs it many times, so plain C in the function must
 * give the same values every time. */
typedef void hotcall_prefetch(struct hotcall_graph *graph, const hotcall_value *words,
                              const void *context);
/* A function that adds a bundle's loop to `graph`. `rounds` is the array, of length `n`, from which
 * the graph reads each round's gathered arguments. The engine keeps the graph and runs it many
 * times, so plain C in the function must give the same values every time. */
typedef void hotcall_ahead(struct hotcall_graph *graph, const void *rounds, size_t n,
                           const void *context);

/* ---- Steps for a hotcall_prefetch or hotcall_ahead function, in no other graph. ---- */

/* Marks the call that was added last as a getter, whose answer goes to its cache. */
void hotcall_step_asked(struct hotcall_graph *graph);
/* Marks the call that was added last as made ahead: its answer waits for the program's own call. */
void hotcall_step_made(struct hotcall_graph *graph);
/* Counts the graph, and the calls that are added after this, towards the plan's suggestion `id`. */
void hotcall_step_suggestion(struct hotcall_graph *graph, uint64_t id);
/* Returns the address of a fresh output buffer of `size` bytes, in the engine's memory. */
hotcall_value hotcall_step_output(struct hotcall_graph *graph, size_t size);
/* Returns what a HOTCALL_WATCH slot holds when the graph runs. */
hotcall_value hotcall_step_latest(struct hotcall_graph *graph, unsigned slot);
/* Returns what a HOTCALL_WATCH slot holds now, for the size of an output buffer, or 0 if that is
 * too large to cache. The engine builds its graphs again whenever the slot changes. */
uint64_t hotcall_step_latest_size(struct hotcall_graph *graph, unsigned slot);
/* Opens a loop over the gathered rounds, and returns its index. hotcall_graph_end() closes it. */
hotcall_value hotcall_step_rounds(struct hotcall_graph *graph);
/* Opens a loop over the elements that a trigger wrote to the output buffer in its word `word`, and
 * returns the element. Elements have `width` bytes. The loop takes the first `count`, but no more
 * than `most`, and skips those that are 0. hotcall_graph_end() closes it. */
hotcall_value hotcall_step_elements(struct hotcall_graph *graph, unsigned word, size_t width,
                                    hotcall_value count, size_t most);
/* Adds a jump out of the loop over the rounds, after which no further batch runs. */
void hotcall_step_stop(struct hotcall_graph *graph);
/* Declares that the graph contains data of the present run, so the engine must not reuse it. */
void hotcall_step_given(struct hotcall_graph *graph);
/* Returns a copy of `size` bytes that lasts as long as the graph, or NULL if `bytes` is NULL or the
 * copy cannot be made. The engine does not reuse a graph that has such a copy. */
void *hotcall_step_copy(struct hotcall_graph *graph, const void *bytes, size_t size);

/* What a bundle's graph does, and when it runs. */
enum hotcall_form {
    /* The graph asks getters once, at the loop's first call that no cache answers. */
    HOTCALL_ASKING,
    /* The graph asks as for HOTCALL_ASKING, and again if its answers go stale during the loop. */
    HOTCALL_REASKING,
    /* The graph asks getters once, before the loop begins. */
    HOTCALL_ASKING_NOW,
    /* The graph makes the calls of a loop, which lasts until hotcall_ahead_end(). */
    HOTCALL_MAKING,
    /* The graph makes the calls of a sequence, which lasts until the program's last such call. */
    HOTCALL_SEQUENCE,
    /* A flag to add: the graph runs only if the process has one thread and shares its enclave with
     * no other process. */
    HOTCALL_IF_ALONE = 8,
};

/* Appends a copy of one round's arguments to the rounds that this thread is gathering. If the round
 * cannot be kept, it is dropped, and the program makes that round's calls itself. */
void hotcall_ahead_gather(const void *round, size_t size);
/* Returns how many rounds this thread has gathered, or SIZE_MAX if gathering is not working, such
 * as when memory has run out. Call it only after hotcall_ahead_gather(). */
size_t hotcall_ahead_gathered(void);
/* Returns whether `most` rounds are gathered, or no more can be. If so, all later rounds are
 * dropped. Call it only after hotcall_ahead_gather(). */
bool hotcall_ahead_has_enough(size_t most);
/* Returns a copy of `size` bytes for the round that is about to be gathered, or NULL if `bytes` is
 * NULL. If the copy cannot be made, that round and all later ones are dropped. */
void *hotcall_ahead_snapshot(const void *bytes, size_t size);
/* Copies a variable that the gathering is about to change. `variable` is not const, since compilers
 * would then warn of one that has no value yet. */
void hotcall_ahead_save(void *saved, void *variable, size_t size);
/* Copies a saved variable back, and wipes the copy. */
void hotcall_ahead_restore(void *saved, void *variable, size_t size);
/* Begins a loop or a sequence over the rounds that this thread has gathered. `build` builds its
 * graph, and `form` is a hotcall_form. `interface` is the digest of the enclave's EDL, and an `eid`
 * of 0 stands for the enclave of the thread's next ECall. Returns a serial number for
 * hotcall_ahead_end(), which is 0 if the graph is skipped. */
uint64_t hotcall_ahead_begin(uint64_t interface, sgx_enclave_id_t eid, hotcall_ahead *build,
                             const void *context, unsigned form);
/* Ends the loop with this serial number, and any loop that is still open inside it. It takes a
 * pointer so that it can be a variable's cleanup function. */
void hotcall_ahead_end(const uint64_t *serial);

#ifdef HOTCALL_GATE_LIBRARY
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
