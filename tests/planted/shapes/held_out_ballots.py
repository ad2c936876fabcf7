"""Shapes as an election's server has them."""

from planted.registry import held_out


@held_out
def ballot_tally(p):
    """A spoilt ballot skips the rest of its round."""
    p.actions("reset add publish")
    p.ecall("int $verify(int ballot)", "return (mix(ballot) >> 9) % 5 ? 0 : -74;")
    p.ecall("int $decrypt(int ballot)", "return mix(ballot + 1);")
    p.app("""
        static void $run(int n)
        {
            int precinct = fresh();
            $reset(precinct);
            UNROLL for (int i = 0; i < n; i++) { // @loop
                int ballot = fresh();
                if ($verify(ballot) != 0) { // @test
                    WORK;
                    continue;
                }
                int choice = $decrypt(ballot); // @count
                $add(choice);
            }
            $publish(precinct);
        }
    """)
    p.expect("loop", "loop", "verify decrypt add", formula="2 + n + 2p")
    p.expect("branch", "test", "verify decrypt add", predicate={"verify == 0", "verify >= 0"})
    p.allow("sequence", "count", "decrypt add")


@held_out
def ballot_mixnet(p):
    """One loop fills the mix and another empties it."""
    p.actions("load shuffle")
    p.getters("unload")
    p.app("""
        static void $run(int n)
        {
            int batch = fresh();
            UNROLL for (int i = 0; i <= n; i++) { // @fill
                $load(fresh());
            }
            $shuffle(batch);
            UNROLL for (int i = 0; i <= n; i++) { // @empty
                $unload(batch + i);
                WORK;
            }
        }
    """)
    p.expect("loop", "fill", "load")
    p.expect("loop", "empty", "unload")


@held_out
def ballot_receipt(p):
    """Each status is checked and none fails. One call has two outputs."""
    p.ecall(
        "int $cast(int ballot, [out] uint32_t *serial, [out] uint64_t *tracker)",
        "sink(ballot); *serial = mix(ballot); *tracker = (uint64_t)mix(ballot + 1) << 8; return 0;",
    )
    p.ecall("int $strike_off(int voter, uint32_t serial)", "sink(voter ^ (int)serial); return 0;")
    p.ecall("int $attest(uint64_t tracker, [out] int *proof)", "*proof = mix(tracker); return 0;")
    p.app("""
        HELPER int $vote(int voter, int *proof)
        {
            uint32_t serial;
            uint64_t tracker;
            int error = $cast(fresh(), &serial, &tracker); // @first
            if (error) {
                goto out;
            }
            error = $strike_off(voter, serial);
            if (error) {
                goto out;
            }
            WORK;
            error = $attest(tracker, proof);
        out:
            return error;
        }

        static void $run(int n)
        {
            int proof;
            if ($vote(fresh(), &proof) == 0) {
                work();
            }
        }
    """)
    edges = {"strike_off.serial": "cast.serial", "attest.tracker": "cast.tracker"}
    p.expect("sequence", "first", "cast strike_off attest", formula="3", edges=edges)


@held_out
def ballot_ceremony(p):
    """The status is always good; the phase comes in an output."""
    p.state("static int $asked;")
    p.ecall(
        "int $progress(int election, [out] int *phase)",
        """
        int is_done = ++$asked > 5 + mix(election) % 12;
        $asked = is_done ? 0 : $asked;
        *phase = is_done ? 2 : 1;
        return 0;
        """,
    )
    p.app("""
        static void $run(int n)
        {
            int election = fresh(), phase = 1;
            while (phase != 2) { // @loop
                if ($progress(election, &phase) != 0) {
                    return;
                }
                WORK;
            }
        }
    """)
    p.expect("polling", "loop", "progress")
