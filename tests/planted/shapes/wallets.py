"""Shapes as a wallet in an enclave has them."""

from planted.registry import shape


@shape
def wallet_payment(p):
    p.ecall("void $add_input(int payment, int coin)", "sink(payment ^ coin);")
    p.ecall("void $add_output(int payment, int address)", "sink(payment + address);")
    p.app("""
        static void $run(int n)
        {
            int payment = fresh(), outputs = 2 + below(5);
            UNROLL for (int i = 0; i < n; i++) { // @inputs
                $add_input(payment, fresh());
                WORK;
            }
            UNROLL for (int i = 0; i < outputs; i++) { // @outputs
                $add_output(payment, fresh());
            }
        }
    """)
    p.expect("loop", "inputs", "add_input", formula="n")
    p.expect("loop", "outputs", "add_output", formula="n")


@shape
def wallet_signature(p):
    p.ecall("void $derive(int path, [out] int *slot)", "sink(path); *slot = mix(path);")
    p.ecall(
        "void $digest(int message, [out, count=8] int *hash)",
        "for (int i = 0; i < 8; i++) { hash[i] = mix(message + i); }",
    )
    p.ecall(
        "int $sign(int slot, [in, count=8] const int *hash)",
        "for (int i = 0; i < 8; i++) { slot = mix(slot ^ hash[i]); } return slot;",
    )
    p.ecall("void $wipe(int slot)", "sink(slot);")
    p.app("""
        static void $run(int n)
        {
            int slot, hash[8];
            $derive(fresh(), &slot); // @first
            $digest(fresh(), hash);
            WORK;
            $sign(slot, hash);
            $wipe(slot);
        }
    """)
    edges = {"sign.slot": "derive.slot", "sign.hash": "digest.hash", "wipe.slot": "derive.slot"}
    p.expect("sequence", "first", "derive digest sign wipe", formula="4", edges=edges)


@shape
def wallet_address(p):
    p.state("static int $shown;")
    p.ecall(
        "void $public_key(int account, [out, size=33] uint8_t *point)",
        "for (int i = 0; i < 33; i++) { point[i] = (uint8_t)(mix(64 * account + i) | 1); }",
    )
    p.ecall("void $audit(int account, int visitor)", "$shown += account ^ (visitor & 7);")
    p.app("""
        static void $run(int n)
        {
            uint8_t point[33];
            int account = below(3);
            $public_key(account, point); // @get
            if (n % 3 == 0) {
                long_work();
                $audit(account, fresh());
            }
        }
    """)
    p.expect("repeat", "get", "public_key", invalidators={})


@shape
def wallet_cosigners(p):
    p.state("static int $asked;")
    p.ecall(
        "int $status(int proposal, [out] int *approved)",
        """
        *approved = ++$asked >= 6 + mix(proposal) % 10;
        $asked = *approved ? 0 : $asked;
        return 0;
        """,
    )
    p.ecall("void $release(int proposal)", "sink(proposal);")
    p.app("""
        static void $run(int n)
        {
            int proposal = fresh(), approved = 0;
            for (int attempt = 0; attempt < 50 && !approved; attempt++) { // @loop
                usleep(10 * attempt);
                $status(proposal, &approved); // @ask
            }
            if (approved) {
                $release(proposal);
            }
        }
    """)
    p.expect("polling", "loop", "status")
    p.allow("branch", "ask", "status release")
