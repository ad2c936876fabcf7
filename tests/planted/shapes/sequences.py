"""Calls that come back to back."""

from planted.registry import shape


@shape
def pair(p):
    p.actions("lock store")
    p.app("""
        static void $run(int n)
        {
            $lock(fresh()); // @first
            WORK;
            $store(fresh());
        }
    """)
    p.expect("sequence", "first", "lock store", formula="2")


@shape
def chain(p):
    p.getters("open read")
    p.actions("close")
    p.app("""
        static void $run(int n)
        {
            int handle = $open(fresh()); // @first
            WORK;
            int value = $read(handle);
            MAYBE;
            $close(value);
        }
    """)
    edges = {"read.key": "open", "close.key": "read"}
    calls, formula = "open read close" + " note" * p.notes, "3" + " + p" * p.notes
    p.expect("sequence", "first", calls, formula=formula, edges=edges)


@shape
def across_helpers(p):
    p.getters("make")
    p.actions("name link")
    p.app("""
        HELPER int $create(void)
        {
            WORK;
            return $make(fresh());
        }

        HELPER void $publish(int id)
        {
            $name(id); // @publish
            $link(id);
        }

        static void $run(int n)
        {
            int id = $create(); // @first
            $publish(id);
            WORK;
        }
    """)
    edges = {"name.key": "make", "link.key": "make"}
    p.expect("sequence", "first", "make name link", formula="3", edges=edges)
    p.allow("sequence", "publish", "name link")


@shape
def same_call_thrice(p):
    p.actions("set commit")
    p.app("""
        static void $run(int n)
        {
            $set(fresh()); // @first
            $set(fresh());
            WORK;
            $set(fresh());
            $commit(fresh());
        }
    """)
    p.expect("sequence", "first", "set commit", formula="4")


@shape
def parted_by_a_wait(p):
    p.actions("ask send take check")
    p.app("""
        static void $run(int n)
        {
            $ask(fresh()); // @first
            $send(fresh());
            long_work();
            $take(fresh()); // @second
            $check(fresh());
            WORK;
        }
    """)
    p.expect("sequence", "first", "ask send", formula="2")
    p.expect("sequence", "second", "take check", formula="2")
