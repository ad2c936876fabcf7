/* Each ECall's cache: found by the whole call, and dropped by the words that a writer names.
 *
 * A loop's thousands of answers must stay in the processor's cache. So they lie side by side in
 * small slots, which are linked by number; slot 0 heads the list by age. */
#include "gate.h"
#include "keys.h"

struct answer {
    uint32_t hash, next_by_key;
    uint32_t next_by_subject, previous_by_subject;
    uint32_t older, newer;
    uint64_t words[]; /* then, if it has buffers, the block of their copies */
};

static struct answer *slot(const struct answers *answers, uint32_t number)
{
    return (struct answer *)(answers->slots + number * answers->slot_size);
}

static uint32_t *keys_bucket(const struct answers *answers, uint32_t hash)
{
    return &answers->by_key[hash & answers->bucket_mask];
}

static uint32_t *subjects_bucket(const struct answers *answers, const uint64_t *words)
{
    uint32_t *buckets = answers->by_subject ? answers->by_subject : answers->by_key;
    return &buckets[hash_words(0, words, answers->subject, answers->counted) &
                    answers->bucket_mask];
}

static void forget_age(const struct answers *answers, const struct answer *answer)
{
    slot(answers, answer->older)->newer = answer->newer;
    slot(answers, answer->newer)->older = answer->older;
}

static void make_newest(const struct answers *answers, uint32_t number)
{
    struct answer *head = slot(answers, 0), *answer = slot(answers, number);
    answer->newer = 0;
    answer->older = head->older;
    slot(answers, head->older)->newer = number;
    head->older = number;
}

static void drop(struct ecall *ecall, uint32_t number)
{
    struct answers *answers = &ecall->answers;
    struct answer *answer = slot(answers, number);
    uint32_t *link = keys_bucket(answers, answer->hash);
    while (*link != number) {
        link = &slot(answers, *link)->next_by_key;
    }
    *link = answer->next_by_key;
    if (answers->by_subject) {
        uint32_t previous = answer->previous_by_subject;
        link = previous ? &slot(answers, previous)->next_by_subject
                        : subjects_bucket(answers, answer->words);
        *link = answer->next_by_subject;
        slot(answers, *link)->previous_by_subject = previous;
    }
    forget_age(answers, answer);
    if (ecall->pointer_mask) {
        free(address_in(answer->words[ecall->n_words]));
    }
    answer->next_by_key = answers->free;
    answers->free = number;
    if (!--answers->n) {
        answers->free = answers->n_used = 0; /* the next ones lie in order again */
    }
}

static inline uint32_t find(const struct ecall *ecall, const uint64_t *words, uint32_t hash)
{
    uint32_t number = *keys_bucket(&ecall->answers, hash);
    for (const struct answer *answer; number; number = answer->next_by_key) {
        answer = slot(&ecall->answers, number);
        if (answer->hash == hash && is_same_key(ecall, answer->words, words)) {
            break;
        }
    }
    return number;
}

bool hotcall_answers_find(struct ecall *ecall, uint64_t *words)
{
    uint32_t number = find(ecall, words, hash_key(ecall, words));
    if (!number) {
        return false;
    }
    const struct answer *answer = slot(&ecall->answers, number);
    words[0] = answer->words[0];
    if (ecall->pointer_mask) {
        hotcall_buffers_restore(ecall, answer->words, words);
    }
    if (ecall->answers.is_lru && answer->newer) {
        forget_age(&ecall->answers, answer);
        make_newest(&ecall->answers, number);
    }
    return true;
}

