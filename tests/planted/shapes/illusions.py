"""More shapes in which nothing can be gained."""

from planted.registry import shape


@shape
def shared_page(p):
    """The same pointer and status, but the enclave reads other bytes through it."""
    p.ecall("int $ingest([user_check] const int *page)", "sink(page[0] ^ page[255]); return 0;")
    p.app("""
        static void $run(int n)
        {
            static __thread int page[256];
            page[0] = fresh();
            page[255] = fresh();
            $ingest(page);
        }
    """)


@shape
def session_salt(p):
    """The same arguments and status, but the answer in the buffer is always new."""
    p.state("static int $drawn;")
    p.ecall(
        "int $random([out, count=words] int *salt, size_t words)",
        "for (size_t i = 0; i < words; i++) { salt[i] = mix(++$drawn); } return 0;",
    )
    p.app("""
        static void $run(int n)
        {
            int salt[8];
            $random(salt, 8);
            WORK;
        }
    """)


@shape
def idle_retry(p):
    """A loop in the source that never goes round."""
    p.ecall("int $unseal(int blob)", "sink(blob); return 0;")
    p.app("""
        static void $run(int n)
        {
            int blob = fresh();
            UNROLL for (int attempt = 0; attempt < 3; attempt++) {
                if ($unseal(blob) == 0) {
                    break;
                }
                WORK;
            }
        }
    """)


@shape
def sparse_gradient(p):
    """Mostly zeros, but all of it is read and any of it may matter."""
    p.ecall(
        "void $aggregate([in, count=4096] const int *gradient)",
        "int sum = 0; for (int i = 0; i < 4096; i++) { sum ^= gradient[i]; } sink(sum);",
    )
    p.app("""
        static void $run(int n)
        {
            int gradient[4096] = {0};
            for (int i = 0; i < 100; i++) {
                gradient[below(4096)] = fresh();
            }
            $aggregate(gradient);
        }
    """)


@shape
def offloaded_layer(p):
    """The untrusted side computes for long between the calls, without sleeping."""
    p.getters("blind unblind")
    p.app("""
        HELPER int $multiply(int tensor)
        {
            volatile unsigned sum = (unsigned)tensor;
            for (int i = 0; i < 600000; i++) {
                sum = (sum ^ sum >> 13) * 2654435761U + 1;
            }
            return (int)(sum >> 2);
        }

        static void $run(int n)
        {
            int blinded = $blind(fresh());
            int product = $multiply(blinded);
            $unblind(product);
        }
    """)


@shape
def gossip_events(p):
    """Peers decide what arrives, and most events need no call."""
    p.getters("vote header", "mix(key) >> 9 & 1")
    p.actions("transaction evidence")
    p.app("""
        static void $run(int n)
        {
            for (int events = 2 * n; events > 0; events--) {
                int kind = below(16);
                if (kind < 3) {
                    $transaction(fresh());
                } else if (kind < 6) {
                    $vote(fresh());
                } else if (kind < 8) {
                    $header(fresh());
                } else if (kind < 10) {
                    $evidence(fresh());
                } else {
                    work();
                }
            }
        }
    """)


@shape
def oracle_query(p):
    """Two OCalls that each need the long work before them, and feed the long work after."""
    p.ocall("int $resolve(int host)", "return fresh();")
    p.ocall("int $request(int address)", "return fresh();")
    p.ecall(
        "int $price(int feed)",
        """
        int address, answer;
        long_work(feed);
        $resolve(&address, mix(feed));
        long_work(address);
        $request(&answer, address);
        long_work(answer);
        return mix(answer);
        """,
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            $price(fresh());
            WORK;
        }
    """)
