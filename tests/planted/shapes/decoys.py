"""What looks like a pattern, and is none; or is less of one than it looks."""

from planted.registry import shape


@shape
def random_switch(p):
    p.actions("a b c d")
    p.app("""
        static void $run(int n)
        {
            for (int i = 0; i < 2 * n; i++) {
                switch (below(4)) {
                case 0: $a(fresh()); break;
                case 1: $b(fresh()); break;
                case 2: $c(fresh()); break;
                default: $d(fresh());
                }
                WORK;
            }
        }
    """)


@shape
def random_table(p):
    p.getters("a b c")
    p.app("""
        static void $on_a(void) { $a(fresh()); }
        static void $on_b(void) { $b(fresh()); }
        static void $on_c(void) { $c(fresh()); }

        static void $run(int n)
        {
            static void (*const handlers[])(void) = {$on_a, $on_b, $on_c};
            UNROLL for (int i = 0; i < 2 * n; i++) {
                handlers[below(3)]();
            }
        }
    """)


@shape
def random_ifs(p):
    p.getters("a b", "mix(key) >> 9 & 1")
    p.actions("c d")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) {
                if (below(3) == 0) { $a(fresh()); }
                if (below(2) == 0) { $b(fresh()); }
                if (below(3) == 0) { $c(fresh()); }
                if (below(4) == 0) { $d(fresh()); }
            }
        }
    """)


@shape
def random_once(p):
    p.actions("a b c")
    p.app("""
        static void $run(int n)
        {
            if (below(2)) { $a(fresh()); }
            if (below(2)) { $b(fresh()); }
            if (below(2)) { $c(fresh()); }
        }
    """)


@shape
def far_apart(p):
    p.actions("begin end")
    p.app("""
        static void $run(int n)
        {
            $begin(fresh());
            long_work();
            $end(fresh());
        }
    """)


@shape
def slow_rounds(p):
    p.actions("step")
    p.app("""
        static void $run(int n)
        {
            for (int i = 0; i < 2 + n % 2; i++) {
                $step(fresh());
                long_work();
            }
        }
    """)


@shape
def idle_result(p):
    p.getters("probe", "mix(key) >> 9 & 1")
    p.actions("act")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $probe(fresh());
                if (below(2)) {
                    $act(fresh());
                }
            }
        }
    """)
    p.expect("loop", "loop", "probe act", formula="n + p")


@shape
def full_buffer(p):
    flip = "for (size_t i = 0; i < size; i += 64) { data[i] ^= 2; }"
    p.ecall("void $seal([in, out, size=size] char *data, size_t size)", flip)
    p.app("""
        static void $run(int n)
        {
            char data[16384];
            memset(data, fresh() | 1, sizeof data);
            snprintf(data, 16, "%d", fresh());
            $seal(data, sizeof data);
        }
    """)


@shape
def ocall_midway(p):
    p.ocall("void $trace(int key)")
    p.ecall("void $crunch(int key)", "long_work(key); $trace(key); long_work(key);", is_long=True)
    p.app("""
        static void $run(int n)
        {
            $crunch(fresh());
        }
    """)


@shape
def constant_mutator(p):
    p.state("static int $counts[4];")
    result = p.random.choice([0, 1, -1])
    p.ecall("int $bump(int key)", f"$counts[key]++; return {result};")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $bump(below(4));
            }
        }
    """)
    p.expect("loop", "loop", "bump", formula="n")


@shape
def drifting_answer(p):
    p.state("static int $asked;")
    p.ecall("int $level(int key)", "return key + mix(++$asked / 20);")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $level(below(3));
            }
        }
    """)
    p.expect("loop", "loop", "level", formula="n")