/* Pages that no answer reaches are never touched. Without the memory, there is no cache. */
static bool open_slots(struct ecall *ecall)
{
    struct answers *answers = &ecall->answers;
    size_t n_buckets = (size_t)2 << (31 - __builtin_clz(answers->capacity));
    bool has_own_subject =
        answers->subject && (answers->subject != key_mask(ecall) || ecall->pointer_mask);
    answers->slot_size =
        sizeof(struct answer) + sizeof(uint64_t) * (ecall->n_words + !!ecall->pointer_mask);
    size_t slots_size = (answers->capacity + (size_t)1) * answers->slot_size;
    answers->slots = calloc(1, slots_size + (1 + has_own_subject) * n_buckets * sizeof(uint32_t));
    if (!answers->slots) {
        answers->capacity = 0;
        return false;
    }
    answers->counted =
        31 - __builtin_clz((answers->subject ? answers->subject : key_mask(ecall)) | 1);
    answers->bucket_mask = (uint32_t)(n_buckets - 1);
    answers->by_key = (uint32_t *)(answers->slots + slots_size);
    answers->by_subject = has_own_subject ? answers->by_key + n_buckets : NULL;
    return true;
}

static void link_in(struct answers *answers, uint32_t number, uint32_t hash)
{
    struct answer *answer = slot(answers, number);
    uint32_t *bucket = keys_bucket(answers, hash);
    answer->hash = hash;
    answer->next_by_key = *bucket;
    *bucket = number;
    if (answers->by_subject) {
        bucket = subjects_bucket(answers, answer->words);
        slot(answers, *bucket)->previous_by_subject = number;
        answer->previous_by_subject = 0;
        answer->next_by_subject = *bucket;
        *bucket = number;
    }
    make_newest(answers, number);
    answers->n++;
}

void hotcall_answers_keep(struct ecall *ecall, const uint64_t *words)
{
    struct answers *answers = &ecall->answers;
    if ((answers->is_picky && words[0] != answers->only_result) ||
        (ecall->pointer_mask && !hotcall_buffers_may_keep(ecall, words)) ||
        (!answers->slots && !open_slots(ecall))) {
        return;
    }
    uint32_t hash = hash_key(ecall, words), old = find(ecall, words, hash);
    if (old || answers->n == answers->capacity) {
        drop(ecall, old ? old : slot(answers, 0)->newer);
    }
    uint32_t number = answers->free ? answers->free : answers->n_used + 1;
    struct answer *answer = slot(answers, number);
    for (unsigned word = 0; word < ecall->n_words; word++) {
        answer->words[word] = words[word];
    }
    if (ecall->pointer_mask &&
        !(answer->words[ecall->n_words] = (uintptr_t)hotcall_buffers_save(ecall, answer->words))) {
        return;
    }
    answers->n_used += !answers->free;
    answers->free = answers->free ? answer->next_by_key : 0;
    link_in(answers, number, hash);
}

static void outdate(const struct stale *stale, const uint64_t *words)
{
    const struct answers *answers = &stale->cached->answers;
    uint64_t wanted[MAX_WORDS];
    for (unsigned i = 0; i < stale->n; i++) {
        wanted[stale->theirs[i]] = words[stale->ours[i]];
    }
    bool has_subject = answers->subject && !(answers->subject & ~stale->mask);
    uint32_t number = has_subject ? *subjects_bucket(answers, wanted) : slot(answers, 0)->newer;
    for (uint32_t next; number; number = next) {
        const struct answer *answer = slot(answers, number);
        next = !has_subject          ? answer->newer
               : answers->by_subject ? answer->next_by_subject
                                     : answer->next_by_key;
        bool matches = true;
        EACH_WORD(word, stale->mask)
        {
            matches &= answer->words[word] == wanted[word];
        }
        if (matches) {
            drop(stale->cached, number);
        }
    }
}

void hotcall_answers_outdate(const struct ecall *writer, const uint64_t *words, bool has_result)
{
    for (const struct stale *stale = writer->stales; stale; stale = stale->next) {
        if (stale->cached->answers.n && (has_result || !stale->needs_result)) {
            outdate(stale, words);
        }
    }
}

void hotcall_answers_clear(struct hotcall_rules *rules)
{
    for (struct ecall *ecall = rules->ecalls; ecall < rules->ecalls + rules->gate->n_ecalls;
         ecall++) {
        while (ecall->answers.n) {
            drop(ecall, slot(&ecall->answers, 0)->newer);
        }
    }
}
