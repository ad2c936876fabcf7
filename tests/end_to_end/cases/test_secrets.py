"""What a program passes or gets at run time stays out of callfold's files and caches."""

import re

from helpers.folding_case import TRACED, UNTRACED, Case
from helpers.support import callfold

PIN = 7391824650


def test_a_pin_that_never_changed_in_the_trace_is_in_no_plan_patch_or_report(tmp_path, monkeypatch):
    monkeypatch.setenv("PIN", str(PIN))
    case = Case(
        tmp_path,
        edl="trusted { public int deposit(int amount); public int balance(uint64_t pin); };",
        enclave="""
            static unsigned total;
            int deposit(int amount) { return total += amount; }
            int balance(uint64_t pin) { return pin % 97 == 81 ? total : -1; }
        """,
        app=r"""
            static int next_amount(void) { static int turn; return 1 + turn++ % 4; }

            /* To the trace, the PIN is a constant with which `balance` could be prefetched. */
            static void work(int untraced)
            {
                uint64_t pin = strtoull(getenv("PIN"), NULL, 10) + untraced;
                int result;
                for (int i = 0; i < 200; i++) {
                    check(deposit(eid, &result, next_amount()));
                    check(balance(eid, &result, pin));
                }
                printf("%d\n", result);
            }
        """,
    )
    case.expect(TRACED, "500\n")
    case.expect(UNTRACED, "-1\n")
    assert "prefetch deposit balance" in case.on()
    took = case.transitions(TRACED)
    assert max(took.run, took.patched) < 250 < took.plain

    callfold("export", case.trace, "--plan", case.plan, "-o", report := tmp_path / "report.html")
    texts = {file.name: file.read_text() for file in (case.plan, report, *case.src.iterdir())}
    texts |= {"suggest": str(case.advice), "patch": case.patch_said}
    spellings = re.compile(f"{PIN}|{PIN:,}|{PIN:_}|{PIN:x}", re.IGNORECASE)
    assert "e_rules.h" in texts
    assert [name for name, text in texts.items() if spellings.search(text)] == []


def test_no_cache_keeps_an_unsealed_secret_after_the_enclaves_end(tmp_path):
    case = Case(
        tmp_path,
        build_options=["--heap-mib", 1],
        edl="trusted { public void unseal(int slot, [out, size=32] char *secret); };",
        enclave="""
            void unseal(int slot, char *secret)
            {
                for (int i = 0; i < 32; i++) secret[i] = 'A' + ((slot & 7) + 7 * i) % 26;
            }
        """,
        app=r"""
            /* Searches this process's own memory, without making a copy to compare with.
             * `free` overwrites the start of a block, so the second half must do. */
            static int copies(int slot)
            {
                char line[512], mode[8], *from, *to;
                int found = 0;
                FILE *maps = fopen("/proc/self/maps", "r");
                while (fgets(line, sizeof line, maps)) {
                    if (sscanf(line, "%p-%p %7s", &from, &to, mode) != 3) continue;
                    for (; !strcmp(mode, "rw-p") && from + 32 <= to; from++) {
                        int i = 16;
                        while (i < 32 && from[i] == 'A' + (slot + 7 * i) % 26) i++;
                        found += i == 32;
                    }
                }
                fclose(maps);
                return found;
            }

            static void work(int untraced)
            {
                char secret[32];
                for (int i = 0; i < 100; i++) {
                    check(unseal(eid, 3 + untraced, secret));
                }
                printf("%.8s is %s\n", secret, copies(3 + untraced) ? "found" : "missed");
                explicit_bzero(secret, sizeof secret);
                sgx_destroy_enclave(eid);
                printf("%d copies are left\n", copies(3 + untraced));
            }
        """,
    )
    case.expect(TRACED, "DKRYFMTA is found\n0 copies are left\n")
    case.expect(UNTRACED, "ELSZGNUB is found\n0 copies are left\n")
    assert case.transitions(UNTRACED) == (100, 1, 1)
