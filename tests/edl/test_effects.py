import pytest

from callfold.edl.effects import split_piece
from callfold.errors import CallfoldError
from scripted import Script


def effects(call, text):
    return Script(f"[calls.{call}]\nreads = []\n{text}").enclave.hints.effects[call]


def test_keys_results_and_idempotence():
    found = effects("poke", 'writes = ["a [key, _ ,return]"]\nidempotent = { if_result = 0 }')
    assert split_piece(*found.writes) == ("a", ["key", "_", "return"])
    assert (found.idempotent, found.idempotent_result, found.returns) == (True, 0, None)


@pytest.mark.parametrize(
    ("call", "text", "message"),
    [
        (
            "poke",
            'writes = ["a[kee]"]',
            "'kee' is no integer or handle of poke; did you mean 'key'",
        ),
        ("set", 'writes = ["a[return]"]', "'return' is no integer or handle of set"),
        ("collect", 'writes = ["a[items]"]', "'items' is no integer or handle"),
        ("set", "writes = []\nreturns = 0", "needs a call that returns an integer"),
        ("poke", "writes = []\nidempotent = 1", "must be true or false"),
        ("poke", "writes = []\nidempotent = {}", "'if_result' is missing"),
        ("poke", "returns = 0", "'writes' is missing"),
    ],
)
def test_a_mistake_is_named(call, text, message):
    with pytest.raises(CallfoldError, match=message):
        effects(call, text)
