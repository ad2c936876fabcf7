/* Turns the rules that a front end states, one at a time, into the engine's tables. The comments on
 * `enum hotcall_rule_kind` list each rule's operands. All of this runs under the registry's lock,
 * before the engine is open to other threads. */
#include "cache/cache.h"
#include "ocalls/ocalls.h"

/* The state that is kept from one rule to the next while the rules are loaded. */
struct hotcall_rules {
    struct engine *engine;
    unsigned owner, n_caches, n_deferred;
    struct invalidator *last; /* the newest invalidator, to which WHERE, WITHIN and THROUGH apply */
    bool lacks_memory;
};

unsigned owner_of(const struct engine *engine, uint64_t suggestion)
{
    unsigned owner = 0;
    while (owner + 1 < engine->audit.n_tallies && engine->audit.tallies[owner].id != suggestion) {
        owner++;
    }
    return owner;
}

static void *allocate(struct hotcall_rules *rules, size_t size)
{
    void *bytes = allocator_alloc(&rules->engine->allocator, size);
    rules->lacks_memory |= !bytes;
    return bytes;
}

static void set_bit(uint32_t *mask, uint64_t bit, bool is_set)
{
    *mask = is_set ? *mask | 1U << bit : *mask & ~(1U << bit);
}

static void add_pointer(struct hotcall_rules *rules, struct ecall *ecall, uint64_t word,
                        struct pointer pointer)
{
    if (!ecall->pointers && !(ecall->pointers = allocate(rules, MAX_WORDS * sizeof pointer))) {
        return;
    }
    if (word < MAX_WORDS && !ecall->is_too_long) {
        ecall->pointers[word] = pointer;
        set_bit(&ecall->inputs, word, pointer.role & HOTCALL_READ);
        set_bit(&ecall->outputs, word, pointer.role & HOTCALL_WRITTEN);
        set_bit(&ecall->opaque, word, pointer.role & HOTCALL_OPAQUE);
    }
}

static void add_word(struct hotcall_rules *rules, struct ecall *ecall, uint64_t word,
                     struct field field)
{
    if (word >= MAX_WORDS) {
        ecall->is_too_long = true;
        return;
    }
    ecall->fields[word] = field;
    ecall->n_words = word < ecall->n_words ? ecall->n_words : (uint8_t)(word + 1);
    if (size_of_type(field.type) > sizeof(uint64_t)) {
        uint8_t role = word ? HOTCALL_READ : HOTCALL_WRITTEN;
        add_pointer(rules, ecall, word, (struct pointer){role, .unit = size_of_type(field.type)});
    }
}

static void add_deferred(struct hotcall_rules *rules, struct ecall *ecall, uint64_t result,
                         bool is_checked)
{
    if (ecall->fits_runtime && !ecall->is_deferred && rules->n_deferred < MAX_DEFERRED) {
        ecall->is_deferred = true;
        ecall->is_result_checked = is_checked;
        ecall->deferred_result = ecall->fields[0].type ? widened(result, ecall->fields[0].type) : 0;
        ecall->defer_owner = rules->owner;
        ecall->queue_bit = (uint8_t)rules->n_deferred;
        rules->engine->deferred[rules->n_deferred++] = ecall;
    }
}

static void add_cache(struct hotcall_rules *rules, struct ecall *ecall, const uint64_t *operands)
{
    if (ecall->is_known && operands[0] && (ecall->cache = allocate(rules, sizeof *ecall->cache))) {
        *ecall->cache = (struct cache){
            .fact = (facts)1 << rules->n_caches++ % N_CACHE_BITS,
            .capacity = (uint32_t)(operands[0] < MAX_ENTRIES ? operands[0] : MAX_ENTRIES),
            .is_lru = operands[1] == HOTCALL_LRU,
            .is_memoized = operands[2],
            .owner = rules->owner,
        };
    }
}

static void add_invalidator(struct hotcall_rules *rules, struct ecall *writer,
                            struct invalidator invalidator)
{
    if ((rules->last = allocate(rules, sizeof invalidator))) {
        *rules->last = invalidator;
        struct invalidator **link = &writer->invalidators;
        while (*link) {
            link = &(*link)->next;
        }
        *link = rules->last;
    }
}

/* Adds the condition that an entry's word `cached` equals the writer's word `own`. A condition on a
 * word beyond MAX_WORDS is left out, which is safe: the invalidator then only drops more. */
