/* Prints what the ABI does in each case. Both backends must print the same. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/wait.h>

#include "../host.h"
#include "abi_u.h"

enum { TCS_SLOTS = 4, ROUNDS = 2000 };

static sgx_enclave_id_t eid;
static pthread_barrier_t held;

int host_seed(void)
{
    return 42;
}

int host_reverse(const char *text, char *reversed, size_t size)
{
    size_t length = strlen(text);
    for (size_t i = 0; i < length; i++) {
        reversed[i] = text[length - 1 - i];
    }
    return (int)size;
}

int host_fail(void)
{
    errno = ENOSPC;
    return -1;
}

int host_nest(int depth)
{
    int result = 0;
    OK(depth > 1 ? nest(eid, &result, depth - 1) : secret(eid, &result));
    return result;
}

int host_nest_forbidden(void)
{
    return (int)nothing(eid);
}

void host_hold(void)
{
    pthread_barrier_wait(&held);
    pthread_barrier_wait(&held);
}

void host_resize_bag(struct bag *bag, size_t n)
{
    memset(bag->values, 0, bag->n * sizeof(int));
    bag->n = n;
}

void host_name(char *name)
{
    name[0] = 'x';
}

void host_errno(const char *fact)
{
    int found = errno;
    show(fact, found);
    errno = found + 1;
}

static void values(void)
{
    int64_t total;
    double weight;
    item_t item = {'a', 1.5, 0}, other = {'b', 2.5, 0};
    OK(mix(eid, &total, 1, (struct pair){20, 300}, -4, 5000.5, GREEN));
    show("mix", total);
    OK(weigh(eid, &weight, item, &other));
    show("weigh", (long long)weight);
}

static void buffers(void)
{
    int result, numbers[4] = {1, 2, 3, 4}, grid[2][2] = {{0}}, one = 7;
    triple_t triple = {0, 0, 2};
    char text[] = "hello";
    size_t length;
    OK(sum(eid, &result, numbers, 4));
    show("in", result);
    OK(sum(eid, &result, NULL, 4));
    show("null_is_null", result);
    OK(sum(eid, &result, numbers, 0));
    show("empty_is_null", result);
    OK(scribble(eid, &result, numbers, sizeof numbers));
    show("in_is_a_copy", result && numbers[0] == 1);
    OK(fill(eid, &result, numbers, 3));
    show("out_starts_zeroed", result);
    OK(increment(eid, grid, triple, &one));
    show("in_out", grid[1][1] * 100 + triple[2] * 10 + one);
    OK(shout(eid, &length, text, L"wide"));
    show("strings", strcmp(text, "Hello") == 0 ? (long long)length : -1);
}

static void deep_copies(void)
{
    int result, numbers[3] = {1, 2, 3};
    char label[] = "abc";
    struct bag bags[2] = {{3, numbers, label, numbers}, {0, numbers, NULL, NULL}};
    OK(add_bags(eid, &result, bags, 2));
    show("deep_in", result);
    OK(resize_bag(eid, bags, 2));
    show("deep_shortened", bags->n == 2 && bags->values == numbers ? numbers[1] + numbers[2] : -1);
    show("deep_lengthened", resize_bag(eid, bags, 3));
    OK(address_of(eid, (void **)&bags[1].label, 0));
    show("deep_member_inside", add_bags(eid, &result, &bags[1], 1));
    OK(send_bag(eid, &result, 2));
    show("deep_ocall", result);
    OK(send_bag(eid, &result, 4));
    show("deep_ocall_lengthened", -result);
    OK(ask_name(eid, &result));
    show("constant_size", result);
}

static void bad_pointers(void)
{
    static const char *const places[] = {"pointer_to_data", "pointer_to_heap", "pointer_to_stack"};
    int result, numbers[4] = {0};
    void *inside;
    for (int i = 0; i < 3; i++) {
        OK(address_of(eid, &inside, i));
        show(places[i], sum(eid, &result, inside, 1));
    }
    OK(is_inside(eid, &result, inside, 1));
    show("inside", result);
    OK(is_inside(eid, &result, numbers, sizeof numbers));
    show("outside", result);
    OK(is_inside(eid, &result, numbers, SIZE_MAX));
    show("wrapping", result);
    show("count_overflows", sum(eid, &result, numbers, SIZE_MAX / 2));
    show("partial_element", scribble(eid, &result, numbers, 5));
    show("wild_and_overflowing", fill(eid, &result, (int *)16, SIZE_MAX / 4));
    show("wild_and_no_enclave", sum(0, &result, (int *)16, 1));
}

static void ocalls(void)
{
    static const char *const cases[] = {"ocall", "ocall_outside_pointer", "ocall_errno",
                                        "nested_not_allowed"};
    int result;
    char outside[8];
    for (int i = 0; i < 4; i++) {
        OK(call_out(eid, &result, i, outside));
        show(cases[i], result);
    }
    OK(nest(eid, &result, 3));
    show("nested", result);
    show("private_as_root", secret(eid, &result));
}

static void errnos(void)
{
    int inside;
    errno = EDOM;
    OK(keep_errno(eid, &inside));
    show("errno_after_ecall", errno);
    show("errno_inside", inside);
}

static void *count_many(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        OK(count_up(eid, NULL));
    }
    return unused;
}

static void *hold_tcs(void *unused)
{
    OK(hold(eid));
    return unused;
}

static void threads(void)
{
    pthread_t workers[TCS_SLOTS];
    int result;
    for (int i = 0; i < TCS_SLOTS; i++) {
        pthread_create(&workers[i], NULL, count_many, NULL);
    }
    for (int i = 0; i < TCS_SLOTS; i++) {
        pthread_join(workers[i], NULL);
    }
    OK(count_up(eid, &result));
    show("mutex", result);

    pthread_barrier_init(&held, NULL, TCS_SLOTS + 1);
    for (int i = 0; i < TCS_SLOTS; i++) {
        pthread_create(&workers[i], NULL, hold_tcs, NULL);
    }
    pthread_barrier_wait(&held);
    show("out_of_tcs", nothing(eid));
    pthread_barrier_wait(&held);
    for (int i = 0; i < TCS_SLOTS; i++) {
        pthread_join(workers[i], NULL);
    }
}

static void lifetime(void)
{
    int result, status;
    sgx_enclave_id_t second = open_enclave();
    OK(count_up(second, &result));
    show("second_enclave_is_fresh", result);
    OK(sgx_destroy_enclave(second));
    show("destroyed", nothing(second));
    show("unknown_id", sgx_ecall(eid, 1000, NULL, NULL));
    show("negative_id", sgx_ecall(eid, -1, NULL, NULL));
    show("missing_struct", sgx_ecall(eid, 0, NULL, NULL));
    show("missing_file", sgx_create_enclave("/no/such/file", 1, NULL, NULL, &second, NULL));
    fflush(stdout);
    if (fork() == 0) {
        _exit((int)nothing(eid));
    }
    wait(&status);
    show("after_fork", WEXITSTATUS(status));
}

static void overrun(void)
{
    show("before", nothing(eid));
    setenv("MOCK_STACK_OVERRUN", "1", 1);
    show("overrun", nothing(eid));
    show("afterwards", nothing(eid));
}

int main(int argc, char **argv)
{
    int seed;
    eid = open_enclave();
    if (argc > 1 && strcmp(argv[1], "overrun") == 0) {
        overrun();
        return 0;
    }
    OK(constructed(eid, &seed));
    show("constructor_ocall", seed);
    values();
    buffers();
    deep_copies();
    bad_pointers();
    ocalls();
    errnos();
    threads();
    lifetime();
    OK(sgx_destroy_enclave(eid));
    return 0;
}
