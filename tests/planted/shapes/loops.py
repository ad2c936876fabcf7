"""Loops of ECalls."""

from planted.registry import shape


@shape
def counted(p):
    p.actions("put")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $put(fresh());
                WORK;
                MAYBE;
            }
        }
    """)
    p.expect("loop", "loop", "put" + " note" * p.notes, formula="n" + " + p" * p.notes)


@shape
def framed(p):
    p.actions("begin put drop end")
    p.app("""
        static void $run(int n)
        {
            $begin(fresh());
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $put(fresh());
                MAYBE;
                WORK;
                $drop(fresh());
            }
            $end(fresh());
        }
    """)
    p.expect("loop", "loop", "put drop" + " note" * p.notes, formula="2 + 2n" + " + p" * p.notes)


@shape
def fixed_count(p):
    p.actions("put drop")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < 4; i++) { // @loop
                $put(fresh());
                $drop(fresh());
            }
        }
    """)
    p.expect("loop", "loop", "put drop")


@shape
def through_helper(p):
    p.actions("put drop")
    p.app("""
        HELPER void $move(int key)
        {
            $drop(key); // @move
            WORK;
            $put(key);
        }

        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $move(fresh());
                MAYBE;
            }
        }
    """)
    p.expect("loop", "loop", "put drop" + " note" * p.notes, formula="2n" + " + p" * p.notes)
    p.allow("sequence", "move", "drop put")


@shape
def in_helper(p):
    p.actions("put")
    p.app("""
        HELPER void $fill(int n)
        {
            UNROLL while (n-- > 0) { // @loop
                $put(fresh());
                MAYBE;
            }
        }

        static void $run(int n)
        {
            WORK;
            $fill(n);
        }
    """)
    p.expect("loop", "loop", "put" + " note" * p.notes, formula="n" + " + p" * p.notes)


@shape
def nested(p):
    p.actions("row cell")
    p.app("""
        static void $run(int n)
        {
            int width = 2 + below(5);
            for (int i = 0; i < n; i++) { // @loop
                $row(fresh());
                UNROLL for (int j = 0; j < width; j++) { // @inner
                    $cell(fresh());
                    WORK;
                }
            }
        }
    """)
    p.expect("loop", "loop", "row cell", formula="n + nm")
    p.expect("loop", "inner", "cell")


@shape
def returned_list(p):
    p.ecall(
        "int $collect(int key, int wanted, [out, count=12] uint64_t *ids)",
        "for (int i = 0; i < wanted; i++) { ids[i] = mix(key + i); } return wanted;",
    )
    p.ecall("void $drop(uint64_t id)", "sink((int)id);")
    p.app("""
        static void $run(int n)
        {
            uint64_t ids[12];
            int count = $collect(fresh(), n, ids);
            UNROLL for (int i = 0; i < count; i++) { // @loop
                $drop(ids[i]);
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "drop", formula="1 + n", iterates_over="collect.ids")


@shape
def linked_list(p):
    p.actions("put")
    p.app("""
        static void $run(int n)
        {
            struct node { struct node *next; int key; } nodes[LARGEST];
            for (int i = 0; i < n; i++) {
                nodes[i] = (struct node){i + 1 < n ? &nodes[i + 1] : NULL, fresh()};
            }
            UNROLL for (struct node *node = nodes; node; node = node->next) { // @loop
                $put(node->key);
            }
        }
    """)
    p.expect("loop", "loop", "put", formula="n", iterates_over="caller")


@shape
def early_exit(p):
    p.actions("look skip end")
    p.app("""
        static void $run(int n)
        {
            int wanted = n - 1;
            UNROLL for (int i = 0; i < 100; i++) { // @loop
                $look(fresh());
                if (i == wanted) {
                    break;
                }
                $skip(fresh());
            }
            $end(fresh());
        }
    """)
    p.expect("loop", "loop", "look skip", formula="2n", early_exit=True)


@shape
def recursive_walk(p):
    p.actions("visit")
    p.app("""
        static void $walk(int size)
        {
            if (size > 0) {
                $visit(fresh()); // @visit
                $walk(size / 2);
                $walk(size - 1 - size / 2);
            }
        }

        static void $run(int n)
        {
            $walk(n);
        }
    """)
    p.expect("loop", "visit", "visit", formula="n")
