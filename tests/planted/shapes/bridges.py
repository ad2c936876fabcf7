"""What one ECall wastes: OCalls inside it, and bytes that are copied for nothing."""

from planted.registry import shape


@shape
def chatty(p):
    p.ocall("void $emit(int value)")
    p.ecall("void $dump(int count)", "for (int i = 0; i < count; i++) { $emit(i); }")
    p.app("""
        static void $run(int n)
        {
            $dump(n + 2); // @call
            WORK;
        }
    """)
    p.expect("ocall-burst", "call", "emit", formula="1 + n", inside="dump")


@shape
def copier(p):
    p.ocall("int $read(int at)", "return at + 1;")
    p.ocall("void $write(int value)")
    loop = "for (int i = 0, value; i < count; i++) { $read(&value, i); $write(value); }"
    p.ecall("void $copy(int count)", loop)
    p.app("""
        static void $run(int n)
        {
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $copy(3 + below(4)); // @call
            }
        }
    """)
    p.expect("loop", "loop", "copy", formula="n")
    p.expect("ocall-burst", "call", "read write", formula="1 + 2n", inside="copy")


@shape
def clock_first(p):
    p.ocall("int $now(int clock)", "return fresh();")
    p.ecall("void $stamp(int key)", "int time; $now(&time, 0); long_work(time);", is_long=True)
    p.app("""
        static void $run(int n)
        {
            $stamp(fresh()); // @call
            WORK;
        }
    """)
    p.expect("reorder", "call", "now stamp", at="start")


@shape
def log_last(p):
    p.ocall("void $log(int key)")
    p.actions("begin")
    p.ecall("void $apply(int key)", "long_work(key); $log(key);", is_long=True)
    p.app("""
        static void $run(int n)
        {
            $begin(fresh()); // @first
            $apply(fresh()); // @call
        }
    """)
    p.expect("sequence", "first", "begin apply", formula="2")
    p.expect("reorder", "call", "log apply", at="end")


@shape
def short_message(p):
    p.ecall("void $send([in, size=size] const char *text, size_t size)", "sink(text[0]);")
    p.app("""
        static void $run(int n)
        {
            char text[16384] = "";
            snprintf(text, sizeof text, "%d", fresh());
            $send(text, sizeof text); // @call
        }
    """)
    p.expect("oversized-buffer", "call", "send", parameter="text", needed_direction="in")


@shape
def short_answer(p):
    p.ecall("void $fetch(int key, [out, size=16384] char *to)", "memset(to, key | 1, 40);")
    p.app("""
        static void $run(int n)
        {
            char value[16384];
            UNROLL for (int i = 0; i < n; i++) { // @loop
                $fetch(fresh(), value); // @call
            }
        }
    """)
    p.expect("loop", "loop", "fetch", formula="n")
    p.expect("oversized-buffer", "call", "fetch", parameter="to", most_used=40)


@shape
def never_written(p):
    p.ecall("void $digest([in, out, size=16384] char *data)", "sink(data[5]);")
    p.app("""
        static void $run(int n)
        {
            char data[16384];
            memset(data, fresh() | 1, sizeof data);
            snprintf(data, 16, "%d", fresh());
            $digest(data); // @call
        }
    """)
    p.expect("oversized-buffer", "call", "digest", parameter="data", needed_direction="in")
