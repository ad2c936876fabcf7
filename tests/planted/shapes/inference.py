"""Shapes as inference on a secret model has them."""

from planted.registry import shape


@shape
def model_layers(p):
    p.ecall("int $input(int sample)", "sink(sample); return mix(sample);")
    p.ecall("int $dense(int tensor)", "sink(tensor); return mix(tensor + 1);")
    p.ecall("int $normalize(int tensor)", "sink(tensor); return mix(tensor + 2);")
    p.ecall("int $activate(int tensor)", "sink(tensor); return mix(tensor + 3);")
    p.ecall("int $label(int tensor)", "return mix(tensor + 4);")
    p.app("""
        static void $run(int n)
        {
            int tensor = $input(fresh());
            UNROLL for (int layer = 0; layer <= n; layer++) { // @loop
                tensor = $dense(tensor);
                if (layer % 2 == 1) {
                    tensor = $normalize(tensor);
                }
                tensor = $activate(tensor);
                WORK;
            }
            $label(tensor);
        }
    """)
    p.expect("loop", "loop", "dense normalize activate", formula="2 + 2n + p")


@shape
def model_ensemble(p):
    p.ecall("int $tree(int sample, int index)", "sink(index); return mix(sample + index);")
    p.ecall("int $vote(int sample)", "sink(sample); return mix(sample - 1);")
    p.app("""
        HELPER void $predict(int sample, int trees)
        {
            UNROLL for (int index = 0; index < trees; index++) { // @inner
                $tree(sample, index);
            }
            $vote(sample);
        }

        static void $run(int n)
        {
            int trees = 3 + below(4);
            for (int i = 0; i < n; i++) { // @loop
                $predict(fresh(), trees);
                WORK;
            }
        }
    """)
    p.expect("loop", "loop", "tree vote", formula="n + nm")
    p.expect("loop", "inner", "tree")


@shape
def model_tokens(p):
    """It runs until a result says so, but each round does new work: no polling."""
    p.state("static int $left;")
    p.ecall("int $prompt(int text, int words)", "$left = words; return mix(text) | 4;")
    p.ecall("int $forward(int token)", "sink(token); return mix(token);")
    p.ecall("int $sample(int logits)", "return --$left > 0 ? mix(logits) | 4 : 2;")
    p.app("""
        static void $run(int n)
        {
            int token = $prompt(fresh(), n + 2);
            while (token != 2) { // @loop
                int logits = $forward(token);
                WORK;
                token = $sample(logits); // @sample
            }
        }
    """)
    p.expect("loop", "loop", "forward sample", formula="1 + 2n")
    p.allow("branch", "sample", "sample forward")


@shape
def model_cascade(p):
    p.ecall(
        "int $small(int image, [out] int *confidence)",
        "*confidence = (mix(image) >> 9) % 5 + 1; return mix(image + 1);",
    )
    p.getters("large")
    p.app("""
        HELPER int $classify(int image)
        {
            int confidence;
            int guess = $small(image, &confidence); // @test
            WORK;
            return confidence > 3 ? guess : $large(image);
        }

        static void $run(int n)
        {
            $classify(fresh());
            WORK;
        }
    """)
    p.expect("branch", "test", "small large")  # without payloads, the trace has no numbers


@shape
def model_weights(p):
    p.ocall(
        "void $page_in(int layer, [in, out, count=8192] int *weights)",
        "for (int i = 0; i < 8192; i++) { weights[i] = (layer + i) | 0x01010101; }",
    )
    p.ecall(
        "void $convolve(int layer)",
        """
        int weights[8192] = {0};
        long_work(layer);
        $page_in(layer, weights);
        long_work(weights[layer & 8191]);
        """,
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            $convolve(fresh()); // @call
            WORK;
        }
    """)
    p.expect("oversized-buffer", "call", "page_in", parameter="weights", needed_direction="out")
