"""Shapes in which nothing can be gained."""

from planted.registry import shape


@shape
def dns_rate_limit(p):
    """Few clients and two answers, but each call spends a token, so the answers come and go."""
    p.state("static int $tokens[2];")
    p.ecall(
        "int $admit(int client)",
        "if ($tokens[client]-- > 0) { return 1; } $tokens[client] = 3; return 0;",
    )
    p.app("""
        static void $run(int n)
        {
            for (int query = 0; query < 2; query++) {
                if ($admit(below(2))) {
                    work();
                }
                long_work();
            }
        }
    """)


@shape
def dns_transport(p):
    """Two calls stand one after the other, but a query takes only one of them."""
    p.getters("over_tls over_https", "mix(key) >> 9 & 1")
    p.app("""
        static void $run(int n)
        {
            int failed = 0, is_https = below(2);
            if (!is_https) {
                failed = $over_tls(fresh());
            }
            WORK;
            if (is_https) {
                failed = $over_https(fresh());
            }
            if (failed) {
                work();
            }
        }
    """)


@shape
def channel_ratchet(p):
    """The same buffer and status each time, and each answer is the next question."""
    p.ecall(
        "int $turn([in, out, count=8] int *chain)",
        "for (int i = 0; i < 8; i++) { chain[i] = mix(chain[i] + chain[7 - i] + 1); } return 0;",
    )
    p.app("""
        static void $run(int n)
        {
            static __thread int chain[8];
            chain[0] = chain[0] ? chain[0] : fresh();
            $turn(chain);
            WORK;
        }
    """)


@shape
def genome_dosages(p):
    """Large buffers of small numbers, each needed to its end and in its direction."""
    p.ecall(
        "void $impute([in, count=8192] const uint8_t *calls, [out, count=8192] uint8_t *dosages)",
        "for (int i = 0; i < 8192; i++) { dosages[i] = (calls[i] + calls[8191 - i]) / 2; }",
    )
    p.app("""
        static void $run(int n)
        {
            uint8_t calls[8192], dosages[8192];
            for (int i = 0; i < 8192; i++) {
                calls[i] = (uint8_t)(below(3) ? 0 : 1 + below(2));
            }
            $impute(calls, dosages);
        }
    """)


@shape
def genome_spill(p):
    """OCalls in a loop, but each has long work before it and after it."""
    p.ocall("int $swap(int tile)", "return fresh();")
    p.ecall(
        "void $align(int tile, int tiles)",
        "long_work(tile); while (tiles--) { $swap(&tile, mix(tile)); long_work(tile); }",
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            $align(fresh(), 2 + n % 3);
        }
    """)


@shape
def drm_paced(p):
    """Sound and picture each wait for their time, inside their own helpers."""
    p.actions("picture sound")
    p.app("""
        HELPER void $show(int frame)
        {
            nanosleep(&(struct timespec){0, 1500000}, NULL);
            $picture(frame);
        }

        HELPER void $hear(int frame)
        {
            nanosleep(&(struct timespec){0, 1500000}, NULL);
            $sound(frame);
        }

        static void $run(int n)
        {
            for (int i = 0; i <= n % 2; i++) {
                int frame = fresh();
                $show(frame);
                $hear(frame);
            }
        }
    """)


@shape
def vault_throttle(p):
    """It asks until the answer changes, but with new guesses and a penalty between them."""
    p.getters("attempt", "(mix(key) >> 9) % 2 ? -13 : 0")
    p.app("""
        static void $run(int n)
        {
            for (int failures = 0; failures < 4 && $attempt(fresh()) != 0; failures++) {
                usleep(PAUSE_US * (1 + failures));
            }
            WORK;
        }
    """)


@shape
def stream_mailbox(p):
    """Sources decide whose turn it is, and the operators' results go only into a count."""
    p.getters("map filter join rank count", "mix(key) >> 9 & 3")
    p.app("""
        HELPER int $stateless(int which, int event)
        {
            return which ? $map(event) : $filter(event);
        }

        HELPER int $stateful(int which, int event)
        {
            return which == 0 ? $join(event) : which == 1 ? $rank(event) : $count(event);
        }

        static void $run(int n)
        {
            static __thread int emitted;
            for (int message = 0; message < n + 3; message++) {
                int which = below(5);
                emitted += which < 2 ? $stateless(which, fresh()) : $stateful(which - 2, fresh());
                WORK;
            }
        }
    """)
