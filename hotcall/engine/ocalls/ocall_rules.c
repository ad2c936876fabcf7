/* Turns the rules about OCalls into the engine's tables. */
#include "ocalls.h"

static void describe(struct ocall *ocall, struct post_rule *rule, const uint64_t *rest)
{
    ocall->is_described = rest[0] <= MAX_OCALL_STRUCT;
    rule->layout.struct_size = rest[0];
    rule->result = rest[1];
    rule->errno_field = rest[2];
}

static void add_buffer(struct ocall *ocall, struct ocall_layout *layout, const uint64_t *rest)
{
    uint64_t role = rest[1], unit = role & HOTCALL_TEXT ? 0 : rest[2];
    /* A unit of 0 would pass for a string. */
    if (layout->n_buffers == MAX_OCALL_BUFFERS || !rest[2]) {
        ocall->is_described = false;
        return;
    }
    ocall->outputs |= role & HOTCALL_WRITTEN ? 1U << layout->n_buffers : 0;
    layout->buffers[layout->n_buffers++] = (struct ocall_buffer){rest[0], unit, rest[3], rest[4]};
}

static void add_chain(struct post_rule *rule, const uint64_t *rest)
{
    rule->needs = MAY_CHAIN;
    rule->source = rest[0];
    rule->constant = rest[1];
    rule->guard = rest[2];
    rule->guard_value = narrow(rest[3], (uint16_t)rule->guard);
}

static void add_overwritten(struct ocall *ocall, const struct ocall_layout *layout, uint64_t offset)
{
    for (size_t i = 0; i < layout->n_buffers; i++) {
        if (layout->buffers[i].offset == offset && layout->buffers[i].unit) {
            ocall->overwritten |= ocall->outputs & 1U << i;
        }
    }
}

/* Adds a rule that needs the OCall's layout. */
static void add_to_described(struct engine *engine, unsigned owner, struct hotcall_rule given)
{
    struct ocall *ocall = &engine->ocalls[given.operands[0]];
    struct post_rule *rule = &engine->post_rules[given.operands[0]];
    const uint64_t *rest = given.operands + 1;
    switch (given.kind) {
    case HOTCALL_RULE_OCALL_VALUE:
        memset(ocall->arguments + rest[0], 0xff, rest[1]);
        break;
    case HOTCALL_RULE_OCALL_BUFFER:
        add_buffer(ocall, &rule->layout, rest);
        break;
    case HOTCALL_RULE_POST:
        rule->needs = rest[0] ? MAY_POST_ALONE : MAY_POST;
        ocall->owner = owner;
        break;
    case HOTCALL_RULE_CHAIN:
        add_chain(rule, rest);
        ocall->is_chained = true;
        ocall->owner = owner;
        break;
    case HOTCALL_RULE_CHAIN_END:
        ocall->ends_chain = true;
        break;
    case HOTCALL_RULE_ANSWER:
        ocall->is_answered = true;
        ocall->is_answered_only_alone = rest[0];
        ocall->owner = owner;
        break;
    case HOTCALL_RULE_OVERWRITES:
        add_overwritten(ocall, &rule->layout, rest[0]);
        break;
    default: /* HOTCALL_RULE_HOLD */
        ocall->is_held = true;
    }
}

void ocall_rules_add(struct engine *engine, unsigned owner, struct hotcall_rule rule)
{
    uint64_t id = rule.operands[0];
    if (id >= engine->n_ocalls) {
        return;
    }
    if (rule.kind == HOTCALL_RULE_SDK_OCALL) {
        engine->ocall_flags[id] |= OCALL_SDK_SYNC;
    } else if (rule.kind == HOTCALL_RULE_HOT_OCALL) {
        engine->ocall_flags[id] |= OCALL_HOT;
        engine->ocalls[id].hot_owner = owner;
        engine->post_rules[id].hot_needs = rule.operands[1] ? MAY_GO_HOT_ALONE : MAY_GO_HOT;
    } else if (rule.kind == HOTCALL_RULE_OCALL) {
        describe(&engine->ocalls[id], &engine->post_rules[id], rule.operands + 1);
    } else if (engine->ocalls[id].is_described) {
        add_to_described(engine, owner, rule);
    }
}

void ocall_fail(struct engine *engine, enum failure kind, unsigned id, int64_t detail)
{
    unsigned owner = engine->ocalls[id].owner;
    engine_fail(engine, owner, kind, (unsigned)engine->n_ecalls + id, detail);
    for (size_t other = 0; other < engine->n_ocalls; other++) {
        if (engine->ocalls[other].owner == owner) {
            store(&engine->post_rules[other].needs, 0);
        }
    }
}
