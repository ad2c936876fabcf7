/* The cases with one thread: part of app.c. */

static void keyed(void)
{
    int sum = 0;
    for (int round = 0; round < 10; round++) {
        write_key(1, round);
        sum += read_key(1) + read_key(1) + read_key(2);
    }
    show("sum", sum);
    show("gets", board.gets);
}

static void copied(void)
{
    char text[8] = "a", more[] = "0123", got[32];
    size_t n;
    for (int i = 0; i < 4; i++, text[0]++, more[0]++) {
        OK(append(eid, text, i == 2 ? NULL : more, i == 2 ? 0 : 4, (struct span){0, i}));
    }
    OK(journal(eid, &n, got, sizeof got));
    show(got, (long long)n);
}

static void opaque(void)
{
    int key = 1, first, second;
    write_key(2, 7);
    OK(peek(eid, &first, &key));
    key = 2;
    OK(peek(eid, &second, &key));
    show("difference", second - first);
    OK(peek(eid, &first, NULL));
    OK(peek(eid, &first, NULL));
}

sgx_status_t hotcall_enter(sgx_enclave_id_t enclave, void *request); /* not in the EDL */

static void unknown(void)
{
    read_key(1);
    write_key(2, 7);
    OK(hotcall_enter(eid, NULL));
    show("sets", board.sets);
    read_key(1);
    show("gets", board.gets);
}

static uint64_t make_item(int value)
{
    uint64_t item;
    OK(item_new(eid, &item, value));
    return item;
}

static long long walk_items(size_t capacity)
{
    uint64_t list[ITEMS];
    long long sum = 0;
    int n, hidden, value;
    OK(item_list(eid, &n, capacity ? list : NULL, capacity));
    for (int i = 0; i < n && (size_t)i < capacity; i++) {
        char name[16] = "to be wiped out";
        OK(item_is_hidden(eid, &hidden, list[i]));
        if (!hidden) {
            OK(item_name(eid, &value, list[i], name));
            sum += value + name[0] * (long long)strlen(name) + name[14];
        }
    }
    return sum;
}

static void listed(void)
{
    for (int i = 1; i <= 20; i++) {
        make_item(i % 4 ? i : -i);
    }
    show("sum", walk_items(0) + walk_items(5) + walk_items(ITEMS));
    show("misuses", board.misuses);
}

static void reused(void)
{
    char name[16];
    int value;
    uint64_t item = make_item(5);
    walk_items(ITEMS);
    OK(item_free(eid, item));
    REQUIRE(make_item(6) == item);
    OK(item_name(eid, &value, item, name));
    show("value", value);
}

static void late(void)
{
    write_key(-1, 0);
    write_key(1, 5);
    show("value", read_key(1));
    show("result", write_key(-1, 0));
}

static void counter(void)
{
    int value = 0;
    for (int i = 0; i < 5; i++) {
        OK(tick(eid, &value));
    }
    show("ticks", value);
}

static int count_ocall(int key)
{
    show("ocall", key);
    return 0;
}

static void with_ocall(void)
{
    int answer;
    on_ocall = count_ocall;
    for (int i = 0; i < 6; i++) {
        OK(ask_host(eid, &answer, i % 2));
    }
}

static int write_inside(int key)
{
    return write_key(key, read_key(key) + 1);
}

static void nested(void)
{
    int answer;
    on_ocall = write_inside;
    read_key(1);
    OK(ask_host(eid, &answer, 1));
    show("value", read_key(1));
}

static void endings(void)
{
    int status, value;
    read_key(2);
    write_key(1, 1);
    if (!fork()) {
        /* Only Intel's simulation takes the enclave from a child. */
        sgx_status_t got = get(eid, &value, 1);
        _exit(board.sets == 1 && (got ? got == SGX_ERROR_ENCLAVE_LOST : value == 1) ? 0 : 1);
    }
    wait(&status);
    show("child", status);
    write_key(1, 2);
    read_key(1);
    write_key(3, 2);
    OK(sgx_destroy_enclave(eid));
    show("sets", board.sets);
    show("destroyed", get(eid, &value, 1));
    start();
    show("fresh", read_key(1) + read_key(1));
    show("gets", board.gets);
    on_ocall = count_ocall;
    fflush(stdout);
    OK(tell_host(eid, 9));
    exit(option);
}

/* Behind the back of any preloaded library, as a power cut would. */
static void lost(void)
{
    Dl_info urts;
    int value;
    read_key(2);
    write_key(1, 1);
    REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "sgx_oc_cpuidex"), &urts));
    __typeof__(dlsym) *libcs_dlsym = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"); /* not hooked */
    void *destroy = libcs_dlsym(dlopen(urts.dli_fname, RTLD_LAZY), "sgx_destroy_enclave");
    OK(((__typeof__(sgx_destroy_enclave) *)destroy)(eid));
    show("told", get(eid, &value, 1) != SGX_SUCCESS && get(eid, &value, 2) != SGX_SUCCESS);
    start();
    show("fresh", read_key(1) + read_key(1));
    show("gets", board.gets);
}

static unsigned draw(unsigned limit)
{
    static uint64_t state;
    state = (state + (uint64_t)option) * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33) % limit;
}

static long long any_call(void)
{
    char text[40] = {(char)('a' + draw(3))};
    int key = (int)draw(KEYS), value = 0;
    struct span span;
    size_t n;
    switch (draw(16)) {
    case 0 ... 2:
        return write_key(key, (int)draw(3));
    case 3:
        return append(eid, text, "xyz", 3, (struct span){0, key % 3});
    case 4:
        OK(journal(eid, &n, text, 32 + key % 2));
        return (long long)n + text[key];
    case 5:
        OK(twist(eid, text));
        return text[0];
    case 6:
        OK(extent(eid, &span));
        return span.first + span.end;
    case 7:
        return (long long)make_item(key % 3 ? key : -1);
    case 8:
        return item_free(eid, 1 + key);
    case 9:
        return walk_items(4 * (size_t)key);
    case 10:
        OK(key % 2 ? ask_host(eid, &value, key % 3) : tell_host(eid, key));
        return value;
    default:
        return read_key(key);
    }
}

static void at_random(void)
{
    unsigned long long digest = 0;
    for (int i = 0; i < 1500; i++) {
        digest = digest * 31 + (unsigned long long)any_call();
    }
    show("digest", (long long)digest);
    show("misuses", board.misuses);
}

#define ALONE_CASES                                                                                \
    CASE(keyed), CASE(copied), CASE(opaque), CASE(unknown), CASE(listed), CASE(reused),            \
        CASE(late), CASE(counter), CASE(with_ocall), CASE(nested), CASE(endings), CASE(lost),      \
        CASE(at_random)
