/* Makes room for the getters' answers, and stores them afterwards. */
#include "prefetch.h"

enum { MAX_ANSWER_BYTES = 1 << 28 };

static void measure_list(struct fetch *fetch)
{
    const struct call *call = fetch->trigger;
    const struct edl_field *field = &call->fields[fetch->prefetch->list - 1];
    fetch->list = edl_pointer(field, call->ms);
    fetch->width = field->size.number;
    uint64_t capacity = edl_buffer_size(call->fields, field, call->ms) / fetch->width;
    fetch->room = capacity < fetch->prefetch->most ? capacity : fetch->prefetch->most;
}

static void add_fetch(const struct fold *fold, struct trip *trip, const struct call *call, size_t n)
{
    const struct fold_plan *plan = fold->setup.plan;
    const struct fold_prefetch *prefetch = &call->rule->prefetch;
    if (!prefetch->getters.n || !fold_is_on(fold, prefetch->owner) || prefetch_of(trip, call)) {
        return;
    }
    struct fetch fetch = {call, prefetch, FOLD_ITEMS(plan, prefetch->getters), n,
                          .starts = {trip->answers.size}};
    if (prefetch->list) {
        measure_list(&fetch);
    }
    for (size_t g = 0; g < prefetch->getters.n; g++) {
        const struct fold_operand *arguments = FOLD_ITEMS(plan, fetch.getters[g].arguments);
        size_t row = FETCH_UNIT;
        for (size_t i = 0; i < fetch.getters[g].arguments.n; i++) {
            row += arguments[i].kind == FOLD_BUFFER ? fetch_stride(&arguments[i]) : 0;
        }
        fetch.starts[g + 1] = fetch.starts[g] + fetch_rows(&fetch, g) * row;
    }
    size_t size = fetch.starts[prefetch->getters.n], at = trip->fetches.size;
    if (size <= MAX_ANSWER_BYTES && bytes_resize(&trip->answers, size) &&
        bytes_resize(&trip->fetches, at + sizeof fetch)) {
        memcpy(trip->fetches.data + at, &fetch, sizeof fetch);
    }
}

void prefetch_prepare(const struct fold *fold, struct trip *trip)
{
    trip->fetches.size = trip->answers.size = trip->n_elements = 0;
    for (const struct queued *queued = trip->queue.first; queued; queued = queued->next) {
        add_fetch(fold, trip, &queued->call, trip->queue.n);
    }
    if (trip->entry && !trip->is_nested && fold_fits(fold, &trip->call)) {
        add_fetch(fold, trip, &trip->call, 1);
    }
}

const struct fetch *prefetch_of(const struct trip *trip, const struct call *call)
{
    for (size_t at = 0; at < trip->fetches.size; at += sizeof(struct fetch)) {
        const struct fetch *fetch = (const struct fetch *)(trip->fetches.data + at);
        if (fetch->trigger->id == call->id &&
            (fetch->trigger == &trip->call) == (call == &trip->call)) {
            return fetch;
        }
    }
    return NULL;
}

/* What the graph knew in one round. */
struct round {
    struct trip *trip;
    const struct fetch *fetch;
    const struct call *trigger;
    size_t row;
    int64_t result, element, answers[MAX_GETTERS];
};

static int64_t number_of(const struct round *round, const struct fold_operand *operand)
{
    switch (operand->kind) {
    case FOLD_ELEMENT:
        return round->element;
    case FOLD_ANSWER:
        return round->answers[operand->value];
    case FOLD_COLUMN:
        return operand->value == FOLD_RESULT ? round->result
                                             : call_number(round->trigger, operand->value);
    default:
        return operand->value;
    }
}

/* The graph does not say, so this follows from the same guards. */
static bool has_run(const struct fold *fold, const struct round *round, size_t g)
{
    const struct fold_getter *getter = &round->fetch->getters[g];
    const struct fold_guard *guards = FOLD_ITEMS(fold->setup.plan, getter->guards);
    for (size_t i = 0; i < getter->guards.n; i++) {
        int64_t left = number_of(round, &guards[i].operand), right = guards[i].value;
        if (!(bool[]){left == right, left != right, left < right, left >= right}[guards[i].test]) {
            return false;
        }
    }
    return true;
}

/* Makes up the struct that the program would have passed. */
static void store_answer(struct fold *fold, struct round *round, size_t g)
{
    const struct fetch *fetch = round->fetch;
    const struct fold_getter *getter = &fetch->getters[g];
    const struct fold_operand *operands = FOLD_ITEMS(fold->setup.plan, getter->arguments);
    const unsigned char *array = round->trip->answers.data + fetch->starts[g];
    uint64_t ms[1 + HOTCALL_MAX_ARGUMENTS];
    struct call call = call_of(fold, (int)getter->ecall, ms);
    round->answers[g] = __atomic_load_n((const int64_t *)array + round->row, __ATOMIC_RELAXED);
    call_set_result(&call, (uint64_t)round->answers[g]);
    array += FETCH_UNIT * fetch_rows(fetch, g);
    for (size_t i = 0; i < getter->arguments.n; i++) {
        int64_t word = number_of(round, &operands[i]);
        if (operands[i].kind == FOLD_BUFFER) {
            word = (intptr_t)(array + fetch_stride(&operands[i]) * round->row);
            array += fetch_stride(&operands[i]) * fetch_rows(fetch, g);
        }
        memcpy((char *)ms + call.fields[i].offset, &word, call.fields[i].width);
    }
    if (call_key(&call, &fold->key)) {
        answers_check(fold, round->trip, &call, &fold->key, false);
        answers_store(fold, round->trip, &call, &fold->key, fetch->prefetch->owner);
    }
}

static void store_round(struct fold *fold, struct round *round, size_t first, size_t end)
{
    for (size_t g = first; g < end; g++) {
        if (has_run(fold, round, g)) {
            store_answer(fold, round, g);
        }
    }
}

void prefetch_store(struct fold *fold, struct trip *trip, const struct call *trigger, size_t row,
                    uint64_t result)
{
    const struct fetch *fetch = prefetch_of(trip, trigger);
    if (!fetch) {
        return;
    }
    struct round round = {trip, fetch, trigger, row, .result = (int64_t)result};
    store_round(fold, &round, 0, fetch->prefetch->n_once);
    for (round.row = 0; fetch->room && round.row < trip->n_elements; round.row++) {
        round.element = 0;
        memcpy(&round.element, (const char *)fetch->list + round.row * fetch->width, fetch->width);
        store_round(fold, &round, fetch->prefetch->n_once, fetch->prefetch->getters.n);
    }
}
