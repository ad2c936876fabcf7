"""A rewrite whose answers go unused on another input rests, and comes back afterwards."""

import pytest

from helpers.folding_case import TABLE, TRACED, UNTRACED, Case, KeptSourceCase
from helpers.support import callfold, callfold_json

WASTING, RECOVERING = UNTRACED, 2
# So many calls pay off the largest debt that these programs run up.
PATIENCE = 84_000

LISTS = {
    "edl": """trusted {
        public int list(int first, [out, count=room] uint32_t *keys, size_t room);
        public int get(uint32_t key);
    };""",
    "enclave": """
        static int lists;
        int list(int first, uint32_t *keys, size_t room)
        {
            for (size_t i = 0; keys && i < room; i++) keys[i] = first + i;
            lists++;
            return room;
        }
        int get(uint32_t key) { return key * 3 % 1000; }
    """,
    "app": f"""
        static long sum;
        static int first = 1;

        static void visit(size_t room, int wanted)
        {{
            uint32_t keys[1000];
            int n, value;
            check(list(eid, &n, first, keys, room));
            first += n;
            for (int i = 0; i < wanted; i++) {{
                check(get(eid, &value, keys[i]));
                sum += value;
            }}
        }}

        static void work(int which)
        {{
            for (int i = 0; which && i < 20; i++) visit(1000, 0);
            for (int i = 0, value; which == {RECOVERING} && i < {PATIENCE}; i++)
                check(get(eid, &value, 0));
            for (int i = 0; i < 5; i++) visit(50 + i, 50 + i);
            printf("%ld\\n", sum);
        }}
    """,
}

SEARCHES = {
    **TABLE,
    "app": f"""
        static long sum;
        static int seen, first;

        static int is_enough(int value, int wanted)
        {{
            sum += value + 1;
            return ++seen >= wanted;
        }}

        static void search(int from, int n, int wanted)
        {{
            for (int i = 0; i < n; i++) {{
                int value;
                check(get(eid, &value, from + i));
                if (is_enough(value, wanted)) break;
            }}
        }}

        static void next_search(int n, int wanted)
        {{
            seen = 0;
            search(first, n, wanted);
            first += n;
            usleep(2000);
        }}

        static void work(int which)
        {{
            for (int i = 0; which && i < 20; i++) next_search(1000, 1);
            for (int i = 0, value; which == {RECOVERING} && i < {PATIENCE}; i++)
                check(get(eid, &value, 0));
            for (int i = 0; i < 5; i++) next_search(20 + i, 20 + i);
            next_search(600, 600);
            printf("%ld\\n", sum);
        }}
    """,
}


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    case = KeptSourceCase(tmp_path_factory.mktemp("lists"), **LISTS)
    assert "prefetch list get" in case.on()
    return case


def taken(case, command, which):
    assert case.outcome(command, which, folded=True) == case.outcome(case.plain_command, which)
    return case.tally(command, which)[1]


def test_a_prefetch_rests_while_its_answers_go_unused(lists):
    gets = sum(range(50, 55))
    assert taken(lists, lists.plain_command, TRACED) == 5
    assert taken(lists, lists.plain_command, WASTING) == 20 + 5 + gets
    assert taken(lists, lists.plain_command, RECOVERING) == 20 + 1 + 5


@pytest.mark.parametrize("which", [WASTING, RECOVERING])
def test_a_rest_is_predicted(lists, which):
    trace = lists.folder / f"{which}.db"
    options = ["--payloads", "-o", trace, "--edl", lists.src / "e.edl"]
    callfold("record", *options, "--", *lists.plain_command, which)
    (prefetch,) = (each for each in lists.advice["suggestions"] if each["kind"] == "prefetch")
    options = ["--only", prefetch["id"], "--total", "--rounds", 1]
    plan = callfold_json("replay", trace, lists.plan, *options)["variants"][-1]
    assert plan["transitions_saved"] == plan["predicted_transitions_saved"]
    assert (plan["transitions_saved"] > 0) == (which == RECOVERING)


def test_a_loop_rests_only_at_the_size_at_which_it_wastes(tmp_path):
    case = Case(tmp_path, **SEARCHES)
    assert "bundle get" in case.on()
    assert taken(case, case.patched_command, TRACED) == 5 + 1
    assert taken(case, case.patched_command, WASTING) == 20 + 5 + 600
    assert taken(case, case.patched_command, RECOVERING) == 20 + 1 + 5 + 1