static void add_condition(struct invalidator *invalidator, uint64_t cached, uint64_t own)
{
    if (cached < MAX_WORDS && own < MAX_WORDS) {
        invalidator->compared |= 1U << cached;
        invalidator->equals[cached] = (uint8_t)own;
        invalidator->needs_result |= own == 0;
    }
}

static void add_origin(struct hotcall_rules *rules, struct ecall *creator, struct ecall *ecall,
                       uint64_t parent)
{
    ecall->creator = creator;
    ecall->parent = (uint8_t)parent;
    ecall->changes |= FACT_ORIGINS;
    if (!creator->origins) {
        creator->origins = allocate(rules, origins_size(creator));
    }
}

static void add_watch(struct hotcall_rules *rules, struct ecall *ecall, uint64_t word,
                      uint64_t slot)
{
    struct watch *watch = allocate(rules, sizeof *watch);
    if (watch && word < ecall->n_words && slot < HOTCALL_MAX_WATCHED) {
        *watch = (struct watch){ecall->watches, (uint8_t)word, (uint8_t)slot};
        ecall->watches = watch;
    }
}

static void add_prefetch(struct hotcall_rules *rules, struct ecall *ecall, const uint64_t *operands)
{
    struct prefetch **link = &ecall->prefetches;
    while (*link) {
        link = &(*link)->next;
    }
    if ((*link = allocate(rules, sizeof **link))) {
        **link = (struct prefetch){NULL, (hotcall_prefetch *)(uintptr_t)operands[0],
                                   address_in(operands[1]), rules->owner};
    }
}

/* Adds a rule whose first operand is an ECall. `rest` holds the rule's other operands. */
static void add_to_ecall(struct hotcall_rules *rules, enum hotcall_rule_kind kind,
                         struct ecall *ecall, const uint64_t *rest)
{
    struct ecall *ecalls = rules->engine->ecalls;
    switch (kind) {
    case HOTCALL_RULE_ECALL:
        ecall->is_known = rest[0] <= MAX_STRUCT;
        ecall->struct_size = (uint32_t)rest[0];
        ecall->fits_runtime = ecall->is_known && rest[1] && rules->engine->runtime;
        ecall->takes_mailbox = !rest[2];
        break;
    case HOTCALL_RULE_WORD:
        if (ecall->is_known) {
            add_word(rules, ecall, rest[0], (struct field){(uint16_t)rest[1], (uint16_t)rest[2]});
        }
        break;
    case HOTCALL_RULE_POINTER:
        if (ecall->is_known) {
            add_pointer(rules, ecall, rest[0],
                        (struct pointer){(uint8_t)rest[1], (uint8_t)rest[3], (uint8_t)rest[4],
                                         .unit = rest[2]});
        }
        break;
    case HOTCALL_RULE_SDK_ECALL:
        ecall->is_sdk_worker = true;
        break;
    case HOTCALL_RULE_DEFER:
        add_deferred(rules, ecall, rest[0], rest[1]);
        break;
    case HOTCALL_RULE_BESIDE:
        ecall->allows_deferral = ecall->is_known;
        break;
    case HOTCALL_RULE_NEEDS_MEMORY:
        ecall->needs_memory = true;
        break;
    case HOTCALL_RULE_KEEPS_MEMORY:
        ecall->changes |= FACT_HEAP;
        break;
    case HOTCALL_RULE_CACHE:
        add_cache(rules, ecall, rest);
        break;
    case HOTCALL_RULE_ONLY:
        if (ecall->cache) {
            ecall->cache->has_only_result = true;
            ecall->cache->only_result = widened(rest[0], ecall->fields[0].type);
        }
        break;
    case HOTCALL_RULE_STALE:
        add_invalidator(rules, &ecalls[rest[0]], (struct invalidator){.cached = ecall});
        break;
    case HOTCALL_RULE_ORIGIN:
        add_origin(rules, ecall, &ecalls[rest[0]], rest[1]);
        break;
    case HOTCALL_RULE_ORIGIN_ENDS:
        add_invalidator(rules, &ecalls[rest[0]],
                        (struct invalidator){.creator = ecall, .handle = (uint8_t)rest[1]});
        break;
    case HOTCALL_RULE_WATCH:
        add_watch(rules, ecall, rest[0], rest[1]);
        break;
    case HOTCALL_RULE_PREFETCH:
        add_prefetch(rules, ecall, rest);
        break;
    case HOTCALL_RULE_UNDO:
        ecall->destroyer = &ecalls[rest[0]];
        break;
    default: /* HOTCALL_RULE_HOT */
        ecall->is_hot = ecall->fits_runtime;
        ecall->hot_owner = rules->owner;
    }
}

