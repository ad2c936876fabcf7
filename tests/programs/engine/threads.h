/* The cases with threads: part of app.c. Gates fix their order, so none depends on timing. */

enum { ROUNDS = 1500, THREADS = 4 };

static void *reader(void *key)
{
    return (void *)(intptr_t)read_key((int)(intptr_t)key);
}

static void *writer(void *key)
{
    return (void *)(intptr_t)write_key((int)(intptr_t)key, 7);
}

static pthread_t spawn(void *(*function)(void *), intptr_t argument)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, function, (void *)argument));
    return thread;
}

static intptr_t join(pthread_t thread)
{
    void *result;
    pthread_join(thread, &result);
    return (intptr_t)result;
}

static void await(const int *place, int value)
{
    while (LOAD(*place) != value) {
        usleep(200);
    }
}

static pthread_t held_at(int *gate, void *(*function)(void *), intptr_t key)
{
    STORE(*gate, GATE_ARMED);
    pthread_t thread = spawn(function, key);
    await(gate, GATE_HOLDING);
    return thread;
}

static void rides(void)
{
    read_key(1);
    write_key(1, 7);
    show("early", LOAD(board.sets));
    show("value", join(spawn(reader, 1)));
}

static void waits(void)
{
    write_key(1, 7);
    pthread_t carrier = held_at(&board.early_gate, reader, 2), other = spawn(reader, 1);
    usleep(20000); /* only gives a wrong engine its chance */
    show("early", LOAD(board.gets));
    STORE(board.early_gate, GATE_OPEN);
    join(carrier);
    show("value", join(other));
}

static void blocked_carrier(void)
{
    write_key(1, 7);
    pthread_t carrier = held_at(&board.get_gate, reader, 2);
    show("value", read_key(1));
    STORE(board.get_gate, GATE_OPEN);
    join(carrier);
}

static void overlapped(void)
{
    pthread_t slow = held_at(&board.get_gate, reader, 1);
    write_key(1, 7);
    STORE(board.get_gate, GATE_OPEN);
    show("old", join(slow));
    show("value", read_key(1));
}

static void *lister(void *unused)
{
    walk_items(0);
    return unused;
}

static void overlapped_getter(void)
{
    pthread_t slow = held_at(&board.get_gate, lister, 0);
    write_key(1, 7);
    STORE(board.get_gate, GATE_OPEN);
    join(slow);
    show("value", read_key(1));
}

static void writer_in_flight(void)
{
    read_key(1);
    pthread_t slow = held_at(&board.set_gate, writer, 1);
    show("value", read_key(1));
    STORE(board.set_gate, GATE_OPEN);
    join(slow);
}

static int read_after_another_wrote(int key)
{
    join(spawn(writer, key));
    return read_key(key);
}

static void nested_after_queued(void)
{
    int answer;
    on_ocall = read_after_another_wrote;
    OK(ask_host(eid, &answer, 1));
    show("value", answer);
}

static void deadline(void)
{
    for (int i = 1; i <= 3; i++) {
        write_key(1, i);
        await(&board.sets, i);
    }
    show("sets", LOAD(board.sets));
}

/* The program's lock is all that keeps its calls apart. */
static void *locked_calls(void *seed)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int model[KEYS];
    intptr_t wrong = 0;
    for (int i = 0; i < ROUNDS; i++) {
        int key = (i / 3 + (int)(intptr_t)seed) % KEYS;
        pthread_mutex_lock(&lock);
        if (i % 3) {
            write_key(key, ++model[key]);
        } else {
            wrong += read_key(key) != model[key];
        }
        pthread_mutex_unlock(&lock);
        if (i % 50 == 1) {
            usleep(100);
        }
    }
    return (void *)wrong;
}

/* Each thread writes one key. No read may give less than what had been written before it began. */
static void *free_calls(void *own)
{
    static int finished[THREADS];
    intptr_t wrong = 0;
    for (int i = 1; i <= ROUNDS; i++) {
        int key = i % THREADS, least = LOAD(finished[key]);
        wrong += read_key(key) < least;
        if (i % 5 == 0) {
            write_key((int)(intptr_t)own, i);
            STORE(finished[(intptr_t)own], i);
        }
    }
    return (void *)wrong;
}

static void crowd(void)
{
    pthread_t threads[THREADS];
    intptr_t wrong = 0;
    for (int i = 0; i < THREADS; i++) {
        threads[i] = spawn(option ? locked_calls : free_calls, i);
    }
    for (int i = 0; i < THREADS; i++) {
        wrong += join(threads[i]);
    }
    show("wrong", wrong);
    show("overlaps", option ? LOAD(board.overlaps) : 0);
}

#define THREAD_CASES                                                                               \
    CASE(rides), CASE(waits), CASE(blocked_carrier), CASE(overlapped), CASE(overlapped_getter),    \
        CASE(writer_in_flight), CASE(nested_after_queued), CASE(deadline), CASE(crowd)
