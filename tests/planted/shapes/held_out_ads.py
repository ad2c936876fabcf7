"""Shapes as a service that attributes sales to advertisements has them."""

from planted.registry import held_out


@held_out
def ad_decay(p):
    """One call weighs all the clicks, and the host walks them from the newest."""
    p.ecall(
        "int $clicks(int sale, [out, count=16] uint32_t *ids)",
        """
        int count = 2 + (mix(sale) >> 9) % 12;
        for (int i = 0; i < count; i++) { ids[i] = mix(sale + i + 1); }
        return count;
        """,
    )
    p.ecall("void $credit(int sale, uint32_t click, int share)", "sink(sale ^ click ^ share);")
    p.app("""
        static void $run(int n)
        {
            uint32_t ids[16];
            int sale = fresh(), share = 1 << 20;
            int count = $clicks(sale, ids);
            UNROLL for (int i = count - 1; i >= 0; i--) { // @loop
                $credit(sale, ids[i], share /= 2);
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "credit", formula="1 + n", iterates_over="clicks.ids")


@held_out
def ad_privacy_budget(p):
    """The branch has a call before it, and one after it on either way."""
    p.ecall("int $source(int report)", "return mix(report);")
    p.ecall("int $consume(int source)", "sink(source); return (mix(source) >> 9) % 4 != 0;")
    p.actions("contribute acknowledge")
    p.app("""
        static void $run(int n)
        {
            int report = fresh();
            int source = $source(report); // @first
            if ($consume(source)) { // @test
                $contribute(report);
            }
            WORK;
            $acknowledge(report);
        }
    """)
    calls = "source consume contribute acknowledge"
    p.expect("sequence", "first", calls, formula="3 + p", edges={"consume.source": "source"})
    p.expect("branch", "test", "consume contribute", predicate={"consume != 0", "consume == 1"})


@held_out
def ad_window(p):
    """The key has two parts, and the update names both."""
    p.state("static int $days[3][2];")
    p.ecall("int $window(int campaign, int event)", "return 30 + $days[campaign][event];")
    p.ecall("void $configure(int campaign, int event, int days)", "$days[campaign][event] = days;")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n + 2; i++) { // @loop
                if ($window(below(3), below(2)) > below(1000)) { // @get
                    work();
                }
            }
            if (below(3) == 0) {
                long_work();
                $configure(below(3), below(2), below(100000));
            }
        }
    """)
    p.expect("loop", "loop", "window", formula="n")
    p.expect("repeat", "get", "window", invalidators={"configure": "key"})


@held_out
def ad_summary(p):
    """Each bucket is read from the host, and only those above the threshold go back."""
    p.ocall("int $bucket(int query, int index)", "return fresh();")
    p.ocall("void $release(int index, int noisy)")
    p.ecall(
        "void $summarise(int query, int buckets)",
        """
        long_work(query);
        for (int i = 0; i < buckets; i++) {
            int sealed;
            $bucket(&sealed, query, i);
            if (mix(sealed) >> 9 & 1) { $release(i, mix(sealed + query)); }
        }
        long_work(query);
        """,
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            $summarise(fresh(), 3 + n); // @call
            WORK;
        }
    """)
    p.expect("ocall-burst", "call", "bucket release", formula="1 + n + p", inside="summarise")
