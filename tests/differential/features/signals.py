"""Signal handlers that make ECalls or end the program.

Intel's simulation mode runs a handler with the enclave's thread-local storage, so the features
that interrupt an ECall need the embedded simulator.
"""

from differential.features.scenes import isolated_part
from differential.generator.block import Block
from differential.generator.text import function
from differential.registry import context, ending, interlude, setting

_START_TIMER = """
    static void set_timer(long microseconds)
    {
        struct itimerval every = {{0, microseconds}, {0, microseconds}};
        require(!setitimer(ITIMER_REAL, &every, NULL));
    }
"""


def _handler(part, name, statements):
    body = ["uint64_t sum = number;", *statements, 'show("handled", sum);']
    part.host_code.append(function(f"static void {name}(int number)", body))


@context(0.06)
def inside_handler(block, part):
    """A handler that `raise` calls may do anything."""
    _handler(block.part, "run_in_handler", [f"sum = mix(sum, {part.run});"])
    block.add("signal(SIGUSR1, run_in_handler);\nraise(SIGUSR1);")
    block.add(f"sum = mix(sum, {part.run});")


@interlude(0.07)
def raised_writer(block):
    handler = Block(block.part)
    handler.call(block.part.plain_ecall("setter"))
    _handler(block.part, "write_in_handler", handler.lines)
    block.part.before.add("signal(SIGUSR2, write_in_handler);")
    with block.every(5) as seldom:
        seldom.add("raise(SIGUSR2);")


@setting(0.07, needs_simulator=True)
def timer_makes_ecalls(program):
    """A tick inside an ECall is refused. The enclave must have counted all the others."""
    main, enclave = program.main, program.enclave
    interrupted = isolated_part(program, "interrupted")
    enclave.declarations.append("static uint64_t ticks;")
    enclave.add_written("void count_tick(void)", "ticks++;")
    counted = enclave.add_written("uint64_t counted_ticks(void)", "return ticks;").name
    main.part.host(_START_TIMER)
    main.part.host("""
        static volatile sig_atomic_t ticks_seen, ticks_accepted;

        static void on_tick(int number)
        {
            (void)number;
            ticks_seen = ticks_seen + 1;
            if (count_tick(eid) == SGX_SUCCESS) ticks_accepted = ticks_accepted + 1;
        }
    """)
    main.add(
        """
        signal(SIGALRM, on_tick);
        set_timer($switch ? 200 : 0);
        for (uint64_t done = 0; done < ($switch ? 10000 : 1); done += input_rounds + 1) {
            sum = mix(sum, $run);
        }
        set_timer(0);
        uint64_t ticks_counted = 0;
        check($counted(eid, &ticks_counted));
        show("ticks lost", ticks_accepted - ticks_counted);
        """,
        switch=program.switch("timer", may_be_traced=False),
        run=interrupted.run,
        counted=counted,
    )


@ending(0.05, needs_simulator=True)
def timer_ends_program(block):
    """The handler interrupts nothing but ECalls, so it may call `exit`."""
    interrupted = isolated_part(block.program, "endless")
    block.part.host(_START_TIMER)
    block.part.host("static void on_time_up(int number) { exit(number); }")
    switch = block.program.switch("time_limit", may_be_traced=False)
    block.add(f"signal(SIGALRM, on_time_up);\nset_timer({switch} ? 2000 : 0);")
    block.add(f"do {interrupted.run}; while ({switch});")


@ending(0.05)
def handler_ends_program(block):
    ways = ["exit(5);", "sgx_destroy_enclave(eid);\nexit(5);", "fflush(stdout);\n_exit(5);"]
    _handler(block.part, "on_termination", [block.random.choice(ways)])
    block.call(block.part.enclave.common["setter"])
    block.add("signal(SIGTERM, on_termination);\nraise(SIGTERM);")
