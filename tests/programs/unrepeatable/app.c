#include "../host.h"
#include "unrepeatable_u.h"

enum { ROUNDS = 20 };

static sgx_enclave_id_t eid;
static int memory;

uint64_t ask_peer(uint64_t nonce)
{
    return nonce + 1;
}

void send_to_peer(uint64_t value)
{
    (void)value;
}

int *map_as_result(void)
{
    return &memory;
}

void map_as_output(int **mapped)
{
    *mapped = &memory;
}

uint64_t map_as_number(void)
{
    return (uintptr_t)&memory;
}

void *stream_new(void)
{
    return stdout;
}

void stream_flush(void *stream)
{
    fflush(stream);
}

/* Makes calls that a plan can fold. */
static void limits(void)
{
    int sum = 0;
    for (int i = 0; i < ROUNDS; i++) {
        int value = 0;
        OK(limit(eid, &value, i % 2));
        sum += value;
    }
    show("limits", sum);
}

static void forward_all(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        int result = 0;
        OK(forward(eid, &result, i));
        REQUIRE(result == 0);
    }
    limits();
}

static void tls(void)
{
    OK(shake_hands(eid, NULL));
    forward_all();
}

static void attestation(void)
{
    uint64_t nonce = 0;
    OK(challenge(eid, &nonce));
    OK(respond(eid, NULL, nonce + 1));
    forward_all();
}

static void only_sealing(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        uint64_t blob[2];
        OK(seal(eid, 7, blob));
    }
}

static void sealing(void)
{
    uint64_t blob[2], secret = 0;
    OK(seal(eid, 7, blob));
    OK(unseal(eid, &secret, blob));
    show("secret", (long long)secret);
    limits();
}

static void mostly_sealing(void)
{
    only_sealing();
    only_sealing();
    limits();
}

static void use_file(int way)
{
    OK(open_file(eid, NULL, way));
    OK(write_file(eid, NULL, 5));
    limits();
}

static void memory_as_result(void)
{
    use_file(0);
}

static void memory_as_output(void)
{
    use_file(1);
}

static void memory_as_number(void)
{
    use_file(2);
}

static void opaque_pointer(void)
{
    OK(open_stream(eid));
    limits();
}

static void random_ocall(void)
{
    OK(log_nonce(eid));
    limits();
}

static void random_count(void)
{
    OK(retry_at_random(eid));
    limits();
}

static void patient_peer(void)
{
    OK(wait_for_peer(eid));
    limits();
}

static void keys_from_input(void)
{
    for (int key = getchar(); key != EOF; key = getchar()) {
        int value = 0;
        OK(limit(eid, &value, key));
        show("limit", value);
    }
}

static void noisy(void)
{
    uint64_t blob[2];
    OK(seal(eid, 7, blob));
    printf("iv %016llx\n", (unsigned long long)blob[0]);
    limits();
    for (int i = 0; i < 2; i++) {
        int total = 0;
        OK(open_file(eid, NULL, 0));
        OK(write_file(eid, &total, 5));
        show("total", total);
    }
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {CASE(tls),
                                              CASE(attestation),
                                              CASE(only_sealing),
                                              CASE(sealing),
                                              CASE(mostly_sealing),
                                              CASE(memory_as_result),
                                              CASE(memory_as_output),
                                              CASE(memory_as_number),
                                              CASE(opaque_pointer),
                                              CASE(random_ocall),
                                              CASE(random_count),
                                              CASE(keys_from_input),
                                              CASE(patient_peer),
                                              CASE(noisy),
                                              {NULL, NULL}};
    eid = open_enclave();
    run_case(cases, argc, argv);
    return 0;
}
