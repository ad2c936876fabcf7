"""Shapes as an identity provider has them."""

from planted.registry import held_out


@held_out
def identity_token(p):
    """A builder: the same call for each claim, written out, and some work shared by a helper."""
    p.ecall("int $draft(int user)", "sink(user); return mix(user);")
    p.ecall("void $claim(int token, int name, int value)", "sink(token ^ name ^ value);")
    p.ecall("int $sign(int token)", "sink(token); return mix(token + 1);")
    p.ecall("void $discard(int token)", "sink(-token);")
    p.app("""
        HELPER int $issue(int token)
        {
            int signature = $sign(token); // @issue
            $discard(token);
            return signature;
        }

        static void $run(int n)
        {
            int token = $draft(fresh()); // @first
            $claim(token, 1, fresh());
            $claim(token, 2, fresh());
            WORK;
            $claim(token, 3, fresh());
            $issue(token);
            WORK;
        }
    """)
    p.expect("sequence", "first", "draft claim sign discard", formula="6")
    p.allow("sequence", "issue", "sign discard")


@held_out
def identity_public_key(p):
    """The answer lies in a buffer, and changes for all tenants when the keys rotate."""
    p.state("static int $generation;")
    p.ecall(
        "int $export(int tenant, [out, count=16] int *key)",
        "for (int i = 16; i--;) { key[i] = mix(tenant + 4 * i + 64 * $generation); } return 0;",
    )
    p.ecall("void $rotate(int reason)", "$generation++;")
    p.app("""
        static void $run(int n)
        {
            int key[16];
            for (int request = 0; request < 4; request++) {
                $export(below(3), key); // @get
                long_work();
            }
            if (n <= 2) {
                $rotate(0);
            }
        }
    """)
    p.expect("repeat", "get", "export", invalidators={"rotate": "whole"})


@held_out
def identity_roles(p):
    """Two writers change one user's roles each, and an audit changes nothing."""
    p.state("static int $held[5];")
    p.ecall("int $roles(int user)", "return $held[user - 500];")
    p.ecall("void $grant(int user, int roles)", "$held[user - 500] |= roles;")
    p.ecall("void $revoke(int user, int roles)", "$held[user - 500] &= ~roles;")
    p.actions("audit")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n + 3; i++) { // @loop
                $roles(500 + below(5)); // @get
                WORK;
            }
            long_work();
            switch (below(4)) {
            case 0: $grant(500 + below(5), fresh()); break;
            case 1: $revoke(500 + below(5), fresh()); break;
            case 2: $audit(fresh()); break;
            }
        }
    """)
    p.expect("loop", "loop", "roles", formula="n")
    p.expect("repeat", "get", "roles", invalidators={"grant": "key", "revoke": "key"})


@held_out
def identity_approval(p):
    """It waits for the phone, and now and then gives up before the answer comes."""
    p.state("static int $wait;")
    p.ecall("int $challenge(int user)", "$wait = 4 + (mix(user) >> 9) % 20; return mix(user);")
    p.ecall("int $approved(int challenge)", "return --$wait <= 0;")
    p.app("""
        static void $run(int n)
        {
            int challenge = $challenge(fresh());
            UNROLL for (int tries = 0; tries < 18; tries++) { // @loop
                if ($approved(challenge)) {
                    return;
                }
                sched_yield();
            }
            work();
        }
    """)
    p.expect("polling", "loop", "approved")
