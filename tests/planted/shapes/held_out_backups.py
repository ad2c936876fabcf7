"""Shapes as a service for encrypted backups has them."""

from planted.registry import held_out


@held_out
def backup_dedup(p):
    """Only a chunk that is not yet stored is sealed, and all of them are listed."""
    p.getters("fingerprint")
    p.ecall("int $stored(int print)", "return (mix(print) >> 9) % 5 < 2;")
    p.actions("seal list")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int left = n; left > 0; left--) { // @loop
                int chunk = fresh();
                int print = $fingerprint(chunk);
                if (!$stored(print)) { // @test
                    $seal(chunk);
                    WORK;
                }
                $list(print);
            }
        }
    """)
    p.expect("loop", "loop", "fingerprint stored seal list", formula="3n + p")
    p.expect("branch", "test", "stored seal", predicate="stored == 0")


@held_out
def backup_lineage(p):
    """Each answer is the next question, back to the full backup."""
    p.ecall("int $parent(int snapshot)", "return (mix(snapshot) >> 9) % 6 ? mix(snapshot) + 1 : 0;")
    p.actions("retain")
    p.app("""
        HELPER void $keep(int snapshot)
        {
            while (snapshot) { // @loop
                $retain(snapshot);
                WORK;
                snapshot = $parent(snapshot); // @next
            }
        }

        static void $run(int n)
        {
            $keep(fresh());
            WORK;
        }
    """)
    p.expect("loop", "loop", "retain parent", formula="2n")
    p.allow("branch", "next", "parent retain")


@held_out
def backup_recovery(p):
    """Several errors return early; the right PIN leads to two more calls."""
    p.ecall(
        "int $guess(int account, int pin)",
        "sink(account); int luck = (mix(account ^ pin) >> 9) % 8; return luck < 3 ? -1 - luck : 0;",
    )
    p.actions("refill")
    p.getters("secret")
    p.app("""
        HELPER int $recover(int account)
        {
            int status = $guess(account, below(1000000)); // @test
            if (status < 0) {
                return status;
            }
            $refill(account); // @then
            return $secret(account);
        }

        static void $run(int n)
        {
            if ($recover(fresh()) < 0) {
                work();
            }
        }
    """)
    p.expect("branch", "test", "guess refill secret", predicate={"guess >= 0", "guess == 0"})
    p.allow("sequence", "then", "refill secret")


@held_out
def backup_restore(p):
    """The chunk is fetched first and its plain text is written last."""
    p.ocall(
        "void $fetch(int chunk, [out, count=8] int *data)",
        "for (int i = 8; i--;) data[i] = fresh();",
    )
    p.ocall("void $write(int chunk, [in, count=8] const int *data)")
    p.ecall(
        "void $restore(int chunk)",
        """
        int data[8];
        $fetch(chunk, data);
        long_work(data[0]);
        for (int i = 0; i < 8; i++) { data[i] = mix(data[i]); }
        $write(chunk, data);
        """,
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            WORK;
            $restore(fresh()); // @call
        }
    """)
    p.expect("reorder", "call", "fetch restore", at="start")
    p.expect("reorder", "call", "write restore", at="end")


@held_out
def backup_catalogue(p):
    """Two buffers of one size: the block fills its own, the path does not."""
    p.ecall(
        "void $index([in, size=8192] const char *path, [in, count=2048] const int *block)",
        "int sum = (int)strlen(path); for (int i = 2048; i--;) { sum ^= block[i]; } sink(sum);",
    )
    p.app("""
        static void $run(int n)
        {
            char path[8192] = "";
            int block[2048];
            snprintf(path, sizeof path, "home/%d/%d.txt", n, fresh());
            for (int i = 0; i < 2048; i++) {
                block[i] = fresh();
            }
            $index(path, block); // @call
        }
    """)
    p.expect("oversized-buffer", "call", "index", parameter="path", needed_direction="in")
