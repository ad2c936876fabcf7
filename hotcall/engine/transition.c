/* Keeps track of the transitions under way, and of what each may trust when it returns.
 *
 * While a call that invalidates a cache runs, another thread may already have seen its effect. So
 * the stale entries are dropped before that call begins, and no answer from a transition that
 * overlaps it is stored. To that end each transition collects, in `changed_by_others`, the
 * `changes` of every transition that it overlaps. */
#include <stdio.h>
#include <unistd.h>

#include "cache/cache.h"
#include "ocalls/ocalls.h"

void transitions_note_changes(struct engine *engine, facts changes)
{
    for (struct transition *each = engine->transitions; each; each = each->next) {
        each->changed_by_others |= changes;
    }
    if (changes & FACT_HEAP) {
        engine->heap_epoch++;
    }
}

void transitions_recount(struct engine *engine)
{
    engine->suspended = 0;
    engine->n_inside = engine->n_blocking_deferral = 0;
    for (const struct transition *each = engine->transitions; each; each = each->next) {
        engine->suspended |= each->suspends | (each->changes & FACT_ORIGINS);
        engine->n_inside += each->is_nested ? 0 : 1;
        engine->n_blocking_deferral += each->allows_deferral ? 0 : 1;
    }
}

struct transition *transition_begin(struct engine *engine, facts changes, facts suspends,
                                    bool allows_deferral)
{
    struct transition *transition = engine->spare_transitions;
    if (transition) {
        engine->spare_transitions = transition->next;
    } else if (!(transition = allocator_alloc(&engine->allocator, sizeof *transition))) {
        return NULL;
    }
    *transition = (struct transition){
        .next = engine->transitions,
        .outer = this_thread.transition,
        .engine = engine,
        .changes = changes,
        .suspends = suspends,
        .n_others = engine->n_inside,
        .host_errno = this_thread.host_errno,
        .allows_deferral = allows_deferral,
        .is_nested = own_transition(engine),
    };
    for (const struct transition *other = engine->transitions; other; other = other->next) {
        transition->changed_by_others |= other->changes;
    }
    transitions_note_changes(engine, changes);
    this_thread.transition = engine->transitions = transition;
    transitions_recount(engine);
    if (engine->is_shared) {
        sharing_begin_transition(transition);
    }
    answers_expire(engine);
    COUNT_TOTAL(engine, transitions);
    return transition;
}

/* Learns from a successful transition that the enclave is alive, and how many calls it can hold.
 * The transitions that were inside all along each had a TCS, and one more was free for this one. A
 * call from inside an OCall proves nothing about that, since it reuses its caller's TCS. */
static void note_success(struct engine *engine, const struct transition *transition)
{
    size_t n_others =
        transition->n_others < engine->n_inside ? transition->n_others : engine->n_inside;
    if (!transition->is_nested && n_others > engine->max_safe_inside) {
        engine->max_safe_inside = n_others;
    }
    if (!(transition->changed_by_others & FACT_ALIVE)) {
        engine->is_alive = true;
    }
}

facts transition_end(struct transition *transition, sgx_status_t status)
{
    struct engine *engine = transition->engine;
    /* Many statuses may mean that the enclave has ended. Cached answers and deferral would hide
     * that from the program, so any failure stops both. */
    if (status != SGX_SUCCESS) {
        engine_invalidate_all(engine);
        engine->is_alive = false;
    }
    if (engine->is_shared) {
        sharing_end_transition(transition, status);
    }
    struct transition **link = &engine->transitions;
    while (*link != transition) {
        link = &(*link)->next;
    }
    *link = transition->next;
    transitions_recount(engine);
    if (status == SGX_SUCCESS) {
        note_success(engine, transition);
    }
    if (engine->hot_transition == transition) {
        engine->hot_transition = NULL;
    }
    this_thread.transition = transition->outer;
    this_thread.host_errno = transition->host_errno;
    transition->next = engine->spare_transitions;
    engine->spare_transitions = transition;
    return transition->changed_by_others;
}

void engine_invalidate_all(struct engine *engine)
{
    for (size_t id = 0; id < engine->n_ecalls; id++) {
        if (engine->ecalls[id].cache) {
            cache_clear(engine, &engine->ecalls[id]);
        }
    }
    engine->origins_epoch++;
    transitions_note_changes(engine, ALL_FACTS);
}

void engine_fail(struct engine *engine, unsigned owner, enum failure kind, unsigned id,
                 int64_t detail)
{
    struct tally_counts *tally = tally_of(engine, owner);
    if (tally->failure) {
        return;
    }
    tally->detail = detail;
    tally->failure = (uint64_t)id << 8 | kind;
    engine_invalidate_all(engine);
    if (!engine->audit.totals) {
        bool is_ocall = id >= engine->n_ecalls;
        dprintf(STDERR_FILENO,
                "hotcall: %s %u did not behave as the patch assumes, so nothing more is folded. "
                "`callfold run --verify` on this program says how.\n",
                is_ocall ? "OCall" : "ECall", is_ocall ? id - (unsigned)engine->n_ecalls : id);
    }
}
