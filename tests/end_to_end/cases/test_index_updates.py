"""A client keeps counters in a map, and sends each word of a document through the enclave to a
server in the same process. The ECall may abort, and hands its work on by an OCall."""

import pytest

from helpers.folding_case import ABORTED, TRACED, UNTRACED, KeptSourceCase, lines
from helpers.support import needs_simulator

pytestmark = pytest.mark.slow

EDL = """
    trusted {
        public void update([in, size=size] const char *word, size_t size, [in] const int *uses);
    };
    untrusted { void store(int token); };
"""
ENCLAVE = """
    void update(const char *word, size_t size, const int *uses)
    {
        if (size > 8) abort();
        store(1000 * word[0] + *uses);
    }
"""
APP = r"""
    #include <string>
    #include <unordered_map>
    #include <vector>

    struct usage { int first, uses; };

    class client {
      public:
        void count(const std::string &word) { seen[word].uses++; }
        size_t size() const { return seen.size(); }
        void send(const std::vector<std::string> &words)
        {
            for (size_t i = 0; i < words.size(); i++) {
                update(eid, words[i].c_str(), words[i].size(), &seen[words[i]].uses);
                BETWEEN
            }
        }

      private:
        std::unordered_map<std::string, usage> seen;
    };

    static client *the_client = new client;

    void store(int token)
    {
        printf("%d of %zu\n", token, the_client->size());
        fflush(stdout);
        IN_OCALL
    }

    /* Input 1 has a word that was never counted, and input 2 one that ends the enclave. */
    static void work(int input)
    {
        std::vector<std::string> words;
        for (char letter = 'a'; letter <= 't'; letter++) words.push_back(std::string(1, letter));
        if (input == 2) words[15] = "far too long";
        for (int document = 0; document < 3; document++) {
            for (size_t i = 0; i < words.size(); i++) the_client->count(words[i]);
            if (input == 1 && document == 2) words[15] = "z";
            the_client->send(words);
        }
    }
"""
TOO_LONG = 2
VOUCH = "--vouch=self-contained:update"


def case_with(folder, between="", in_ocall="", enclave=ENCLAVE):
    app = APP.replace("BETWEEN", between).replace("IN_OCALL", in_ocall)
    return KeptSourceCase(folder, edl=EDL, enclave=enclave, app=app, app_name="app.cpp")


def needs(case):
    (bundle,) = (b for name, b in case.advice["bundles"].items() if "send" in name)
    return {need["name"] for need in bundle["needs"] if not need["optional"]}


def stored(n):
    return [f"{1000 * (ord('a') + i % 20) + i // 20 + 1} of 20" for i in range(n)]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    case = case_with(tmp_path_factory.mktemp("index"))
    assert case.on() == {"post store"}
    case.fold(VOUCH)
    return case


def test_only_the_ocall_needs_approval_and_a_document_takes_one_ecall(case):
    assert needs(case) == {"self-contained:update"}
    case.expect(TRACED, lines(stored(60)))
    assert case.tally(case.patched_command, TRACED) == [60, 3]


def test_a_new_key_is_inserted_no_earlier_than_the_program_does_it(case):
    rest = [f"{1000 * ord(letter) + 3 * (letter != 'z')} of 21" for letter in "zqrst"]
    case.expect(UNTRACED, lines(stored(55) + rest))
    assert case.tally(case.patched_command, UNTRACED) == [60, 3 + 5]


@needs_simulator
def test_the_enclave_aborts_at_the_same_call(case):
    case.expect(TOO_LONG, lines(stored(15)), ABORTED)


def test_a_loop_that_prints_must_not_lose_that_to_an_abort(tmp_path):
    case = case_with(tmp_path, between='puts("sent");')
    assert needs(case) == {"self-contained:update", "always-returns:update"}


@pytest.mark.parametrize(
    "statement",
    [
        "if (size > 1) update(word + 1, size - 1, uses);",
        "volatile char copy[size]; copy[0] = *word; (void)copy;",
        "volatile char copy[1 << 16]; copy[size] = *word; (void)copy;",
    ],
)
def test_a_call_that_may_fill_the_stack_needs_approval_for_that(tmp_path, statement):
    case = case_with(tmp_path, enclave=ENCLAVE.replace("abort();", f"abort();\n    {statement}"))
    assert needs(case) == {"self-contained:update", "always-returns:update"}


def test_no_vouch_hides_an_ocall_that_changes_the_counters(tmp_path):
    case = case_with(tmp_path, in_ocall='the_client->count("t");')
    case.fold(VOUCH)
    assert "the member `uses` is shared with the OCall store" in case.why_not("bundle update")
