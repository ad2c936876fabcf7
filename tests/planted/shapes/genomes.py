"""Shapes as the analysis of secret genomes has them."""

from planted.registry import shape


@shape
def genome_pileup(p):
    """A first-and-next iterator, with its calls in the head of the loop."""
    p.state("static int $left;")
    p.ecall("int $first(int region, int depth)", "$left = depth; return mix(region) | 1;")
    p.ecall("int $next(int read)", "return --$left > 0 ? mix(read) | 1 : 0;")
    p.actions("tally")
    p.app("""
        static void $run(int n)
        {
            for (int read = $first(fresh(), n + 1); read; read = $next(read)) { // @loop
                $tally(read);
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "tally next", formula="1 + 2n")
    p.allow("branch", "loop", "next tally")


@shape
def genome_coverage(p):
    """Only a depth between two bounds is trusted."""
    p.getters("depth", "5 * ((mix(key) >> 9) % 12)")
    p.actions("genotype")
    p.app("""
        static void $run(int n)
        {
            int start = fresh() >> 1;
            UNROLL for (int site = start; site < start + n + 1; site++) { // @loop
                int depth = $depth(site); // @test
                if (depth < 10 || depth > 40) {
                    continue;
                }
                WORK;
                $genotype(site);
            }
        }
    """)
    p.expect("loop", "loop", "depth genotype", formula="n + p")
    p.expect("branch", "test", "depth genotype")


@shape
def genome_reference(p):
    """Sorted reads ask for the same window several times, and then never again."""
    p.ecall(
        "void $window(int contig, uint64_t start, [out, size=64] char *bases)",
        'for (int i = 0; i < 64; i++) { bases[i] = "ACGT"[mix(contig + start + i) >> 9 & 3]; }',
    )
    p.app("""
        static void $run(int n)
        {
            char bases[64];
            int contig = 1 + below(22);
            uint64_t position = (uint64_t)fresh() >> 2;
            UNROLL for (int read = 0; read < 8 + 2 * n; read++) { // @loop
                $window(contig, position & ~63ULL, bases); // @get
                position += below(12);
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "window", formula="n")
    p.expect("repeat", "get", "window", invalidators={})


@shape
def genome_variants(p):
    """It reads until the host says that the file is over."""
    p.app("static __thread int $lines;")
    p.ocall("int $line(int file)", "return $lines-- > 0 ? fresh() : 0;")
    p.ocall("void $emit(int variant)")
    p.ecall(
        "void $annotate(int file)",
        """
        for (;;) {
            int variant;
            $line(&variant, file);
            if (!variant) { break; }
            $emit(mix(variant));
        }
        """,
    )
    p.app("""
        static void $run(int n)
        {
            $lines = 2 + n;
            $annotate(fresh()); // @call
        }
    """)
    p.expect("ocall-burst", "call", "line emit", inside="annotate")
    p.allow("ocall-branch", "call", "line emit")
    p.allow("reorder", "call", "line annotate")
    p.allow("reorder", "call", "line annotate")
    p.allow("branch", "call", "line emit")
