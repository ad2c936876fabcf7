"""Shapes as private contact discovery has them."""

from planted.registry import held_out


@held_out
def contact_upload(p):
    """An address book goes in by slices, the last of them shorter."""
    p.ecall("int $begin(int client)", "sink(client); return mix(client);")
    p.ecall(
        "void $append(int query, [in, count=count] const uint64_t *numbers, size_t count)",
        "for (size_t i = 0; i < count; i++) { sink(query ^ (int)numbers[i]); }",
    )
    p.actions("finish")
    p.app("""
        static void $run(int n)
        {
            uint64_t book[8 * LARGEST + 8];
            size_t size = 8 * n + 1 + below(7);
            for (size_t i = 0; i < 8 * LARGEST + 8; i++) {
                book[i] = 10000000000ULL + fresh();
            }
            int query = $begin(fresh());
            UNROLL for (size_t at = 0; at < size; at += 8) { // @loop
                $append(query, book + at, size - at < 8 ? size - at : 8);
            }
            $finish(query);
        }
    """)
    p.expect("loop", "loop", "append", formula="2 + n")


@held_out
def contact_shards(p):
    """Every shard is asked for every number, so that none learns which it holds."""
    p.getters("enter")
    p.ecall("int $probe(int shard, int number)", "return mix(shard ^ number);")
    p.actions("merge")
    p.app("""
        HELPER void $scan(int shard, const int *numbers, int count)
        {
            UNROLL for (int i = 0; i < count; i++) { // @inner
                int masked = $probe(shard, numbers[i]); // @ask
                $merge(masked);
            }
        }

        static void $run(int n)
        {
            int numbers[6], count = 2 + below(5);
            for (int i = 0; i < count; i++) {
                numbers[i] = fresh();
            }
            for (int i = 0; i < 2 + n / 3; i++) { // @loop
                int shard = $enter(fresh());
                $scan(shard, numbers, count);
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "enter probe merge", formula="n + 2nm")
    p.expect("loop", "inner", "probe merge")
    p.allow("sequence", "ask", "probe merge")


@held_out
def contact_delta(p):
    """An answer among four decides, and two of them ask for nothing."""
    p.getters("compare", "mix(key) >> 9 & 3")
    p.actions("insert erase")
    p.app("""
        static void $run(int n)
        {
            enum { SAME, STALE, JOINED, LEFT };
            int record = fresh();
            switch ($compare(record)) { // @test
            case JOINED:
                $insert(record);
                break;
            case LEFT:
                WORK;
                $erase(record);
                break;
            default:
                work();
            }
        }
    """)
    p.expect("branch", "test", "compare insert erase")


@held_out
def contact_reply(p):
    """The reply is copied both ways, though it is only written."""
    p.ecall(
        "void $reply(int query, [in, out, size=size] uint8_t *sealed, size_t size)",
        "for (size_t i = 0; i < size; i++) { sealed[i] = (uint8_t)(mix(query + (int)i) | 1); }",
    )
    p.app("""
        static void $run(int n)
        {
            uint8_t *sealed = calloc(1, 12288);
            $reply(fresh(), sealed, 12288); // @call
            free(sealed);
        }
    """)
    p.expect("oversized-buffer", "call", "reply", parameter="sealed", needed_direction="out")
