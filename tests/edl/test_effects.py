import pytest

from callfold.edl.hints.effect_hints import split_piece
from callfold.errors import CallfoldError
from helpers.scripted import Script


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


HANDLES = '[handles.item]\ntype = "uint64_t"\ncreate = ["create", "cookie", "find"]\n'


def test_a_key_may_be_what_a_handle_was_created_with():
    text = 'copy = ["cookie"]\n[calls]\ndestroy = { reads = [], writes = ["a[item.value]"] }'
    hints = Script(HANDLES + text).enclave.hints
    assert split_piece(*hints.effects["destroy"].writes) == ("a", ["item.value"])
    assert hints.handles[0].copy == ("cookie",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[calls.destroy]\nreads = ["a[item.valu]"]', "of create; did you mean 'value'"),
        ('[calls.destroy]\nreads = ["a[itm.value]"]', "'itm' is no handle .* did you mean 'item'"),
        ('[calls.get]\nreads = ["a[key.value]"]', "'key' is no handle"),
        ('copy = ["create"]', "must be in 'create', and not first"),
        ('copy = ["find"]', "must take just one uint64_t"),
    ],
)
def test_a_mistake_about_an_origin_is_named(text, message):
    with pytest.raises(CallfoldError, match=message):
        Script(HANDLES + text)


@pytest.mark.parametrize(
    ("text", "is_harmless", "returns"),
    [
        ("harmless = true", True, True),
        ("returns = true", False, True),
        ("reads = []\nwrites = []\nreturns = 0", False, True),
        ("harmless = false\nreturns = false", False, False),
    ],
)
def test_a_call_may_be_said_to_return_or_to_be_harmless(text, is_harmless, returns):
    hints = Script(f"[calls.poke]\n{text}").enclave.hints
    assert ("poke" in hints.harmless, "poke" in hints.returning) == (is_harmless, returns)
    assert ("poke" in hints.effects) == ("reads" in text)
