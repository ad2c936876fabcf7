"""Shapes as attestation services, licence checks and ledgers have them."""

from planted.registry import shape


@shape
def attest_exchange(p):
    p.ecall("int $open(int peer, [out] uint32_t *context)", "*context = mix(peer); return 0;")
    p.ecall("int $share(uint32_t context)", "return mix((int)context + 1);")
    p.ecall("int $absorb(uint32_t context, int reply)", "return mix((int)context ^ reply);")
    p.ecall("int $prove(uint32_t context, int report)", "return mix((int)context + report);")
    p.ecall("void $close(uint32_t context)", "sink((int)context);")
    p.app("""
        HELPER int $round_trip(int message)
        {
            long_work();
            return fresh() ^ (message & 1);
        }

        static void $run(int n)
        {
            uint32_t context;
            if ($open(fresh(), &context)) { // @first
                return;
            }
            int share = $share(context);
            int reply = $round_trip(share);
            int report = $absorb(context, reply); // @second
            WORK;
            int proof = $prove(context, report);
            $round_trip(proof);
            $close(context);
        }
    """)
    edges = {"share.context": "open.context"}
    p.expect("sequence", "first", "open share", formula="2", edges=edges)
    p.expect("sequence", "second", "absorb prove", formula="2")


@shape
def attest_collateral(p):
    p.state("static int $issue;")
    p.ecall(
        "int $level([in, size=6] const uint8_t *platform)",
        "return mix($issue + platform[2] * 256 + platform[5]);",
    )
    p.ecall(
        "int $refresh([in, count=4] const int *signed_list)", "$issue = *signed_list; return 0;"
    )
    p.app("""
        static void $run(int n)
        {
            static const uint8_t known[2][6] = {{0, 144, 110, 161, 0, 0}, {0, 96, 106, 0, 0, 1}};
            for (int quote = 0; quote < 4; quote++) {
                $level(known[below(2)]); // @get
                long_work();
            }
            if (n <= 3) {
                int list[4] = {fresh() >> 1, fresh(), fresh(), fresh()};
                $refresh(list);
            }
        }
    """)
    p.expect("repeat", "get", "level", invalidators={"refresh": "whole"})


@shape
def licence_gate(p):
    p.ecall("int $entitled([in, string] const char *feature)", "return feature[0] != 'e';")
    p.ecall("int $unlock(int document)", "sink(document); return mix(document);")
    p.app("""
        static void $run(int n)
        {
            static const char *const features[] = {"print", "export", "sign"};
            if (!$entitled(features[below(3)])) { // @test
                work();
                return;
            }
            WORK;
            $unlock(fresh());
        }
    """)
    spellings = {"entitled != 0", "entitled == 1", "entitled > 0", "entitled == 0"}
    p.expect("branch", "test", "entitled unlock", predicate=spellings)
    p.expect("repeat", "test", "entitled", invalidators={})


@shape
def licence_lease(p):
    p.ocall("void $load([out, count=8] int *sealed)", "for (int i = 8; i--;) sealed[i] = fresh();")
    p.ocall("void $progress(int seat)")
    p.ecall(
        "int $renew(int seat)",
        """
        int sealed[8];
        $load(sealed);
        long_work(sealed[7]);
        $progress(seat);
        long_work(seat);
        return mix(seat ^ sealed[0]);
        """,
        is_long=True,
    )
    p.app("""
        HELPER void $on_timer(void)
        {
            int seat = fresh();
            WORK;
            if ($renew(seat) < 0) {
                abort();
            }
            work();
        }

        static void $run(int n)
        {
            $on_timer(); // @call
        }
    """)
    p.expect("reorder", "call", "load renew", at="start")


@shape
def ledger_block(p):
    p.ecall("int $snapshot(int transaction)", "sink(transaction); return mix(transaction);")
    p.ecall(
        "int $execute(int transaction)", "sink(1); return mix(transaction + 1) >> 9 & 3 ? 0 : 3;"
    )
    p.actions("revert receipt seal")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                int transaction = fresh();
                int before = $snapshot(transaction); // @first
                if ($execute(transaction) != 0) { // @test
                    $revert(before);
                } else {
                    $receipt(transaction);
                }
                WORK;
            }
            $seal(fresh());
        }
    """)
    p.expect("loop", "loop", "snapshot execute revert receipt")
    spellings = {f"execute {test}" for test in ("!= 0", "== 0", "== 3", "> 0")}
    p.expect("branch", "test", "execute revert receipt", predicate=spellings)
    p.allow("sequence", "first", "snapshot execute")


@shape
def ledger_mining(p):
    """The same answer until the last, but to another question each time: no polling."""
    p.ecall("int $meets(int header, int nonce)", "return (mix(header + nonce) >> 9) % 10 == 0;")
    p.app("""
        static void $run(int n)
        {
            int header = fresh(), nonce = 0;
            while (!$meets(header, nonce)) { // @loop
                nonce++;
            }
            WORK;
        }
    """)
    p.expect("loop", "loop", "meets", formula="n")


@shape
def ledger_wait_timer(p):
    p.state("static int $ticks;")
    p.ecall("int $draw(int block, int mean)", "$ticks = 6 + mean; return mix(block);")
    p.ecall(
        "int $certificate(int timer, [out, count=4] int *proof)",
        """
        if (--$ticks > 0) { return -16; }
        for (int i = 0; i < 4; i++) { proof[i] = mix(timer + i); }
        return 0;
        """,
    )
    p.app("""
        static void $run(int n)
        {
            int proof[4], timer = $draw(fresh(), n);
            while ($certificate(timer, proof) == -16) { // @loop
                for (volatile int spin = 0; spin < 200; spin++) {
                }
            }
            WORK;
        }
    """)
    p.expect("polling", "loop", "certificate")
