"""Shapes in which nothing can be gained."""

from planted.registry import held_out


@held_out
def ballot_turnout(p):
    """The same question, but other servers add voters, so the answer creeps up by itself."""
    p.state("static int $voters, $asked;")
    p.ecall("int $turnout(int election)", "return $voters += (mix(++$asked) >> 9) % 3 == 0;")
    p.app("""
        static void $run(int n)
        {
            for (int refresh = 0; refresh < 2; refresh++) {
                $turnout(1);
                long_work();
            }
        }
    """)


@held_out
def ballot_spent_code(p):
    """A code is good once. It is sent again, and then the answer is another."""
    p.state("static int $last;")
    p.ecall("int $redeem(int code)", "int is_new = code != $last; $last = code; return is_new;")
    p.app("""
        static void $run(int n)
        {
            int code = fresh();
            for (int sent = 0; sent <= n % 2; sent++) {
                $redeem(code);
                long_work();
            }
        }
    """)


@held_out
def ad_beacons(p):
    """Browsers decide what arrives, most of it views."""
    p.actions("view click install sale")
    p.app("""
        HELPER void $handle(int beacon)
        {
            int share = below(100);
            if (share < 45) {
                $view(beacon);
            } else if (share < 75) {
                $click(beacon);
            } else if (share < 90) {
                $install(beacon);
            } else {
                $sale(beacon);
            }
        }

        static void $run(int n)
        {
            for (int i = 0; i < n + 2; i++) {
                $handle(fresh());
                WORK;
            }
        }
    """)


@held_out
def contact_padded(p):
    """A request is padded before it is encrypted, so all of its bytes are needed."""
    p.ecall(
        "int $submit([in, count=4096] const int *sealed)",
        "int tag = 0; for (int i = 0; i < 4096; i++) { tag = mix(tag ^ sealed[i]); } return tag;",
    )
    p.app("""
        static void $run(int n)
        {
            int sealed[4096];
            for (int i = 0; i < 4096; i++) {
                sealed[i] = (i < n ? fresh() : 0) ^ fresh();
            }
            $submit(sealed);
        }
    """)


@held_out
def backup_upload(p):
    """Each part is sent over the network between its sealing and its entry in the index."""
    p.getters("seal")
    p.actions("record")
    p.app("""
        static void $run(int n)
        {
            for (int part = 0; part <= n % 3; part++) {
                long_work();
                int tag = $seal(fresh());
                long_work();
                $record(tag);
            }
        }
    """)


@held_out
def backup_exact(p):
    """The buffer's size varies widely, and it is always filled."""
    p.ecall(
        "void $read(int chunk, [out, size=size] uint8_t *data, size_t size)",
        "for (size_t i = 0; i < size; i++) { data[i] = (uint8_t)mix(chunk + (int)i); }",
    )
    p.app("""
        static void $run(int n)
        {
            uint8_t data[16384];
            $read(fresh(), data, (size_t)4 << n);
            WORK;
        }
    """)


@held_out
def identity_directory(p):
    """The answer decides, but the directory is asked over the network before the next call."""
    p.getters("is_federated", "mix(key) >> 9 & 1")
    p.actions("link")
    p.app("""
        HELPER int $ask_directory(int user)
        {
            long_work();
            return user ^ fresh();
        }

        static void $run(int n)
        {
            int user = fresh();
            if ($is_federated(user)) {
                $link($ask_directory(user));
            }
        }
    """)


@held_out
def telemetry_rare_warning(p):
    """One OCall, in few of the calls, between two long halves."""
    p.ocall("void $warn(int batch)")
    p.ecall(
        "int $validate(int batch)",
        "long_work(batch); if (mix(batch) % 4 == 0) { $warn(batch); } long_work(-batch); return 0;",
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            $validate(fresh());
        }
    """)
