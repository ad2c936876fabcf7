#include "roles_t.h"

static struct {
    void *name;
    struct key key;
} rules[16];
static size_t n_rules;

void rule_init(void *rule, const struct key *key)
{
    rules[n_rules].name = rule;
    rules[n_rules++].key = *key;
}

void rule_key(void *rule, struct key *out)
{
    *out = (struct key){0, 0};
    for (size_t i = 0; i < n_rules; i++) {
        if (rules[i].name == rule) {
            *out = rules[i].key;
        }
    }
}

void scale(uint32_t *values, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        values[i] *= 3;
    }
}
