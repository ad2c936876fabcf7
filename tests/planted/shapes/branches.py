"""Results that decide what follows, and waits for a result to change."""

from planted.registry import shape


@shape
def if_missing(p):
    p.getters("has", "mix(key) >> 9 & 1")
    p.actions("add")
    p.app("""
        static void $run(int n)
        {
            int key = fresh();
            if (!$has(key)) { // @test
                WORK;
                $add(key);
            }
        }
    """)
    p.expect("branch", "test", "has add", predicate="has == 0")


@shape
def either_or(p):
    p.getters("check", "(mix(key) >> 9) % 3 - 1")
    p.actions("reject accept")
    p.app("""
        static void $run(int n)
        {
            if ($check(fresh()) < 0) { // @test
                $reject(fresh());
            } else {
                $accept(fresh());
            }
            WORK;
        }
    """)
    p.expect("branch", "test", "check reject accept", predicate={"check < 0", "check == -1"})


@shape
def threshold(p):
    p.getters("load", "(mix(key) >> 9) % 8")
    p.actions("evict")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                int key = fresh();
                if ($load(key) >= 5) { // @test
                    $evict(key);
                }
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "load evict", formula="n + p")
    p.expect("branch", "test", "load evict", predicate={"load >= 5", "load > 4"})


@shape
def flag_bit(p):
    p.getters("flags", "mix(key) >> 9 & 15")
    p.actions("flush")
    p.app("""
        HELPER void $clean(int key)
        {
            if ($flags(key) & 4) { // @test
                $flush(key);
            }
        }

        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $clean(fresh());
            }
        }
    """)
    p.expect("loop", "loop", "flags flush", formula="n + p")
    p.expect("branch", "test", "flags flush", predicate="(flags & 0x4) != 0")


@shape
def through_output(p):
    p.ecall("void $find(int key, [out] int *found)", "*found = mix(key) >> 9 & 1;")
    p.actions("touch")
    p.app("""
        static void $run(int n)
        {
            int key = fresh(), found;
            $find(key, &found); // @test
            if (found) {
                $touch(key);
            }
            WORK;
        }
    """)
    p.expect("branch", "test", "find touch", predicate={"find.found != 0", "find.found == 1"})


@shape
def busy_wait(p):
    p.state("static int $left;")
    p.ecall("void $start(int steps)", "$left = steps;")
    p.ecall("int $ready(int job)", "return --$left <= 0;")
    p.app("""
        static void $run(int n)
        {
            $start(3 + n);
            while (!$ready(7)) { // @loop
                WORK;
            }
        }
    """)
    p.expect("polling", "loop", "ready")


@shape
def two_questions(p):
    p.state("static int $asked;")
    p.ecall("int $state(int link)", "return 3;")
    p.ecall("int $receive(int link)", "return ++$asked % 9 ? -11 : mix($asked);")
    p.app("""
        static void $run(int n)
        {
            int link = fresh();
            while ($state(link) == 3) { // @loop
                WORK;
                if ($receive(link) != -11) {
                    break;
                }
            }
        }
    """)
    p.expect("polling", "loop", "state receive")


@shape
def sleepy_wait(p):
    p.state("static int $asked;")
    p.ecall("int $pending(int queue)", "return ++$asked % 6 != 0;")
    p.app("""
        HELPER void $drain(int queue)
        {
            while ($pending(queue)) { // @loop
                usleep(100);
            }
        }

        static void $run(int n)
        {
            $drain(fresh());
            WORK;
        }
    """)
    p.expect("polling", "loop", "pending")
