"""Shapes in which nothing can be gained."""

from planted.registry import shape


@shape
def next_nonce(p):
    """The same question every time, and never the same answer."""
    p.state("static int $issued;")
    p.ecall("int $take(int channel)", "return channel + ++$issued;")
    p.app("""
        static void $run(int n)
        {
            $take(1);
            WORK;
        }
    """)


@shape
def reused_frame(p):
    """The same address, length and verdict, but other bytes."""
    p.ecall(
        "int $authentic([in, count=64] const int *frame)",
        "int sum = 0; for (int i = 0; i < 64; i++) { sum ^= frame[i]; } return mix(sum) != 7;",
    )
    p.app("""
        static void $run(int n)
        {
            static __thread int frame[64];
            for (int i = 0; i < 64; i++) {
                frame[i] = i < 40 ? 0x45454545 : fresh();
            }
            $authentic(frame);
        }
    """)


@shape
def user_confirms(p):
    """The result decides, but a person is asked in between."""
    p.getters("review", "mix(key) >> 9 & 1")
    p.actions("approve")
    p.app("""
        static void $run(int n)
        {
            int payment = fresh();
            if ($review(payment)) {
                long_work();
                $approve(payment);
            }
        }
    """)


@shape
def batched_ring(p):
    """Already one call a batch, with a buffer cut to size that is read and written throughout."""
    p.ecall(
        "void $encrypt([in, out, count=words] int *ring, size_t words)",
        "for (size_t i = 0; i < words; i++) { ring[i] = mix(ring[i]); }",
    )
    p.app("""
        static void $run(int n)
        {
            int ring[LARGEST * 375];
            for (int i = 0; i < n * 375; i++) {
                ring[i] = fresh();
            }
            $encrypt(ring, (size_t)n * 375);
        }
    """)


@shape
def remote_rounds(p):
    """Each call waits for the peer's answer to the one before."""
    p.getters("challenge respond")
    p.app("""
        static void $run(int n)
        {
            int token = fresh();
            for (int i = 0; i < 2 + n % 2; i++) {
                token = $challenge(token);
                long_work();
                token = $respond(token);
                long_work();
            }
        }
    """)


@shape
def client_pipeline(p):
    """Clients choose each command, and tend to stay with their last one."""
    p.getters("get exists", "mix(key) >> 9 & 1")
    p.actions("put remove touch")
    p.app("""
        HELPER void $serve(int command, int key)
        {
            switch (command) {
            case 0: $get(key); break;
            case 1: $exists(key); break;
            case 2: $put(key); break;
            case 3: $remove(key); break;
            default: $touch(key);
            }
        }

        static void $run(int n)
        {
            int command = below(5);
            for (int i = 0; i < n; i++) {
                $serve(command, fresh());
                command = below(4) ? below(5) : command;
                WORK;
            }
        }
    """)
