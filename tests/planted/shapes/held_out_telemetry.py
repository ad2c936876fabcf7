"""Shapes as a collector of private telemetry has them."""

from planted.registry import held_out


@held_out
def telemetry_samples(p):
    """Each sample looks up its metric's number anew."""
    p.ecall("int $metric([in, string] const char *name)", "return mix(name[0] * 256 + name[1]);")
    p.ecall("void $observe(int metric, int value)", "sink(metric ^ value);")
    p.app("""
        static void $run(int n)
        {
            static const char *const names[] = {"cpu", "memory", "disk", "latency", "errors"};
            UNROLL for (int i = 0; i < n; i++) { // @loop
                int metric = $metric(names[below(5)]); // @get
                $observe(metric, fresh());
                MAYBE;
            }
        }
    """)
    calls, formula = "metric observe" + " note" * p.notes, "2n" + " + p" * p.notes
    p.expect("loop", "loop", calls, formula=formula)
    p.expect("repeat", "get", "metric", invalidators={})


@held_out
def telemetry_drain(p):
    """It takes until nothing is left, and each answer is a new report: no polling."""
    p.state("static int $left, $taken;")
    p.ecall("void $close(int reports)", "$left = reports;")
    p.ecall(
        "int $take(int epoch, [out] int *report)",
        "if ($left == 0) { return 0; } $left--; *report = mix(++$taken); return 1;",
    )
    p.app("""
        static void $run(int n)
        {
            int epoch = fresh(), report;
            $close(n + 1);
            while ($take(epoch, &report)) { // @loop
                work();
            }
        }
    """)
    p.expect("loop", "loop", "take")


@held_out
def telemetry_scrape(p):
    """A line at a time goes out, as its name and then its value, through a helper."""
    p.ocall("void $put([in, string] const char *text)")
    p.ocall("void $put_number(int value)")
    p.state('static void $line(int value) { $put("count "); $put_number(value); }')
    p.ecall(
        "int $scrape(int client, int series)",
        """
        long_work(client);
        for (int i = 0; i < series; i++) { $line(mix(client + i)); }
        long_work(series);
        return series;
        """,
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            if ($scrape(fresh(), 2 * n + 1) > 0) { // @call
                WORK;
            }
        }
    """)
    p.expect("ocall-burst", "call", "put put_number", formula="1 + 2n", inside="scrape")


@held_out
def telemetry_wake(p):
    """Most long calls end by waking the uploader."""
    p.ocall("void $wake(int queue)")
    p.ecall(
        "int $aggregate(int batch)",
        "long_work(batch); if ((mix(batch) >> 9) % 8) { $wake(1); } return 0;",
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            $aggregate(fresh()); // @call
            WORK;
        }
    """)
    p.expect("reorder", "call", "wake aggregate", at="end")
