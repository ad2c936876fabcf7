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

static uint32_t greeted;

uint32_t weigh(const char *name, uint32_t factor)
{
    uint32_t weight = greeted;
    while (*name) {
        weight = weight * factor + (unsigned char)*name++;
    }
    return weight;
}

void greet(const char *name, uint32_t factor)
{
    greeted = weigh(name, factor);
}
