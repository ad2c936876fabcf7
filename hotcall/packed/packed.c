/* Passes a packed plan's rules to the engine, and turns each packed prefetch into steps of a graph.
 * A patched program has compiled C for both. */
#include "packed.h"

enum { MAX_GETTERS = 32 }; /* packing.py refuses a prefetch with more */

enum operand_kind {
    CONSTANT,    /* the number `value` */
    WORD,        /* the trigger's word with the index `value` */
    ELEMENT,     /* the current element of the trigger's list */
    ANSWER,      /* the result of the earlier getter with the index `value` */
    LATEST,      /* the watched parameter in slots[0], plus `value` */
    LATEST_SIZE, /* the watched parameter in slots[0], built into the graph as a size */
    OUTPUT,      /* an output buffer of `value` bytes, times the watched parameter in each slot */
};

enum { NO_SLOT = HOTCALL_MAX_WATCHED };

struct operand {
    uint64_t kind, value, slots[2];
    uint64_t type; /* the type that the value is cut to, or 0 to keep the whole word */
};

/* A comparison that must hold for a getter to run. `test` is an enum hotcall_test. */
struct guard {
    struct operand operand;
    uint64_t test, value;
};

struct getter {
    uint64_t ecall;
    struct packed_span arguments;
    struct packed_span guards; /* a guard on a getter's result follows that getter's own guards */
};

struct prefetch {
    struct packed_span getters;
    uint64_t n_once; /* how many getters run once; the rest run for each element */
    uint64_t list_word, width,
        most; /* the trigger's list, its element size, and the most elements */
    struct operand count;
};

/* The values of the graph that a getter's operands can refer to while a prefetch is added. */
struct operand_scope {
    struct hotcall_graph *graph;
    const hotcall_value *words;
    hotcall_value element, answers[MAX_GETTERS];
};

/* Returns the factor that a watched parameter contributes to a size, which is 1 for an unused
 * slot. */
static uint64_t size_factor(const struct operand_scope *scope, uint64_t slot)
{
    return slot == NO_SLOT ? 1 : hotcall_step_latest_size(scope->graph, (unsigned)slot);
}

static hotcall_value uncut_value(const struct operand_scope *scope, const struct operand *operand)
{
    struct hotcall_graph *graph = scope->graph;
    const uint64_t *slots = operand->slots;
    switch (operand->kind) {
    case WORD:
        return scope->words[operand->value];
    case ELEMENT:
        return scope->element;
    case ANSWER:
        return scope->answers[operand->value];
    case LATEST: {
        hotcall_value latest = hotcall_step_latest(graph, (unsigned)slots[0]);
        hotcall_value step = hotcall_graph_constant(graph, operand->value);
        return hotcall_graph_compute(graph, latest, HOTCALL_OP_ADD, step, 0);
    }
    case LATEST_SIZE:
        return hotcall_graph_constant(graph, size_factor(scope, slots[0]));
    case OUTPUT:
        return hotcall_step_output(graph, operand->value * size_factor(scope, slots[0]) *
                                              size_factor(scope, slots[1]));
    default:
        return hotcall_graph_constant(graph, operand->value);
    }
}

/* Adds the steps that compute an operand. Adding zero in the operand's type cuts it to that
 * type. */
static hotcall_value value_of(const struct operand_scope *scope, const struct operand *operand)
{
    hotcall_value value = uncut_value(scope, operand), zero = {0};
    return operand->type ? hotcall_graph_compute(scope->graph, value, HOTCALL_OP_ADD, zero,
                                                 (unsigned)operand->type)
                         : value;
}

static hotcall_value add_getter(const struct operand_scope *scope, const struct getter *getter)
{
    struct hotcall_graph *graph = scope->graph;
    const struct guard *guards = packed_items(&getter->guards);
    for (size_t i = 0; i < getter->guards.n; i++) {
        hotcall_value left = value_of(scope, &guards[i].operand);
        hotcall_graph_if(graph, left, (enum hotcall_test)guards[i].test,
                         hotcall_graph_constant(graph, guards[i].value));
    }
    const struct operand *operands = packed_items(&getter->arguments);
    hotcall_value arguments[HOTCALL_MAX_ARGUMENTS];
    for (size_t i = 0; i < getter->arguments.n; i++) {
        arguments[i] = value_of(scope, &operands[i]);
    }
    hotcall_value answer =
        hotcall_graph_call(graph, (uint32_t)getter->ecall, arguments, getter->arguments.n);
    hotcall_step_asked(graph);
    for (size_t i = 0; i < getter->guards.n; i++) {
        hotcall_graph_end(graph);
    }
    return answer;
}

static void add_prefetch(struct hotcall_graph *graph, const hotcall_value *words,
                         const void *context)
{
    const struct prefetch *prefetch = context;
    const struct getter *getters = packed_items(&prefetch->getters);
    struct operand_scope scope = {.graph = graph, .words = words};
    for (size_t i = 0; i < prefetch->getters.n; i++) {
        if (i == prefetch->n_once) {
            scope.element =
                hotcall_step_elements(graph, (unsigned)prefetch->list_word, prefetch->width,
                                      value_of(&scope, &prefetch->count), prefetch->most);
        }
        scope.answers[i] = add_getter(&scope, &getters[i]);
    }
    if (prefetch->getters.n > prefetch->n_once) {
        hotcall_graph_end(graph);
    }
}

static void describe(struct hotcall_rules *rules, const void *context)
{
    const struct packed_plan *plan = context;
    const struct hotcall_rule *packed = packed_items(&plan->rules);
    const struct prefetch *prefetches = packed_items(&plan->prefetches);
    for (size_t i = 0; i < plan->rules.n; i++) {
        struct hotcall_rule rule = packed[i];
        if (rule.kind == HOTCALL_RULE_PREFETCH) {
            rule.operands[2] = (uintptr_t)&prefetches[rule.operands[1]];
            rule.operands[1] = (uintptr_t)add_prefetch;
        }
        hotcall_rules_add(rules, rule);
    }
}

struct engine_setup packed_setup(const struct packed_plan *plan)
{
    return (struct engine_setup){
        .describe = describe,
        .context = plan,
        .n_ecalls = plan->n_ecalls,
        .deadline_us = -1,
    };
}
