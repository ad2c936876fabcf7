"""Objects that the enclave creates and destroys, and that the host knows by their handles."""

from differential.generator.text import code
from differential.registry import scene

_ITEM = "struct item { int is_live; uint64_t worth; };"

# A destroyed item's handle comes back, so an answer that outlives it is given for another item.
_IN_A_POOL = {
    "declarations": f"{_ITEM}\nstatic struct item pool[8];",
    "create": """
        for (int i = 0; i < 8; i++) {
            if (!pool[i].is_live) {
                pool[i].is_live = 1;
                pool[i].worth = worth;
                return i + 1;
            }
        }
        return 0;
    """,
    "item": "pool[(item - 1) & 7]",
    "destroy": "pool[(item - 1) & 7].is_live = 0;",
}
_ON_THE_HEAP = {
    "declarations": _ITEM,
    "create": """
        struct item *made = malloc(sizeof *made);
        if (made) made->worth = worth;
        return (item_t)made;
    """,
    "item": "(*(struct item *)item)",
    "destroy": "free((struct item *)item);",
}
_HINTS = """
    [handles.item]
    type = "item_t"
    create = ["item_create"]
    destroy = ["item_destroy"]
"""


@scene(0.2)
def life_of_handles(block):
    part, random, enclave = block.part, block.random, block.part.enclave
    kind = random.choice([_IN_A_POOL, _ON_THE_HEAP])
    enclave.declarations.append(kind["declarations"])
    enclave.handle_hints = code(_HINTS)
    enclave.add_written("item_t item_create(uint32_t worth)", kind["create"])
    uses = [
        enclave.add_written("uint64_t item_worth(item_t item)", "return $item.worth;", **kind),
        enclave.add_written("int item_is_odd(item_t item)", "return $item.worth & 1;", **kind),
        enclave.add_written("void item_add(item_t item, int more)", "$item.worth += more;", **kind),
    ]
    destroy = enclave.add_written("void item_destroy(item_t item)", kind["destroy"])
    part.called.add("item_create")

    with block.loop() as loop, loop.perhaps_in_function() as body:
        # A handle may be an address, so it stays out of the sum.
        body.add("item_t item = 0;\ncheck(item_create(eid, &item, $worth));", worth=body.value())
        with body.branch("item") as live:
            for _ in range(random.randint(2, 5)):
                live.call(random.choice(uses), item="item")
            live.call(part.ecall(random.choice(["getter", "setter"])))
            live.call(destroy, item="item")
