/* Each ECall's cache: found by the whole call, and dropped by the words that a writer names. */
#include "gate.h"

struct answer {
    struct link by_key, by_subject, by_age;
    uint64_t hash;
    uint64_t words[]; /* then the buffers, to which these point */
};

#define ANSWER_OF(link, member) ((struct answer *)((char *)(link)-offsetof(struct answer, member)))

static void attach(struct link *head, struct link *link)
{
    if (!head->next) {
        head->next = head->previous = head;
    }
    *link = (struct link){head->next, head};
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): drop() detaches before it frees
    head->next->previous = link;
    head->next = link;
}

static void detach(const struct link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

static void drop(struct answers *answers, struct answer *answer)
{
    detach(&answer->by_key);
    detach(&answer->by_subject);
    detach(&answer->by_age);
    answers->n--;
    free(answer);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static struct link *subjects_bucket(const struct answers *answers, const uint64_t *words)
{
    uint64_t hash = 0;
    EACH_WORD(word, answers->subject)
    {
        hash = mix(hash, words[word]);
    }
    return &answers->by_subject[mix(hash, 0) & (answers->n_buckets - 1)];
}

static size_t size_if(const struct ecall *ecall, const uint64_t *words, unsigned word,
                      enum hotcall_role role)
{
    return ecall->pointers[word].role & role ? hotcall_buffer_size(ecall, words, word) : 0;
}

static uint64_t hash_of(const struct ecall *ecall, const uint64_t *words)
{
    uint64_t hash = 0;
    for (unsigned word = 1; word < ecall->n_words; word++) {
        hash = mix(hash, ecall->pointer_mask >> word & 1 ? words[word] != 0 : words[word]);
        size_t size = size_if(ecall, words, word, HOTCALL_READ);
        for (size_t at = 0; at < size; at += sizeof hash) {
            uint64_t part = 0;
            memcpy(&part, (char *)address_in(words[word]) + at,
                   size - at < sizeof part ? size - at : sizeof part);
            hash = mix(hash, part);
        }
    }
    return mix(hash, 0);
}

static bool is_same(const struct ecall *ecall, const uint64_t *a, const uint64_t *b)
{
    for (unsigned word = 1; word < ecall->n_words; word++) {
        if (ecall->pointer_mask >> word & 1 ? !a[word] != !b[word] : a[word] != b[word]) {
            return false;
        }
    }
    EACH_WORD(word, ecall->pointer_mask)
    {
        size_t size = size_if(ecall, a, word, HOTCALL_READ);
        if (size && memcmp(address_in(a[word]), address_in(b[word]), size) != 0) {
            return false;
        }
    }
    return true;
}

static struct answer *find(const struct ecall *ecall, const uint64_t *words, uint64_t hash)
{
    struct link *head = &ecall->answers.by_key[hash & (ecall->answers.n_buckets - 1)];
    for (struct link *link = head->next; link && link != head; link = link->next) {
        struct answer *answer = ANSWER_OF(link, by_key);
        if (answer->hash == hash && is_same(ecall, answer->words, words)) {
            return answer;
        }
    }
    return NULL;
}

bool hotcall_answers_find(struct ecall *ecall, uint64_t *words)
{
    struct answer *answer = find(ecall, words, hash_of(ecall, words));
    if (!answer) {
        return false;
    }
    words[0] = answer->words[0];
    EACH_WORD(word, ecall->pointer_mask)
    {
        size_t size = size_if(ecall, words, word, HOTCALL_WRITTEN);
        if (size) {
            memcpy(address_in(words[word]), address_in(answer->words[word]), size);
        }
    }
    if (ecall->answers.is_lru) {
        detach(&answer->by_age);
        attach(&ecall->answers.by_age, &answer->by_age);
    }
    return true;
}

/* Once the call has written over an input, what it was asked is lost. */
static bool has_lost_input(const struct ecall *ecall, const uint64_t *words)
{
    for (unsigned in = 1; ecall->pointer_mask && in < ecall->n_words; in++) {
        size_t size = size_if(ecall, words, in, HOTCALL_READ);
        EACH_WORD(out, size ? ecall->pointer_mask : 0)
        {
            size_t written = size_if(ecall, words, out, HOTCALL_WRITTEN);
            if (written && words[in] < words[out] + written && words[out] < words[in] + size) {
                return true;
            }
        }
    }
    return false;
}

void hotcall_answers_keep(struct ecall *ecall, const uint64_t *words)
{
    struct answers *answers = &ecall->answers;
    if (!answers->capacity || (answers->is_picky && words[0] != answers->only_result) ||
        hotcall_is_opaque(ecall, words) || has_lost_input(ecall, words)) {
        return;
    }
    if (!answers->by_key) {
        answers->n_buckets = (size_t)2 << (63 - __builtin_clzll(answers->capacity)) >> 1;
        answers->by_key = hotcall_gate_allocate(NULL, 2 * answers->n_buckets * sizeof(struct link));
        answers->by_subject = answers->by_key + answers->n_buckets;
    }
    uint64_t hash = hash_of(ecall, words);
    struct answer *old = find(ecall, words, hash);
    if (old || answers->n == answers->capacity) {
        drop(answers, old ? old : ANSWER_OF(answers->by_age.previous, by_age));
    }
    size_t total = ecall->n_words * sizeof *words;
    EACH_WORD(word, ecall->pointer_mask)
    {
        total += hotcall_buffer_size(ecall, words, word);
    }
    struct answer *answer = malloc(sizeof *answer + total);
    if (!answer) {
        return;
    }
    answer->hash = hash;
    memcpy(answer->words, words, ecall->n_words * sizeof *words);
    char *bytes = (char *)&answer->words[ecall->n_words];
    EACH_WORD(word, ecall->pointer_mask)
    {
        size_t size = hotcall_buffer_size(ecall, words, word);
        if (size) {
            answer->words[word] = (uintptr_t)memcpy(bytes, address_in(words[word]), size);
            bytes += size;
        }
    }
    attach(&answers->by_key[hash & (answers->n_buckets - 1)], &answer->by_key);
    attach(subjects_bucket(answers, words), &answer->by_subject);
    attach(&answers->by_age, &answer->by_age);
    answers->n++;
}

static void outdate(const struct stale *stale, const uint64_t *words)
{
    struct answers *answers = &stale->cached->answers;
    uint64_t wanted[MAX_WORDS];
    for (unsigned i = 0; i < stale->n; i++) {
        wanted[stale->theirs[i]] = words[stale->ours[i]];
    }
    bool has_subject = answers->subject && !(answers->subject & ~stale->mask);
    struct link *head = has_subject ? subjects_bucket(answers, wanted) : &answers->by_age;
    for (struct link *link = head->next, *next; link && link != head; link = next) {
        next = link->next;
        struct answer *answer = has_subject ? ANSWER_OF(link, by_subject) : ANSWER_OF(link, by_age);
        bool matches = true;
        EACH_WORD(word, stale->mask)
        {
            matches &= answer->words[word] == wanted[word];
        }
        if (matches) {
            drop(answers, answer);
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
    for (unsigned id = 0; id < rules->gate->n_ecalls; id++) {
        outdate(&(struct stale){.cached = &rules->ecalls[id]}, NULL);
    }
}
