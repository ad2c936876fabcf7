/* What the engine keeps of an answer, and where. */
#include "guards.h"

enum { SECRET = 32, HALF = SECRET / 2, LARGEST_MAPPING = 1 << 22 };

/* In the small mappings that core dumps leave out. The large ones are the sanitizers'. */
__attribute__((no_sanitize("address", "thread"))) static int copies(uint32_t slot)
{
    char line[512];
    const char *from = NULL, *to = NULL;
    int n = 0;
    FILE *maps = fopen("/proc/self/smaps", "r");
    REQUIRE(maps != NULL);
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-') {
            from = (const char *)start;
            to = (const char *)strtoul(rest + 1, &rest, 16);
            to = !strncmp(rest, " rw-p", 5) && to - from <= LARGEST_MAPPING ? to : from;
        } else if (!strncmp(line, "VmFlags:", 8) && strstr(line, " dd")) {
            for (const volatile char *bytes = from; bytes && bytes + SECRET <= to; bytes++) {
                uint32_t i = HALF; /* a freed block's start may have been overwritten anyway */
                while (i < SECRET && bytes[i] == (char)('A' + slot * i % 26)) {
                    i++;
                }
                n += i == SECRET;
            }
        }
    }
    fclose(maps);
    return n;
}

static void use_secret(uint32_t slot)
{
    char plain[SECRET];
    OK(unseal(eid, slot, plain));
    explicit_bzero(plain, sizeof plain);
}

static void an_answer_is_in_no_core_dump_and_is_wiped_when_it_is_dropped(void)
{
    use_secret(3);
    use_secret(3);
    REQUIRE(crossings == 1 && copies(3) == 1);
    use_secret(7);
    REQUIRE(copies(3) == 0 && copies(7) == 1);
    OK(sgx_destroy_enclave(eid));
    REQUIRE(copies(7) == 0);
}

static void a_queued_buffer_is_wiped_when_its_call_has_run(void)
{
    char plain[SECRET] = "";
    OK(absorb(eid, plain, SECRET));
    OK(unseal(eid, 5, plain));
    use_secret(9);
    OK(absorb(eid, plain, SECRET));
    explicit_bzero(plain, sizeof plain);
    REQUIRE(copies(5) == 1);
    get(0);
    REQUIRE(copies(5) == 0);
}

const struct named_case secret_cases[] = {
    CASE(an_answer_is_in_no_core_dump_and_is_wiped_when_it_is_dropped),
    CASE(a_queued_buffer_is_wiped_when_its_call_has_run),
    {NULL, NULL},
};
