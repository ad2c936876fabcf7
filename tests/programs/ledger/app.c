/* Follows its arguments: each is a verb, with one or two files. */
#include <dlfcn.h>

#include "../host.h"
#include "ledger_u.h"

void host_log(const char *text)
{
    puts(text);
}

static sgx_enclave_id_t load(const char *path)
{
    sgx_enclave_id_t eid = 0;
    OK(sgx_create_enclave(path, 1, NULL, NULL, &eid, NULL));
    return eid;
}

static sgx_enclave_id_t load_from_buffer(const char *path)
{
    static uint8_t image[8 << 20];
    sgx_enclave_id_t eid = 0;
    FILE *file = fopen(path, "rb");
    REQUIRE(file != NULL);
    size_t size = fread(image, 1, sizeof image, file);
    fclose(file);
    OK(sgx_create_enclave_from_buffer_ex(image, size, 1, &eid, NULL, 0, NULL));
    return eid;
}

static void use(sgx_enclave_id_t eid, int rounds)
{
    long sum = 0;
    for (int round = 0; round < rounds; round++) {
        int value = 0;
        if (round % 40 == 0) {
            OK(deposit(eid, &value, 1, 500));
        }
        OK(balance(eid, &value, round * round % 3));
        sum += value;
    }
    printf("sum %ld\n", sum);
}

static void attest(const char *library, const char *enclave)
{
    void *handle = dlopen(library, RTLD_NOW);
    REQUIRE(handle != NULL);
    ((void (*)(const char *))dlsym(handle, "attest"))(enclave);
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        const char *verb = argv[i], *file = argv[i + 1];
        if (strcmp(verb, "busy") == 0) {
            use(load(file), 400);
        } else if (strcmp(verb, "idle") == 0) {
            use(load(file), 100);
        } else if (strcmp(verb, "buffer") == 0) {
            use(load_from_buffer(file), 400);
        } else if (strcmp(verb, "replace") == 0) {
            sgx_enclave_id_t eid = load(file);
            REQUIRE(rename(argv[++i + 1], file) == 0);
            use(eid, 400);
        } else if (strcmp(verb, "attest") == 0) {
            attest(file, argv[++i + 1]);
        } else {
            sgx_enclave_id_t eid = load(file);
            puts("ready");
            fflush(stdout);
            while (getchar() != EOF) {
                use(eid, 400);
                fflush(stdout);
            }
        }
    }
    return 0;
}
