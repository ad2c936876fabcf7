/* Each ECall's cache: found by the whole call, and dropped by the words that a writer names. */
#include "slots.h"

INLINE uint32_t *subjects_bucket(const struct answers *answers, const uint64_t *words)
{
    uint64_t sum = 0;
    EACH_WORD(word, answers->subject)
    {
        sum += term(words[word], answers->factors[word]);
    }
    return &answers->by_subject[sum >> 32 & answers->bucket_mask];
}

INLINE void forget_age(const struct answers *answers, const struct answer *answer)
{
    slot(answers, answer->older)->newer = answer->newer;
    slot(answers, answer->newer)->older = answer->older;
}

INLINE void make_newest(const struct answers *answers, uint32_t number)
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
    WRITE_ONCE(*link, answer->next_by_key);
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
    WRITE_ONCE(answer->next_by_key, answers->free);
    answers->free = number;
    WRITE_ONCE(answers->n, answers->n - 1);
    if (!answers->n) {
        answers->free = answers->n_used = 0; /* the next ones lie in order again */
    }
}

static void drop_all(struct ecall *ecall)
{
    struct answers *answers = &ecall->answers;
    struct answer *head = slot(answers, 0);
    for (const struct answer *answer = head; answer->newer;) {
        answer = slot(answers, answer->newer);
        WRITE_ONCE(*keys_bucket(answers, answer->hash), 0);
        if (answers->by_subject) {
            *subjects_bucket(answers, answer->words) = 0;
        }
        if (ecall->pointer_mask) {
            free(address_in(answer->words[ecall->n_words]));
        }
    }
    head->older = head->newer = answers->free = answers->n_used = 0;
    WRITE_ONCE(answers->n, 0);
}

INLINE uint32_t find(const struct ecall *ecall, const uint64_t *words, uint32_t hash)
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
    if (ecall->output_mask) {
        hotcall_buffers_restore(ecall, answer->words, words);
    }
    if (ecall->answers.is_lru && answer->newer) {
        forget_age(&ecall->answers, answer);
        make_newest(&ecall->answers, number);
    }
    return true;
}

bool hotcall_answers_hold(const struct ecall *ecall, const uint64_t *words)
{
    return ecall->answers.n && !ecall->input_mask && find(ecall, words, hash_key(ecall, words));
}

/* Pages that no answer reaches are never touched. Without the memory, there is no cache. */
void hotcall_answers_open(struct ecall *ecall)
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
        return;
    }
    uint32_t picking = answers->subject ? answers->subject : key_mask(ecall);
    EACH_WORD(word, key_mask(ecall) | 1)
    {
        answers->factors[word] = factor_for(word, picking >> word == 1);
    }
    answers->most_unlocked = ecall->pointer_mask ? 0 : answers->capacity >> answers->is_lru;
    answers->bucket_mask = (uint32_t)(n_buckets - 1);
    answers->by_key = (uint32_t *)(answers->slots + slots_size);
    answers->by_subject = has_own_subject ? answers->by_key + n_buckets : NULL;
}

INLINE void link_in(struct answers *answers, uint32_t number, uint32_t hash)
{
    struct answer *answer = slot(answers, number);
    uint32_t *bucket = keys_bucket(answers, hash);
    answer->hash = hash;
    WRITE_ONCE(answer->next_by_key, *bucket);
    WRITE_ONCE(*bucket, number);
    if (answers->by_subject) {
        bucket = subjects_bucket(answers, answer->words);
        slot(answers, *bucket)->previous_by_subject = number;
        answer->previous_by_subject = 0;
        answer->next_by_subject = *bucket;
        *bucket = number;
    }
    make_newest(answers, number);
    WRITE_ONCE(answers->n, answers->n + 1);
}

void hotcall_answers_keep(struct ecall *ecall, const uint64_t *words, const void *trimmed_at)
{
    struct answers *answers = &ecall->answers;
    if ((answers->is_picky && words[0] != answers->only_result) ||
        (ecall->pointer_mask && !hotcall_buffers_may_keep(ecall, words))) {
        return;
    }
    uint32_t hash = hash_key(ecall, words), old = find(ecall, words, hash);
    if (old || answers->n == answers->capacity) {
        drop(ecall, old ? old : slot(answers, 0)->newer);
    }
    uint32_t number = answers->free ? answers->free : answers->n_used + 1;
    struct answer *answer = slot(answers, number);
    for (unsigned word = 0, n = ecall->n_words; word < n; word++) {
        WRITE_ONCE(answer->words[word], words[word]);
    }
    if (ecall->pointer_mask && !(answer->words[ecall->n_words] = (uintptr_t)hotcall_buffers_save(
                                     ecall, answer->words, trimmed_at))) {
        return;
    }
    answers->n_used += !answers->free;
    answers->free = answers->free ? answer->next_by_key : 0;
    link_in(answers, number, hash);
}

INLINE bool is_stale(const struct stale *stale, const struct answer *answer, const uint64_t *words)
{
    uint64_t difference = 0;
    for (unsigned i = 0; i < stale->n; i++) {
        difference |= answer->words[stale->theirs[i]] ^ words[stale->ours[i]];
    }
    return !difference;
}

static void outdate_by_search(const struct stale *stale, const uint64_t *words)
{
    const struct answers *answers = &stale->cached->answers;
    for (uint32_t number = slot(answers, 0)->newer, next; number; number = next) {
        next = slot(answers, number)->newer;
        if (is_stale(stale, slot(answers, number), words)) {
            drop(stale->cached, number);
        }
    }
}

INLINE void outdate_by_subject(const struct stale *stale, const uint64_t *words)
{
    const struct answers *answers = &stale->cached->answers;
    uint64_t sum = 0;
    for (unsigned i = 0; i < stale->n; i++) {
        unsigned word = stale->theirs[i];
        sum +=
            answers->subject >> word & 1 ? term(words[stale->ours[i]], answers->factors[word]) : 0;
    }
    const uint32_t *buckets = answers->by_subject ? answers->by_subject : answers->by_key;
    for (uint32_t number = buckets[sum >> 32 & answers->bucket_mask], next; number; number = next) {
        const struct answer *answer = slot(answers, number);
        next = answers->by_subject ? answer->next_by_subject : answer->next_by_key;
        if (is_stale(stale, answer, words)) {
            drop(stale->cached, number);
        }
    }
}

void hotcall_answers_outdate(const struct ecall *writer, const uint64_t *words, bool has_result)
{
    for (unsigned i = 0; i < writer->n_stales; i++) {
        const struct stale *stale = &writer->stales[i];
        if (!stale->cached) {
            hotcall_origins_end(stale, words);
            continue;
        }
        const struct answers *answers = &stale->cached->answers;
        if (!answers->n || (stale->needs_result && !has_result)) {
            continue;
        }
        const uint64_t *ours = words;
        if (!stale->n || (stale->creator &&
                          !(ours = hotcall_origins_find(stale->creator, words[stale->handle])))) {
            drop_all(stale->cached);
        } else if (answers->subject & ~stale->mask) {
            outdate_by_search(stale, ours);
        } else {
            outdate_by_subject(stale, ours);
        }
    }
}

void hotcall_answers_clear(struct hotcall_rules *rules)
{
    for (unsigned id = 0; id < rules->gate->n_ecalls; id++) {
        if (rules->ecalls[id].answers.n) {
            drop_all(&rules->ecalls[id]);
        }
    }
    rules->era++;
}
