"""OCalls on files, as a first port writes them. They are answered ahead, posted or made hot."""

from differential.generator.text import code
from differential.registry import ecall_twist, scene

_SIZE_OF = """
    struct stat found;
    if (stat(path, &found)) return -1;
    *size = found.st_size;
    return 0;
"""


def _declare_size_of(part, name):
    """The function leaves `size` alone if the file is missing."""
    declaration = f"int {name}([in, string] const char *path, [in, out] uint64_t *size)"
    part.ocall(declaration, _SIZE_OF, "propagate_errno")


def _ask_for_size(name, path):
    """Returns a block of the enclave's C that mixes all of the answer into `value`."""
    asking = """
        {
            int failed = 0;
            uint64_t size = value;
            $name(&failed, $path, &size);
            value = mix(mix(value, size), failed ? errno : 0);
        }
    """
    return code(asking, name=name, path=path)


@scene(0.35)
def file_records(block):
    """The questions mostly repeat, while the enclave and the host change what they are about."""
    part, random = block.part, block.random
    _declare_size_of(part, "size_of")
    part.ocall(
        "int write_at(int file, [in, size=size] const uint8_t *bytes, size_t size, long offset)",
        "return pwrite(file, bytes, size, offset);",
        "propagate_errno",
    )
    part.ocall("void cut(int file, long size)", 'if (ftruncate(file, size)) show("uncut", errno);')
    part.ocall("int may_read([in, string] const char *path)", "return access(path, R_OK);")
    steps = [
        _ask_for_size("size_of", '"records"'),
        _ask_for_size("size_of", '"records.lock"'),
        'may_read(&outcome, "records.lock");\nvalue = mix(value, outcome);',
        "if (key % 11 == 5) cut(file, key);\n" + _ask_for_size("size_of", '"records"'),
    ]
    writing = """
        for (int i = 0; i < $n; i++) {
            fill(record, sizeof record, value);
            write_at(&outcome, key % 13 == 7 ? -1 : file, record, sizeof record, key + 5 * i);
            value = mix(value, outcome < 0 ? errno : outcome);
        }
    """
    steps = [*random.sample(steps, random.randint(2, 4)), code(writing, n=random.choice([1, 6]))]
    random.shuffle(steps)
    opening = "uint64_t value = key;\nuint8_t record[12];\nint outcome = 0;"
    body = "\n".join([opening, *steps, "return value;"])
    store = part.enclave.add_written("uint64_t store_record(uint8_t key, int file)", body)

    block.add('int records = open("records", O_RDWR | O_CREAT, 0600);\nrequire(records >= 0);')
    with block.loop() as loop:
        loop.call(store, key=loop.index, file="records")
        loop.pause()
        with loop.every(random.randint(7, 15)) as seldom:
            seldom.add('if (unlink("records.lock")) close(creat("records.lock", 0600));')
    block.add("close(records);")


@ecall_twist(0.12)
def asks_about_journal(part, ecall):
    """The host's own prints may make this file, and lengthen it, between the calls."""
    _declare_size_of(part, "size_of_journal")
    ecall.checks.append(_ask_for_size("size_of_journal", '"journal"'))
    ecall.hints.clear()


@ecall_twist(0.1)
def appends_to_file(part, ecall):
    """Opening a file may block, so this is posted only while the process has one thread."""
    appending = """
        FILE *file = fopen("appended", "a");
        if (!file) return;
        fprintf(file, "%llx\\n", (unsigned long long)entry);
        fclose(file);
    """
    part.ocall("void append_entry(uint64_t entry)", appending)
    _declare_size_of(part, "size_of_appended")
    ecall.checks.append("if (value % 8 == 0) append_entry(value);")
    ecall.checks.append(_ask_for_size("size_of_appended", '"appended"'))
    ecall.hints.clear()
