"""A worker serves a whole program, so this shape has a test and a program of its own."""


def hot_and_slow(p):
    p.actions("tick")
    p.ecall("void $crunch(int key)", "long_work(key);", is_long=True)
    p.app("""
        static void $run(int n)
        {
            $crunch(fresh());
            UNROLL for (int i = 0; i < 40 * n; i++) {
                $tick(fresh()); // @call
            }
        }
    """)
