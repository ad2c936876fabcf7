"""Shapes as stream processing in an enclave has them."""

from planted.registry import shape


@shape
def stream_tumbling(p):
    """Every fourth event closes a window, by a count that outlives the batch."""
    p.actions("accumulate publish")
    p.ecall("int $close(int window)", "sink(window); return mix(window);")
    p.app("""
        static void $run(int n)
        {
            static __thread int seen;
            UNROLL for (int event = 0; event < 2 * n; event++) { // @loop
                $accumulate(fresh());
                WORK;
                if (++seen % 4 == 0) {
                    int sum = $close(fresh()); // @close
                    $publish(sum);
                }
            }
        }
    """)
    p.expect("loop", "loop", "accumulate close publish", formula="n + 2p")
    p.allow("sequence", "close", "close publish")


@shape
def stream_full_state(p):
    """A refusal is answered by making room and by the same call once more."""
    p.state("static int $held;")
    p.ecall(
        "int $offer(int event)",
        "if ($held >= 8) { return -28; } $held += 2 + mix(event) % 7; return 0;",
    )
    p.ecall("void $compact(int watermark)", "sink(watermark); $held = 0;")
    p.app("""
        HELPER void $ingest(int event)
        {
            if ($offer(event) == -28) { // @test
                $compact(fresh()); // @full
                WORK;
                $offer(event);
            }
        }

        static void $run(int n)
        {
            $ingest(fresh());
            WORK;
        }
    """)
    spellings = {f"offer {test}" for test in ("== -28", "!= 0", "< 0", "== 0", "!= -28", ">= 0")}
    p.expect("branch", "test", "offer compact", predicate=spellings)
    p.allow("sequence", "full", "compact offer")
