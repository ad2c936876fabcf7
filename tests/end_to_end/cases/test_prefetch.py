"""A prefetch skips the program's own test, which the traced run may never have needed."""

from helpers.folding_case import TRACED, UNTRACED, Case, lines


def test_a_getter_that_aborts_is_not_asked_for_a_slot_that_the_program_skips(tmp_path):
    case = Case(
        tmp_path,
        edl="trusted { public int find(int key); public int value_at(int slot); };",
        enclave="""
            int find(int key) { return key >= 0 && key < 1400 ? key / 7 : 200; }
            int value_at(int slot) { if (slot < 0 || slot >= 200) abort(); return slot * slot; }
        """,
        app=r"""
            enum { END = 200 }; /* what `find` gives for a missing key, and no traced key is */

            static void show(int key)
            {
                int slot, value = -1;
                check(find(eid, &slot, key));
                if (slot != END) check(value_at(eid, &value, slot));
                printf("%d\n", value);
            }

            static void work(int untraced)
            {
                for (int i = 0; i < 200 + 2 * untraced; i++) {
                    show(7 * i);
                }
            }
        """,
    )
    squares = [slot * slot for slot in range(200)]
    case.expect(TRACED, lines(squares))
    case.expect(UNTRACED, lines([*squares, -1, -1]))
    why = case.why_not("prefetch find value_at")
    assert "harmless:value_at: enclave.c:8: it may call abort" in why


def test_a_mean_is_not_asked_of_no_rows(tmp_path):
    case = Case(
        tmp_path,
        edl="trusted { public int select_from(int least); public int mean(void); };",
        enclave="""
            static int count, sum;
            int mean(void) { return sum / count; }
            int select_from(int least)
            {
                count = sum = 0;
                for (int row = 0; row < 300; row++) {
                    if (row >= least) count++, sum += row;
                }
                return count;
            }
        """,
        app=r"""
            static void query(int least)
            {
                int rows, average = 0;
                check(select_from(eid, &rows, least));
                if (rows > 0) check(mean(eid, &average)); /* always, in the trace */
                printf("%d rows, mean %d\n", rows, average);
            }

            static void work(int untraced)
            {
                for (int i = 0; i < 200; i++) {
                    query(untraced ? 2 * i : i);
                }
            }
        """,
    )
    answers = [f"{300 - least} rows, mean {(least + 299) // 2}" for least in range(300)]
    case.expect(TRACED, lines(answers[:200]))
    case.expect(UNTRACED, lines(answers[::2] + 50 * ["0 rows, mean 0"]))
    why = case.why_not("prefetch select_from mean")
    assert "harmless:mean: enclave.c:8: it may divide by zero" in why
    # A graph has the program's test, so it may make all the calls.
    assert case.tally(case.patched_command, UNTRACED) == [350, 1]
