"""The same answers to the same questions, and what changes them."""

from planted.registry import shape


@shape
def pure_lookup(p):
    p.getters("get")
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $get(below(10)); // @get
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "get", formula="n")
    p.expect("repeat", "get", "get", invalidators={})


@shape
def set_by_key(p):
    p.state("static int $values[6];")
    p.getters("get", "mix(key) + $values[key]")
    p.ecall("void $set(int key, int value)", "$values[key] = value;")
    p.app("""
        static void $run(int n)
        {
            if (below(2) == 0) {
                $set(below(6), fresh());
                long_work();
            }
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $get(below(6)); // @get
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "get", formula="n")
    p.expect("repeat", "get", "get", invalidators={"set": "key"})


@shape
def cleared_whole(p):
    p.state("static int $salt;")
    p.getters("get", "mix(key + $salt)")
    p.ecall("void $rekey(int salt)", "$salt = salt;")
    p.app("""
        static void $run(int n)
        {
            if (below(4) == 0) {
                $rekey(fresh());
                long_work();
            }
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $get(below(5)); // @get
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "get", formula="n")
    p.expect("repeat", "get", "get", invalidators={"rekey": "whole"})


@shape
def dropped_by_value(p):
    p.state("static int $ids[6], $made;")
    p.getters("get", "$ids[key] ? $ids[key] : ($ids[key] = 1000 + ++$made)")
    drop = "for (int i = 0; i < 6; i++) { $ids[i] = $ids[i] == id ? 0 : $ids[i]; }"
    p.ecall("void $drop(int id)", drop)
    p.app("""
        static void $run(int n)
        {
            int id = 0;
            UNROLL for (int i = 0; i < n; i++) { // @loop
                id = $get(below(6)); // @get
            }
            if (below(2)) {
                long_work();
                $drop(id);
            }
        }
    """)
    p.expect("loop", "loop", "get", formula="n")
    p.expect("repeat", "get", "get", invalidators={"drop": "value"})


@shape
def by_name(p):
    p.ecall("int $get([in, string] const char *name)", "return mix(name[0] + name[1]);")
    p.app("""
        static void $run(int n)
        {
            static const char *const names[] = {"red", "green", "blue", "white"};
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $get(names[below(4)]); // @get
            }
        }
    """)
    p.expect("loop", "loop", "get", formula="n")
    p.expect("repeat", "get", "get", invalidators={})
