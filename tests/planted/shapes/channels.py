"""Shapes as payment channels in an enclave have them."""

from planted.registry import shape


@shape
def channel_timeouts(p):
    """One returned list, walked by a helper, and one signature for the whole."""
    p.ecall(
        "void $overdue(int height, [out, count=14] uint64_t *locks, [out] uint32_t *count)",
        """
        *count = 2 + (mix(height) >> 9) % 13;
        for (uint32_t i = 0; i < *count; i++) { locks[i] = (uint64_t)mix(height + i + 1) << 20; }
        """,
    )
    p.ecall("int $cancel(uint64_t lock)", "sink(1); return mix((int)(lock >> 20));")
    p.actions("credit sign")
    p.app("""
        HELPER void $refund(uint64_t lock)
        {
            $credit($cancel(lock)); // @refund
        }

        static void $run(int n)
        {
            uint64_t locks[14];
            uint32_t count;
            $overdue(fresh(), locks, &count);
            UNROLL for (uint32_t i = 0; i != count; i++) { // @loop
                WORK;
                $refund(locks[i]);
            }
            $sign(fresh());
        }
    """)
    p.expect("loop", "loop", "cancel credit", formula="2 + 2n", iterates_over="overdue.locks")
    p.allow("sequence", "refund", "cancel credit")


@shape
def channel_commitment(p):
    """The data forks and joins again."""
    p.ecall("void $advance(int channel, [out] uint64_t *point)", "sink(1); *point = mix(channel);")
    p.ecall("int $ours(uint64_t point)", "return mix((int)point + 1);")
    p.ecall("int $theirs(uint64_t point)", "return mix((int)point + 2);")
    p.ecall("int $commit(int local, int remote)", "sink(local); return mix(local ^ remote);")
    p.app("""
        static void $run(int n)
        {
            uint64_t point;
            $advance(fresh(), &point); // @first
            int local = $ours(point);
            WORK;
            int remote = $theirs(point);
            $commit(local, remote);
        }
    """)
    edges = {
        "ours.point": "advance.point",
        "theirs.point": "advance.point",
        "commit.local": "ours",
        "commit.remote": "theirs",
    }
    p.expect("sequence", "first", "advance ours theirs commit", formula="4", edges=edges)


@shape
def channel_capacity(p):
    """The result is compared with a variable, not with a constant."""
    p.ecall("int $spendable(int channel)", "return (mix(channel) >> 6) % 1000000;")
    p.ecall("void $lock(int channel, int amount)", "sink(channel ^ amount);")
    p.ecall("void $refuse(int channel, int amount)", "sink(channel + amount);")
    p.app("""
        static void $run(int n)
        {
            int channel = fresh(), amount = below(800000);
            if ($spendable(channel) >= amount) { // @test
                $lock(channel, amount);
            } else {
                $refuse(channel, amount);
            }
            WORK;
        }
    """)
    p.expect("branch", "test", "spendable lock refuse")


@shape
def channel_funding(p):
    """It waits for the third confirmation, so the answer changes twice before it is done."""
    p.state("static int $asked;")
    p.ecall(
        "int $depth(int funding)",
        """
        int depth = ++$asked / (5 + mix(funding) % 5);
        $asked = depth < 3 ? $asked : 0;
        return depth;
        """,
    )
    p.app("""
        HELPER int $is_buried(int funding)
        {
            return $depth(funding) >= 3;
        }

        static void $run(int n)
        {
            int funding = fresh();
            while (!$is_buried(funding)) { // @loop
                sched_yield();
            }
            WORK;
        }
    """)
    p.expect("polling", "loop", "depth")


@shape
def channel_backup(p):
    """Two ECalls share the helper that ends with the OCall."""
    p.ocall("void $replicate(int sealed)")
    p.state("static void $finish(int update) { long_work(update); $replicate(mix(update)); }")
    p.ecall("void $pay(int amount)", "sink(-amount); $finish(amount);", is_long=True)
    p.ecall("void $receive(int amount)", "sink(amount); $finish(amount + 1);", is_long=True)
    p.app("""
        static void $run(int n)
        {
            $pay(fresh()); // @pay
            long_work();
            $receive(fresh()); // @receive
            WORK;
        }
    """)
    p.expect("reorder", "pay", "replicate pay", at="end")
    p.expect("reorder", "receive", "replicate receive", at="end")
