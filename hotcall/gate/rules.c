/* Takes down a gate's rules. */
#include <stdio.h>
#include <syslog.h>

#include "gate.h"

void hotcall_gate_abort(const char *why, unsigned id)
{
    fprintf(stderr, "hotcall: ECall %u: %s\n", id, why);
    syslog(LOG_CRIT, "hotcall: ECall %u: %s", id, why); /* a daemon has no stderr */
    abort();
}

void *hotcall_gate_allocate(void *old, size_t size)
{
    void *memory = old ? realloc(old, size) : calloc(1, size);
    if (!memory) {
        fputs("hotcall: out of memory\n", stderr);
        abort();
    }
    return memory;
}

uint64_t *hotcall_words_add(struct words *words, size_t n)
{
    words->n += n;
    if (words->n >= words->capacity) {
        words->capacity = 2 * words->n + 1;
        words->at = hotcall_gate_allocate(words->at, words->capacity * sizeof *words->at);
    }
    return &words->at[words->n - n];
}

void hotcall_rule_ecall(struct hotcall_rules *rules, unsigned id, unsigned n_words,
                        unsigned result_code, bool fits)
{
    rules->ecalls[id] = (struct ecall){.rules = rules,
                                       .id = id,
                                       .n_words = (uint8_t)n_words,
                                       .result_code = (uint16_t)result_code,
                                       .fits = fits};
}

static void set_bit(uint32_t *mask, unsigned bit, bool is_set)
{
    *mask = (*mask & ~(1U << bit)) | (uint32_t)is_set << bit;
}

void hotcall_rule_pointer(struct hotcall_rules *rules, unsigned id, unsigned word,
                          enum hotcall_role role, uint64_t unit, unsigned size, unsigned count)
{
    struct ecall *ecall = &rules->ecalls[id];
    if (ecall->fits) {
        ecall->pointers[word] = (struct pointer){role, size, count, unit};
        set_bit(&ecall->pointer_mask, word, role != HOTCALL_IDENTITY);
        set_bit(&ecall->input_mask, word, role & HOTCALL_READ);
        set_bit(&ecall->output_mask, word, role & HOTCALL_WRITTEN);
    }
}

void hotcall_rule_queue(struct hotcall_rules *rules, size_t capacity, uint64_t deadline_us)
{
    const char *given = getenv("HOTCALL_DEADLINE_US");
    rules->capacity = capacity;
    rules->deadline_us = given ? strtoull(given, NULL, 10) : deadline_us;
}

void hotcall_rule_defer(struct hotcall_rules *rules, unsigned id, int64_t result, bool is_checked)
{
    struct ecall *ecall = &rules->ecalls[id];
    ecall->is_deferred = ecall->fits;
    ecall->is_checked = is_checked;
    if (ecall->fits && rules->queued_words < 1U + ecall->n_words) {
        rules->queued_words = 1 + ecall->n_words;
    }
    ecall->deferred_result = (uint64_t)result;
}

void hotcall_rule_cache(struct hotcall_rules *rules, unsigned id, size_t entries,
                        enum hotcall_policy policy)
{
    entries = entries < INT32_MAX ? entries : INT32_MAX;
    rules->ecalls[id].answers.capacity = rules->ecalls[id].fits ? (uint32_t)entries : 0;
    rules->ecalls[id].answers.is_lru = policy == HOTCALL_LRU;
}

void hotcall_rule_only(struct hotcall_rules *rules, unsigned id, int64_t result)
{
    rules->ecalls[id].answers.is_picky = true;
    rules->ecalls[id].answers.only_result = (uint64_t)result;
}

void hotcall_rule_stale(struct hotcall_rules *rules, unsigned id, unsigned writer)
{
    struct ecall *ecall = &rules->ecalls[writer];
    ecall->stales = hotcall_gate_allocate(ecall->stales, ++ecall->n_stales * sizeof *ecall->stales);
    ecall->writes = true;
    rules->last_stale = &ecall->stales[ecall->n_stales - 1];
    *rules->last_stale = (struct stale){.cached = &rules->ecalls[id]};
}

/* With a condition fewer, a writer only drops more. */
void hotcall_rule_where(struct hotcall_rules *rules, unsigned word, unsigned writers_word)
{
    struct stale *stale = rules->last_stale;
    if (word < MAX_WORDS && writers_word < MAX_WORDS && stale->n < MAX_CONDITIONS &&
        !(stale->mask >> word & 1)) {
        stale->theirs[stale->n] = (uint8_t)word;
        stale->ours[stale->n++] = (uint8_t)writers_word;
        stale->mask |= 1U << word;
        stale->needs_result |= !writers_word;
        stale->cached->answers.subject = stale->mask;
    }
}

void hotcall_rule_through(struct hotcall_rules *rules, unsigned word, unsigned creator)
{
    rules->last_stale->creator = &rules->ecalls[creator];
    rules->last_stale->handle = (uint8_t)word;
}

void hotcall_rule_origin(struct hotcall_rules *rules, unsigned creator, unsigned id,
                         unsigned parent)
{
    struct ecall *ecall = &rules->ecalls[id];
    if (ecall->creator && ecall->creator != &rules->ecalls[creator]) {
        hotcall_gate_abort("the rules give its result two origins", id);
    }
    ecall->creator = &rules->ecalls[creator];
    ecall->parent = (uint8_t)parent;
    ecall->writes = true;
    if (id == creator) {
        hotcall_origins_open(ecall);
    }
}

void hotcall_rule_origin_ends(struct hotcall_rules *rules, unsigned creator, unsigned id,
                              unsigned word)
{
    hotcall_rule_stale(rules, creator, id);
    hotcall_rule_through(rules, word, creator);
    rules->last_stale->cached = NULL;
}

void hotcall_rule_watch(struct hotcall_rules *rules, unsigned id, unsigned word, uint64_t *latest)
{
    rules->ecalls[id].watched = (uint8_t)word;
    rules->ecalls[id].latest = latest;
}

void hotcall_rule_after(struct hotcall_rules *rules, unsigned id, hotcall_after *after)
{
    rules->ecalls[id].after = after;
}

void hotcall_rule_undo(struct hotcall_rules *rules, unsigned id, unsigned destroyer)
{
    rules->ecalls[id].destroyer = &rules->ecalls[destroyer];
}

void hotcall_rule_hot(struct hotcall_rules *rules, unsigned id)
{
    rules->ecalls[id].is_hot = true;
}

void hotcall_rule_hot_ocall(struct hotcall_rules *rules, unsigned id, hotcall_ocall_bridge *bridge)
{
    if (!rules->hot_ocalls) {
        rules->hot_ocalls = hotcall_gate_allocate(NULL, HOTCALL_MAX_OCALLS * sizeof bridge);
    }
    if (id < HOTCALL_MAX_OCALLS) {
        rules->hot_ocalls[id] = bridge;
    }
}
