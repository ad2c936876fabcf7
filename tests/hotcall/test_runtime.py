import pytest

from support import facts

INVALID_PARAMETER, ENCLAVE_LOST = 0x0002, 0x0004
INVALID_FUNCTION, NOT_ALLOWED = 0x1001, 0x1007


@pytest.fixture(scope="module", params=["ordinary", "hot"])
def seen(request, programs):
    found = facts(programs("runtime").run(request.param, timeout=120))
    assert found["went_hot"] == (request.param == "hot")
    return found


def test_calls_of_every_kind_give_their_results(seen):
    names = ("signed_result", "string", "wide_value", "out_buffer", "ocall")
    assert [seen[name] for name in names] == [-7, 4, 321, 3, 42]


def test_many_threads_share_one_runtime(seen):
    assert seen["threads"] == 4 * 5000


def test_a_forked_child_does_not_wait_for_its_parents_worker(seen):
    assert seen["after_fork"] == ENCLAVE_LOST


def test_a_call_can_do_no_more_than_an_ecall_could(seen):
    assert seen["private"] == seen["runtime_itself"] == NOT_ALLOWED
    assert seen["unknown_id"] == INVALID_FUNCTION
    assert seen["buffer_inside"] == seen["wide_value_inside"] == INVALID_PARAMETER


def test_a_graph_iterates_and_branches_in_one_transition(seen):
    assert seen["graph_transitions"] == 1
    assert seen["graph_results"] == -10
    assert seen["graph_branch"] == 6 + 7 + 8 + 9 + 10


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("graph_private", NOT_ALLOWED),
        ("list_inside", INVALID_PARAMETER),
        ("list_overflows", INVALID_PARAMETER),
        ("wide_store", INVALID_PARAMETER),
        ("unset_value", INVALID_PARAMETER),
        ("body_too_long", INVALID_PARAMETER),
    ],
)
def test_a_malformed_graph_is_refused_before_any_call(seen, name, status):
    assert (seen[name], seen[f"{name}_ran"]) == (status, 0)


@pytest.mark.parametrize("name", ["past_the_end", "endless"])
def test_a_failure_stops_the_graph_and_names_the_node(seen, name):
    assert (seen[name], seen[f"{name}_node"], seen[f"{name}_ran"]) == (INVALID_PARAMETER, 1, 1)


def test_cache_policies(seen):
    assert f"{seen['fifo']:05}" == "00100"
    assert f"{seen['lru']:05}" == "00101"


def test_cache_invalidation(seen):
    assert seen["forget"] == 10
    assert seen["stale_store_and_clear"] == 0
