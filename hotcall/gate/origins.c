/* The arguments with which each handle was created, for the writers that name only the handle.
 *
 * A creator has one place for each handle, which a later one may take. A handle that has lost its
 * place, or never had one, only makes its writers drop more. */
#include "keys.h"

enum { PLACES = 1 << 14 };

struct origin {
    uint64_t era;     /* it counts only if this is the rules' */
    uint64_t words[]; /* the first is the handle */
};

static size_t origin_size(const struct ecall *creator)
{
    return sizeof(struct origin) + creator->n_words * sizeof(uint64_t);
}

static struct origin *place_of(const struct ecall *creator, uint64_t handle)
{
    uint64_t number = term(handle, factor_for(0, true)) >> 32;
    return (struct origin *)(creator->origins + number % PLACES * origin_size(creator));
}

void hotcall_origins_open(struct ecall *creator)
{
    if (!creator->origins) {
        creator->origins = calloc(PLACES, origin_size(creator));
    }
}

static const uint64_t *find(const struct ecall *creator, uint64_t handle)
{
    const struct origin *origin = creator->origins && handle ? place_of(creator, handle) : NULL;
    bool is_its = origin && origin->era == creator->rules->era && origin->words[0] == handle;
    return is_its ? origin->words : NULL;
}

/* A creator that is in flight may have given an old handle a new origin. */
const uint64_t *hotcall_origins_find(const struct ecall *creator, uint64_t handle)
{
    return creator->rules->n_writers ? NULL : find(creator, handle);
}

void hotcall_origins_end(const struct stale *ending, const uint64_t *words)
{
    if (!ending->handle) {
        ending->creator->rules->era++;
    } else if (find(ending->creator, words[ending->handle])) {
        place_of(ending->creator, words[ending->handle])->words[0] = 0;
    }
}

void hotcall_origins_note(const struct ecall *ecall, const uint64_t *words, bool was_alone)
{
    const struct ecall *creator = ecall->creator;
    if (!creator->origins || !words[0]) {
        return;
    }
    const uint64_t *inherited = ecall->parent ? find(creator, words[ecall->parent]) : NULL;
    const uint64_t *known = ecall == creator ? words : inherited;
    struct origin *origin = place_of(creator, words[0]);
    for (unsigned word = 1; known && word < creator->n_words; word++) {
        origin->words[word] = known[word];
    }
    origin->era = creator->rules->era;
    origin->words[0] = known && was_alone ? words[0] : 0;
}
