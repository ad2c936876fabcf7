"""Secrets, which must get into no plan or patch, and must not outlive their enclave."""

from differential.generator.parameters import integer
from differential.registry import ecall_twist, ending, interlude

# It reads through /proc, since another thread may unmap a range. The stack is left out: the loader
# saves registers there, whatever they hold.
_SEARCH = """
    static int holds_secret(int memory, unsigned long from, unsigned long to)
    {
        uint8_t page[4096];
        for (; from < to && pread(memory, page, sizeof page, from) > 0; from += sizeof page) {
            for (size_t start = 0; start + 16 <= sizeof page; start++) {
                size_t i = 0;
                while (i < 16 && page[start + i] == 'A' + (3 + 7 * (16 + i)) % 26) i++;
                if (i == 16) return 1;
            }
        }
        return 0;
    }

    static int secret_lingers(void)
    {
        char line[4200], mode[8];
        unsigned long from, to;
        int found = 0, memory = open("/proc/self/mem", O_RDONLY);
        FILE *maps = fopen("/proc/self/maps", "r");
        require(memory >= 0 && maps);
        while (fgets(line, sizeof line, maps)) {
            require(sscanf(line, "%lx-%lx %7s", &from, &to, mode) == 3);
            if (mode[1] == 'w' && !strstr(line, "[stack]")) found |= holds_secret(memory, from, to);
        }
        return found;
    }
"""


@ecall_twist(0.12)
def secret_argument(_part, ecall):
    ecall.parameters.append(integer("pin", "uint64_t", argument="input_secret"))


@interlude(0.06)
def secret_follows_a_write(block):
    """To fetch this answer with the write, a rewrite would need the secret as a constant."""
    part = block.part
    getter = part.plain_ecall("getter", only_key=True)
    secret_argument(part, getter)
    block.call(part.plain_ecall("updater", only_key=True), key=block.index)
    block.call(getter, key=block.index)


@ending(0.06)
def wiped_secret(block):
    """The host wipes each copy that it gets, and then searches its own memory."""
    block.part.enclave.add_written(
        "void unseal(int slot, [out, size=32] char *plain)",
        "for (int i = 0; i < 32; i++) plain[i] = 'A' + ((slot & 7) + 7 * i) % 26;",
    )
    block.part.host(_SEARCH)
    block.add("""
        char plain[32];
        for (int i = 0; i < 40; i++) {
            check(unseal(eid, 3, plain));
            explicit_bzero(plain, sizeof plain);
        }
        sgx_destroy_enclave(eid);
        show("secret lingers", secret_lingers());
    """)
