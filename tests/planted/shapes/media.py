"""Shapes as a player of protected media has them."""

from planted.registry import shape


@shape
def drm_subsamples(p):
    """The inner loop has another length in each round, and a call on either side."""
    p.actions("set_vector decrypt submit")
    p.app("""
        static void $run(int n)
        {
            for (int sample = 0; sample <= n; sample++) { // @loop
                int ranges = 1 + below(6);
                $set_vector(fresh());
                UNROLL for (int range = 0; range < ranges; range++) { // @inner
                    $decrypt(fresh());
                }
                WORK;
                $submit(fresh());
            }
        }
    """)
    p.expect("loop", "loop", "set_vector decrypt submit", formula="2n + m")  # m counts all rounds
    p.expect("loop", "inner", "decrypt")


@shape
def drm_module(p):
    """The calls go through the module's table of methods."""
    p.ecall("int $open(int content)", "sink(content); return mix(content);")
    p.ecall("int $nonce(int session)", "sink(session); return mix(session + 1);")
    p.ecall("int $request(int session, int nonce)", "return mix(session ^ nonce);")
    p.app("""
        static int $do_open(int content) { return $open(content); }
        static int $do_nonce(int session) { return $nonce(session); }
        static int $do_request(int session, int nonce) { return $request(session, nonce); }

        static struct $methods {
            int (*open)(int), (*nonce)(int), (*request)(int, int);
        } $table = {$do_open, $do_nonce, $do_request}, *volatile $module = &$table;

        static void $run(int n)
        {
            int session = $module->open(fresh()); // @first
            WORK;
            int nonce = $module->nonce(session);
            $module->request(session, nonce);
        }
    """)
    edges = {"nonce.session": "open", "request.session": "open", "request.nonce": "nonce"}
    p.expect("sequence", "first", "open nonce request", formula="3", edges=edges)


@shape
def drm_decoder(p):
    """A wait between two calls, with a limit that is never reached."""
    p.state("static int $busy;")
    p.ecall("void $queue(int frame)", "$busy = 6 + mix(frame) % 14;")
    p.ecall("int $dequeue(int decoder)", "return --$busy > 0 ? -1 : mix(decoder);")
    p.actions("render")
    p.app("""
        static void $run(int n)
        {
            int decoder = fresh(), picture = -1;
            $queue(fresh());
            for (int patience = 1000; patience > 0; patience--) { // @loop
                picture = $dequeue(decoder); // @ask
                if (picture >= 0) {
                    break;
                }
                WORK;
            }
            $render(picture);
        }
    """)
    p.expect("polling", "loop", "dequeue")
    p.allow("branch", "ask", "dequeue render")


@shape
def drm_rental_clock(p):
    """The clock is read first in each long call of a loop."""
    p.ocall("void $clock([out] uint64_t *seconds)", "*seconds = (uint64_t)fresh();")
    p.ecall(
        "int $play(int segment)",
        "uint64_t now; $clock(&now); long_work(segment ^ (int)now); return 0;",
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            for (int segment = 0; segment < 2 + n % 2; segment++) {
                $play(fresh()); // @call
                long_work();
            }
        }
    """)
    p.expect("reorder", "call", "clock play", at="start")
