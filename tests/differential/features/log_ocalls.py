"""OCalls that only log, which are posted, or held while a bundle runs ahead."""

from differential.generator.text import code
from differential.registry import ecall_twist, interlude, part_twist, scene

_PRINT_LINE = 'printf("%s %llx\\n", text ? text : "no text", (unsigned long long)about);'


def _declare_log(part, name):
    """Declares `NAME(text, about)`, which may flush, and so keep its line through a crash."""
    if part.first_time(name):
        flush = "\nfflush(stdout);" if part.random.random() < 0.6 else ""
        part.ocall(
            f"void {name}([in, string] const char *text, uint64_t about)", _PRINT_LINE + flush
        )


def _add_logging(ecall, statements):
    """The call depends on nothing more than before, so what its hints say of the state holds."""
    ecall.checks.append(statements)
    ecall.hints.pop("idempotent", None)


@scene(0.3)
def logged_updates(block):
    part, random = block.part, block.random
    _declare_log(part, "log_update")
    with block.loop() as loop, loop.perhaps_in_function() as body:
        for _ in range(random.randint(1, 2)):
            ecall = part.ecall(random.choice(["setter", "updater"]), only_key=True)
            when = random.choice(["", "", "if (value % 3) "])
            _add_logging(ecall, f'{when}log_update("{ecall.name}", value);')
            body.call(ecall)
            if random.random() < 0.5:
                body.add('show("between", sum);')
            body.pause()


@ecall_twist(0.25)
def logs_every_call(part, ecall):
    _declare_log(part, "log_call")
    _add_logging(ecall, 'log_call(value % 7 ? "called" : value % 2 ? "" : NULL, value);')


@ecall_twist(0.12)
def logs_then_aborts(part, ecall):
    _declare_log(part, "log_last")
    fails = part.rarely(ecall, "dies", one_in=7, ends_program=True)
    dying = f'if ({fails}) {{\n    log_last("dying", value);\n    abort();\n}}'
    _add_logging(ecall, f'log_last("alive", value);\n{dying}')
    ecall.hints.clear()


@ecall_twist(0.1)
def logs_buffers(part, ecall):
    """A buffer may be null, empty or too large, and several may fill the queue."""
    body = 'show(bytes ? "bytes" : "no bytes", bytes ? digest(bytes, size) : size);'
    part.ocall("void log_bytes([in, size=size] const uint8_t *bytes, size_t size)", body)
    part.enclave.declarations.append("static const uint8_t plenty[70000] = {1, 2, 3, 4, 5, 6};")
    logging = """
        log_bytes(value % 5 ? plenty + value % 4 : NULL, value % 19);
        for (int n = $floods ? 6 : 0; n > 0; n--) log_bytes(plenty, n * 11001);
    """
    _add_logging(ecall, code(logging, floods=part.rarely(ecall, "floods", one_in=61)))


@interlude(0.1)
def errno_from_log(block):
    """The OCall finds the errno that the host set, and the host the one that the OCall left."""
    part = block.part
    body = 'int found = errno;\nshow("errno", found);\nerrno = found + step;'
    part.ocall("void log_errno(uint8_t step)", body)
    ecall = part.enclave.add_written("void pass_errno(uint8_t by)", "log_errno(by);\nlog_errno(1);")
    block.add("errno = EDOM;")
    block.call(ecall)
    block.add("sum = mix(sum, errno);")


@part_twist(0.08)
def threads_log_in_turn(part):
    """Only the enclave's memory orders the two threads, and neither leaves between its turns."""
    _declare_log(part, "log_turn")
    part.enclave.declarations.append("static unsigned logged_turns;")
    part.enclave.add_written(
        "void log_in_turn(unsigned lane)",
        """
        for (int i = 0; i < 3; i++) {
            while (__atomic_load_n(&logged_turns, __ATOMIC_ACQUIRE) % 2 != lane) {}
            log_turn("turn", 2 * i + lane);
            __atomic_fetch_add(&logged_turns, 1, __ATOMIC_RELEASE);
        }
        """,
    )
    part.host(
        """
        static void *log_second(void *unused)
        {
            log_in_turn($eid, 1);
            return unused;
        }
        """,
        eid=part.enclave.id_variable,
    )
    part.after.add(
        """
        pthread_t second_logger;
        require(!pthread_create(&second_logger, NULL, log_second, NULL));
        log_in_turn($eid, 0);
        require(!pthread_join(second_logger, NULL));
        """,
        eid=part.enclave.id_variable,
    )
    part.called.add("log_in_turn")
    part.threads += 1
