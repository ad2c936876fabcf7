"""Shapes as a database in an enclave has them."""

from planted.registry import shape


@shape
def sql_cursor(p):
    p.state("static int $rows;")
    p.ecall("int $prepare(int query, int limit)", "$rows = limit; return mix(query);")
    p.ecall("int $step(int statement)", "return $rows-- > 0 ? 100 : 101;")
    p.ecall("int $row_id(int statement)", "return mix(statement + $rows);")
    p.ecall("int $balance(int statement)", "return mix(statement - $rows - 99);")
    p.ecall("void $finalize(int statement)", "sink(statement);")
    p.app("""
        static void $run(int n)
        {
            int statement = $prepare(fresh(), n);
            while ($step(statement) == 100) { // @loop
                $row_id(statement); // @row
                $balance(statement);
                WORK;
            }
            $finalize(statement);
        }
    """)
    p.expect("loop", "loop", "step row_id balance")
    p.allow("branch", "loop", "step row_id balance")
    p.allow("branch", "loop", "step row_id balance finalize")
    p.allow("sequence", "row", "row_id balance")


@shape
def index_descent(p):
    p.ecall("int $root(int table)", "return mix(table);")
    p.ecall("int $child(int page, int key)", "return mix(page ^ key);")
    p.ecall("int $record(int page, int key)", "return mix(page + key);")
    p.app("""
        HELPER int $find(int table, int height, int key)
        {
            int page = $root(table);
            UNROLL for (int level = height; level > 0; level--) { // @loop
                page = $child(page, key);
            }
            return $record(page, key);
        }

        static void $run(int n)
        {
            $find(fresh(), 2 + n / 3, fresh());
            WORK;
        }
    """)
    p.expect("loop", "loop", "child", formula="2 + n")


@shape
def expiry_sweep(p):
    p.ecall(
        "void $expired(int now, [out, count=16] uint32_t *keys, [out] int *found)",
        """
        *found = 2 + (mix(now) >> 9) % 15;
        for (int i = 0; i < *found; i++) { keys[i] = mix(now + i + 1); }
        """,
    )
    p.ecall("void $unindex(uint32_t key)", "sink((int)key);")
    p.ecall("void $erase(uint32_t key)", "sink((int)key);")
    p.app("""
        static void $purge(uint32_t key)
        {
            $unindex(key); // @purge
            $erase(key);
        }

        HELPER void $for_each(const uint32_t *keys, int count, void (*visit)(uint32_t))
        {
            UNROLL for (const uint32_t *key = keys; key < keys + count; key++) { // @loop
                visit(*key);
                WORK;
            }
        }

        static void $run(int n)
        {
            uint32_t keys[16];
            int found;
            $expired(fresh(), keys, &found);
            $for_each(keys, found, $purge);
        }
    """)
    p.expect("loop", "loop", "unindex erase", formula="1 + 2n", iterates_over="expired.keys")
    p.allow("sequence", "purge", "unindex erase")


@shape
def shared_transaction(p):
    p.ecall("int $begin(int client)", "sink(client); return mix(client);")
    p.ecall("void $write(int transaction, int row)", "sink(transaction ^ row);")
    p.ecall("void $commit(int transaction)", "sink(transaction);")
    p.app("""
        HELPER void $autocommit(int row)
        {
            int transaction = $begin(fresh()); // @first
            $write(transaction, row);
            WORK;
            $commit(transaction);
        }

        HELPER void $on_insert(void)
        {
            $autocommit(fresh());
            work();
        }

        HELPER void $on_delete(void)
        {
            work();
            $autocommit(-fresh());
        }

        static void $run(int n)
        {
            if (n % 2) {
                $on_insert();
            } else {
                $on_delete();
            }
        }
    """)
    edges = {"write.transaction": "begin", "commit.transaction": "begin"}
    p.expect("sequence", "first", "begin write commit", formula="3", edges=edges)


@shape
def page_miss(p):
    p.ecall("int $pin(int page)", "return (mix(page) >> 9) % 5 < 3 ? -2 : mix(page + 1);")
    p.ecall("int $allocate(int page)", "sink(page); return mix(page + 2);")
    p.ecall("void $load(int frame, int page)", "sink(frame ^ page);")
    p.app("""
        HELPER int $frame_of(int page)
        {
            int frame = $pin(page); // @test
            if (frame >= 0) {
                return frame;
            }
            frame = $allocate(page); // @miss
            WORK;
            $load(frame, page);
            return frame;
        }

        static void $run(int n)
        {
            $frame_of(fresh());
            WORK;
        }
    """)
    spellings = {"pin < 0", "pin == -2", "pin <= -1", "pin <= -2", "pin >= 0", "pin != -2"}
    p.expect("branch", "test", "pin allocate load", predicate=spellings)
    p.allow("sequence", "miss", "allocate load")


@shape
def checkpoint(p):
    p.ocall("void $seek(int offset)")
    p.ocall("void $write([in, size=64] const char *page)")
    p.ocall("void $sync(int file)")
    p.ecall(
        "void $flush(int file, int dirty)",
        """
        char page[64];
        for (int i = 0; i < dirty; i++) {
            for (int j = 0; j < 64; j++) { page[j] = (char)(mix(file + 64 * i + j) | 1); }
            $seek(mix(file + i));
            $write(page);
        }
        $sync(file);
        """,
    )
    p.app("""
        static void $run(int n)
        {
            WORK;
            $flush(fresh(), n + 1); // @call
        }
    """)
    p.expect("ocall-burst", "call", "seek write", inside="flush")
    p.allow("reorder", "call", "seek flush")
    p.allow("reorder", "call", "sync flush")
