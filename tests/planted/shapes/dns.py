"""Shapes as a DNS resolver in an enclave has them."""

from planted.registry import shape


@shape
def dns_signed_set(p):
    """Records of varying length, walked by their offset in the packet."""
    p.ecall("int $begin(int owner)", "sink(owner); return mix(owner);")
    p.ecall("void $absorb(int digest, int record, int length)", "sink(digest ^ record ^ length);")
    p.ecall("int $verify(int digest, int signature)", "sink(1); return mix(digest ^ signature);")
    p.app("""
        HELPER int $validate(int size)
        {
            int offset = 12, digest = $begin(fresh());
            while (offset < size) { // @loop
                int length = 16 + below(24);
                $absorb(digest, fresh(), length);
                offset += length;
                WORK;
            }
            return $verify(digest, fresh());
        }

        static void $run(int n)
        {
            $validate(40 + 28 * n);
            WORK;
        }
    """)
    p.expect("loop", "loop", "absorb", formula="2 + n")


@shape
def dns_truncation(p):
    """The length of the answer decides whether it fits into a datagram."""
    p.ecall("int $compose(int query)", "sink(query); return 64 + 128 * ((mix(query) >> 9) % 9);")
    p.actions("truncate")
    p.app("""
        static void $run(int n)
        {
            int query = fresh();
            int length = $compose(query); // @test
            WORK;
            if (length <= 512) {
                return;
            }
            $truncate(query);
        }
    """)
    p.expect("branch", "test", "compose truncate")


@shape
def dns_local_zone(p):
    """The key is a string, in the question and in the update."""
    p.state("static int $addresses[4];")
    p.ecall(
        "int $resolve([in, string] const char *name)",
        "return mix($addresses[name[0] - 'a'] + name[0]);",
    )
    p.ecall(
        "void $update([in, string] const char *name, int address)",
        "$addresses[name[0] - 'a'] = address >> 1;",
    )
    p.app("""
        static void $run(int n)
        {
            static const char *const names[] = {"api.lan", "build.lan", "ci.lan", "db.lan"};
            UNROLL for (int left = n + 3; left > 0; left--) { // @loop
                $resolve(names[below(4)]); // @get
                WORK;
            }
            if (n % 2) {
                long_work();
                $update(names[below(4)], fresh());
            }
        }
    """)
    p.expect("loop", "loop", "resolve", formula="n")
    p.expect("repeat", "get", "resolve", invalidators={"update": "key"})


@shape
def dns_cover_queries(p):
    """A burst in the middle of a long call."""
    p.ocall("int $send_to(int server, int query)", "return 48;")
    p.ecall(
        "void $forward(int query, int servers)",
        """
        long_work(query);
        for (int sent; servers > 0; servers--) { $send_to(&sent, servers, mix(query + servers)); }
        long_work(query + 1);
        """,
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            WORK;
            $forward(fresh(), 4 + n); // @call
        }
    """)
    p.expect("ocall-burst", "call", "send_to", formula="1 + n", inside="forward")


@shape
def dns_datagram(p):
    """The largest datagram is copied, though its true length comes along."""
    p.ecall(
        "int $parse([in, size=65535] const uint8_t *packet, int length)",
        "int id = 0; while (length--) { id = mix(id + packet[length]); } return id;",
    )
    p.app("""
        static void $run(int n)
        {
            static __thread uint8_t packet[65535];
            int length = 28 + 6 * n;
            for (int i = 0; i < length; i++) {
                packet[i] = (uint8_t)below(256);
            }
            $parse(packet, length); // @call
        }
    """)
    p.expect("oversized-buffer", "call", "parse", parameter="packet", needed_direction="in")
