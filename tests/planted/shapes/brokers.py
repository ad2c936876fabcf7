"""Shapes as a message broker in an enclave has them."""

from planted.registry import shape


@shape
def broker_fan_out(p):
    p.ecall("int $unwrap(int message)", "sink(message); return mix(message);")
    p.ecall("int $wrap_for(int plain, int client)", "return mix(plain ^ client);")
    p.ecall("void $release(int plain)", "sink(plain);")
    p.app("""
        struct $client { int id, is_online, outbox; };

        static void $run(int n)
        {
            struct $client clients[LARGEST + 2];
            for (int i = 0; i < n + 2; i++) {
                clients[i] = (struct $client){fresh(), i < 2 || below(4), 0};
            }
            int plain = $unwrap(fresh());
            UNROLL for (struct $client *to = clients; to < clients + n + 2; to++) { // @loop
                if (!to->is_online) {
                    continue;
                }
                to->outbox = $wrap_for(plain, to->id);
                WORK;
            }
            $release(plain);
        }
    """)
    p.expect("loop", "loop", "wrap_for", formula="2 + n", iterates_over="caller")


@shape
def broker_consumer(p):
    p.state("static int $asked;")
    p.ecall("int $cancelled(int consumer)", "return 0;")
    p.ecall(
        "int $next(int consumer)",
        "if (++$asked < 5 + mix(consumer) % 9) { return 0; } $asked = 0; return mix(consumer) | 1;",
    )
    p.app("""
        HELPER int $await(int consumer)
        {
            int message = 0;
            while (!$cancelled(consumer) && !(message = $next(consumer))) { // @loop
                usleep(50);
            }
            return message;
        }

        static void $run(int n)
        {
            $await(fresh());
            WORK;
        }
    """)
    p.expect("polling", "loop", "cancelled next")
    p.allow("repeat", "loop", "cancelled")


@shape
def broker_redelivery(p):
    p.ocall("int $send(int packet)", "return below(4) ? 0 : -11;")
    p.ocall("void $spool(int packet)")
    p.ecall(
        "void $resume(int client, int backlog)",
        """
        for (int i = 0, error; i < backlog; i++) {
            $send(&error, mix(client + i));
            if (error) { $spool(mix(client + i)); }
        }
        """,
    )
    p.app("""
        static void $run(int n)
        {
            $resume(fresh(), 3 + n); // @call
            WORK;
        }
    """)
    p.expect("ocall-burst", "call", "send spool", inside="resume")
    p.allow("ocall-branch", "call", "send spool")
    p.allow("reorder", "call", "send resume")
    p.allow("branch", "call", "send spool")


@shape
def broker_journal(p):
    p.ocall("void $persist([in, count=4] const int *entry)")
    p.ecall(
        "int $publish(int message, int quality)",
        """
        long_work(message);
        int entry[4] = {message, mix(message), mix(message + 1), mix(message + 2)};
        $persist(entry);
        return mix(message + quality);
        """,
        is_long=True,
    )
    p.ecall("void $acknowledge(int packet)", "sink(packet);")
    p.app("""
        static void $run(int n)
        {
            int packet = $publish(fresh(), 1 + n % 2); // @call
            long_work();
            $acknowledge(packet);
        }
    """)
    p.expect("reorder", "call", "persist publish", at="end")
