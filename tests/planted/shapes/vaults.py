"""Shapes as a password manager in an enclave has them."""

from planted.registry import shape


@shape
def vault_autofill(p):
    """The second factor is added only for the sites that the host knows to want one."""
    p.ecall("int $entry(int origin)", "return mix(origin);")
    p.ecall("int $user(int entry)", "return mix(entry + 1);")
    p.ecall("int $password(int entry)", "return mix(entry + 2);")
    p.ecall("int $code(int entry)", "return mix(entry + 3);")
    p.ecall("void $touch(int entry)", "sink(entry);")
    p.app("""
        HELPER void $fill(int wants_code)
        {
            int entry = $entry(fresh()); // @first
            $user(entry);
            $password(entry);
            if (wants_code) {
                $code(entry);
            }
            WORK;
            $touch(entry);
        }

        static void $run(int n)
        {
            $fill(n > 7);
            WORK;
        }
    """)
    edges = {f"{call}.entry": "entry" for call in ("user", "password", "code", "touch")}
    p.expect("sequence", "first", "entry user password code touch", formula="4 + p", edges=edges)


@shape
def vault_revision(p):
    """Each widget asks for itself. Either of two writers changes the answer, a reader does not."""
    p.state("static int $changes;")
    p.ecall("int $revision(int vault)", "return 100 + $changes;")
    p.ecall("void $save(int entry)", "sink(entry); $changes++;")
    p.ecall("void $trash(int entry)", "sink(-entry); $changes++;")
    p.getters("search")
    p.app("""
        static void $run(int n)
        {
            for (int widget = 0; widget < 3; widget++) {
                $revision(1); // @get
                long_work();
            }
            if (n <= 2) {
                $save(fresh());
            } else if (n <= 4) {
                $trash(fresh());
            } else if (n <= 9) {
                $search(fresh());
            }
        }
    """)
    p.expect("repeat", "get", "revision", invalidators={"save": "whole", "trash": "whole"})


@shape
def vault_export(p):
    """Each entry borrows untrusted memory, is written, and gives it back."""
    p.ocall("uint64_t $borrow(int size)", "return 0x550000000000 + 16ULL * fresh();")
    p.ocall("void $write(uint64_t block, int sealed)")
    p.ocall("void $give_back(uint64_t block)")
    p.ecall(
        "void $backup(int vault, int entries)",
        """
        long_work(vault);
        for (int i = 0; i < entries; i++) {
            uint64_t block;
            $borrow(&block, 64 + mix(vault + i) % 400);
            $write(block, mix(vault - i));
            $give_back(block);
        }
        """,
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            $backup(fresh(), n + 1); // @call
            WORK;
        }
    """)
    p.expect("ocall-burst", "call", "borrow write give_back", formula="1 + 3n", inside="backup")
    p.allow("reorder", "call", "give_back backup")


@shape
def vault_prompt(p):
    """An OCall brings a short phrase back in a large buffer."""
    p.ocall(
        "void $ask(int vault, [out, size=8192] char *phrase)",
        'snprintf(phrase, 8192, "%d-%d", fresh(), vault);',
    )
    p.ecall(
        "void $unlock(int vault)",
        """
        char phrase[8192];
        long_work(vault);
        $ask(vault, phrase);
        long_work(phrase[0] + (int)strlen(phrase));
        """,
        is_long=True,
    )
    p.app("""
        static void $run(int n)
        {
            WORK;
            $unlock(fresh()); // @call
        }
    """)
    p.expect("oversized-buffer", "call", "ask", parameter="phrase")
