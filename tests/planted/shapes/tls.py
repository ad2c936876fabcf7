"""Shapes as a TLS library in an enclave has them."""

from planted.registry import shape


@shape
def tls_setup(p):
    p.ecall("uint64_t $create(int context)", "return 0x7f0000000000 + 16ULL * mix(context);")
    p.ecall("int $set_socket(uint64_t ssl, int fd)", "sink((int)ssl ^ fd); return 1;")
    p.ecall(
        "int $set_host(uint64_t ssl, [in, string] const char *host)",
        "sink((int)ssl ^ host[1]); return 1;",
    )
    p.ecall("void $set_client(uint64_t ssl)", "sink((int)ssl);")
    p.ecall("void $destroy(uint64_t ssl)", "sink((int)ssl);")
    p.app("""
        static void $run(int n)
        {
            char host[32];
            snprintf(host, sizeof host, "h%d.example", fresh());
            uint64_t ssl = $create(fresh()); // @first
            if (!ssl) {
                return;
            }
            if ($set_socket(ssl, fresh()) != 1) {
                goto failed;
            }
            WORK;
            if ($set_host(ssl, host) != 1) {
                goto failed;
            }
            $set_client(ssl);
            return;
        failed:
            $destroy(ssl);
        }
    """)
    edges = {f"{call}.ssl": "create" for call in ("set_socket", "set_host", "set_client")}
    p.expect("sequence", "first", "create set_socket set_host set_client", formula="4", edges=edges)


@shape
def tls_want_read(p):
    p.state("static int $tries;")
    p.ecall(
        "int $handshake(int ssl)",
        "if (++$tries < 5 + mix(ssl) % 12) { return -1; } $tries = 0; return 1;",
    )
    p.ecall("int $error(int ssl, int code)", "return code < 0 ? 2 : 0;")
    p.app("""
        HELPER int $connect(int ssl)
        {
            int code;
            while ((code = $handshake(ssl)) != 1) { // @loop
                if ($error(ssl, code) != 2) { // @error
                    return -1;
                }
                WORK;
            }
            return 0;
        }

        static void $run(int n)
        {
            $connect(fresh());
        }
    """)
    p.expect("polling", "loop", "handshake error")
    p.allow("branch", "loop", "handshake error")
    p.allow("repeat", "error", "error")


@shape
def tls_record_pull(p):
    p.ocall(
        "int $receive(int fd, [out, size=32] char *chunk)",
        "for (int i = 0; i < 32; i++) { chunk[i] = (char)(fresh() | 1); } return 32;",
    )
    p.ecall(
        "int $read(int fd, int length)",
        """
        char chunk[32];
        int have = 0, got;
        while (have < length) {
            $receive(&got, fd, chunk);
            sink(chunk[0]);
            have += got;
        }
        return have;
        """,
    )
    p.app("""
        HELPER int $next_message(int fd, int length)
        {
            return $read(fd, length); /* a wrapper, however it is named */
        }

        static void $run(int n)
        {
            $next_message(fresh(), 32 * (n + 2)); // @call
            WORK;
        }
    """)
    p.expect("ocall-burst", "call", "receive", formula="1 + n", inside="read")
    p.allow("reorder", "call", "receive read")


@shape
def tls_key_share(p):
    p.ocall("int $entropy(int bits)", "return fresh();")
    p.ocall("void $transmit(int share)")
    p.ecall(
        "void $hello(int ssl)",
        "int seed; $entropy(&seed, 31); long_work(seed); $transmit(mix(seed ^ ssl));",
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            WORK;
            $hello(fresh()); // @call
        }
    """)
    p.expect("reorder", "call", "entropy hello", at="start")
    p.expect("reorder", "call", "transmit hello", at="end")


@shape
def tls_key_stream(p):
    p.ecall(
        "void $generate(int ssl, [in, out, size=size] char *block, size_t size)",
        "memset(block, ssl | 1, size); memcpy(block, &ssl, sizeof ssl);",
    )
    p.app("""
        static void $run(int n)
        {
            char block[16384] = "";
            $generate(fresh(), block, sizeof block); // @call
            WORK;
        }
    """)
    p.expect("oversized-buffer", "call", "generate", parameter="block", needed_direction="out")


@shape
def tls_debug_line(p):
    p.ocall("void $print([in, size=16384] const char *line)")
    p.ecall(
        "void $verify(int chain)",
        """
        char line[16384] = "certificate ";
        long_work(chain);
        for (int i = 0; i < 8; i++) { line[12 + i] = (char)('a' + (chain >> 4 * i & 15)); }
        $print(line);
        long_work(chain + 1);
        """,
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            $verify(fresh()); // @call
        }
    """)
    p.expect("oversized-buffer", "call", "print", parameter="line", needed_direction="in")