void hotcall_rules_add(struct hotcall_rules *rules, struct hotcall_rule rule)
{
    struct engine *engine = rules->engine;
    const uint64_t *operands = rule.operands;
    if (rules->lacks_memory) {
        return;
    }
    switch (rule.kind) {
    case HOTCALL_RULE_SUGGESTION:
        rules->owner = owner_of(engine, operands[0]);
        break;
    case HOTCALL_RULE_QUEUE:
        engine->capacity = operands[0];
        engine->deadline_us = operands[1];
        break;
    case HOTCALL_RULE_WHERE:
        add_condition(rules->last, operands[0], operands[1]);
        break;
    case HOTCALL_RULE_WITHIN:
        /* The bounded word belongs to a condition. If add_condition() left that condition out, its
         * bounds are not needed either. */
        rules->last->bounded = operands[0] < MAX_WORDS ? (uint8_t)operands[0] : 0;
        rules->last->least = operands[1];
        rules->last->greatest = operands[2];
        break;
    case HOTCALL_RULE_THROUGH:
        rules->last->handle = (uint8_t)operands[0];
        rules->last->creator = &engine->ecalls[operands[1]];
        break;
    case HOTCALL_RULE_SDK_OCALL:
    case HOTCALL_RULE_HOT_OCALL:
    case HOTCALL_RULE_OCALL ... HOTCALL_RULE_HOLD:
        ocall_rules_add(engine, rules->owner, rule);
        break;
    default:
        add_to_ecall(rules, rule.kind, &engine->ecalls[operands[0]], operands + 1);
    }
}

/* Works out which facts `writer` changes, and gives each cache an index over the words that the
 * writer's invalidators compare. An invalidator of an ECall that has no cache is removed. */
static void link_invalidators(struct ecall *writer)
{
    for (struct invalidator **link = &writer->invalidators, *each; (each = *link);) {
        struct cache *cache = each->cached ? each->cached->cache : NULL;
        if (each->cached && !cache) {
            *link = each->next;
            continue;
        }
        each->cache = cache;
        writer->changes |= cache ? cache->fact : FACT_ORIGINS;
        if (cache && each->compared) {
            cache_add_index(each->cached, each);
            writer->changes_by_result |= each->needs_result ? cache->fact : 0;
        }
        link = &each->next;
    }
    if (!writer->is_known) {
        writer->changes = ALL_FACTS;
    }
}

bool rules_load(struct engine *engine)
{
    struct hotcall_rules rules = {.engine = engine, .owner = owner_of(engine, UINT64_MAX)};
    engine->ecalls = allocate(&rules, (engine->n_ecalls + 1) * sizeof *engine->ecalls);
    engine->deferred = allocate(&rules, MAX_DEFERRED * sizeof(struct ecall *));
    engine->latest = allocate(&rules, HOTCALL_MAX_WATCHED * sizeof *engine->latest);
    engine->ocall_flags = allocate(&rules, engine->n_ocalls);
    engine->ocalls = allocate(&rules, engine->n_ocalls * sizeof *engine->ocalls);
    engine->post_rules = allocate(&rules, engine->n_ocalls * sizeof *engine->post_rules);
    engine->spare_transitions = allocate(&rules, sizeof *engine->spare_transitions);
    if (rules.lacks_memory) {
        return false;
    }
    for (size_t id = 0; id <= engine->n_ecalls; id++) {
        engine->ecalls[id].id = (uint32_t)id;
        engine->ecalls[id].n_words = 1;
    }
    engine->accounts = allocate(&rules, accounts_size(engine));
    engine->setup.describe(&rules, engine->setup.context);
    for (size_t id = 0; id <= engine->n_ecalls; id++) {
        link_invalidators(&engine->ecalls[id]);
    }
    for (size_t id = 0; id < engine->n_ecalls && !rules.lacks_memory; id++) {
        rules.lacks_memory = engine->ecalls[id].cache && !cache_open(engine, &engine->ecalls[id]);
    }
    return !rules.lacks_memory && mailboxes_prepare(engine);
}
