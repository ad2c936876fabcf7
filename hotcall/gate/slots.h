/* Where a cache keeps its answers, and how a call finds its own.
 *
 * A loop's thousands of answers must stay in the processor's cache. So they lie side by side in
 * small slots, which are linked by number; slot 0 heads the list by age. Slots are never freed. */
#ifndef HOTCALL_SLOTS_H
#define HOTCALL_SLOTS_H

#include "keys.h"

struct answer {
    uint32_t hash, next_by_key;
    uint32_t next_by_subject, previous_by_subject;
    uint32_t older, newer;
    uint64_t words[]; /* then, if it has buffers, the block of their copies */
};

INLINE struct answer *slot(const struct answers *answers, uint32_t number)
{
    return (struct answer *)(answers->slots + (size_t)number * answers->slot_size);
}

INLINE uint32_t *keys_bucket(const struct answers *answers, uint32_t hash)
{
    return &answers->by_key[hash & answers->bucket_mask];
}

/* Looks without the lock, for a call with `n` arguments and no buffers. It may miss, and does
 * unless there are 0 `hindrances`. */
INLINE bool recall(const struct hotcall_rules *rules, const struct ecall *ecall, uint64_t *words,
                   unsigned n, const size_t *hindrances)
{
    const struct answers *answers = &ecall->answers;
    uint64_t turn = READ_ONCE(rules->lock.turn);
    if (turn & 1 || READ_ONCE(answers->n) - 1 >= answers->most_unlocked || READ_ONCE(*hindrances)) {
        return false;
    }
    uint32_t number = READ_ONCE(*keys_bucket(answers, hash_numbers(answers, words, n)));
    while (number) {
        size_t size = sizeof(struct answer) + (1 + n) * sizeof *words; /* a constant, mostly */
        const struct answer *answer = (const struct answer *)(answers->slots + number * size);
        uint64_t difference = 0, result = READ_ONCE(answer->words[0]);
        for (unsigned word = 1; word <= n; word++) {
            difference |= READ_ONCE(answer->words[word]) ^ words[word];
        }
        number = READ_ONCE(answer->next_by_key);
        if (READ_ONCE(rules->lock.turn) != turn) {
            break;
        }
        if (!difference) {
            words[0] = result;
            return true;
        }
    }
    return false;
}

#endif
