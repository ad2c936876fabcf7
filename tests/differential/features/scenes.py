"""Ordinary code, which is worth folding and, until a twist is added, safe to fold."""

from differential.generator.part import Part
from differential.generator.state import INTEGERS
from differential.registry import scene

_ROLES = ["getter", "setter", "updater"]


@scene(0.45)
def repeated_questions(block):
    part, random = block.part, block.random
    with block.loop() as loop, loop.perhaps_in_function() as body:
        body.key_mask = random.choice([1, 3])
        for _ in range(random.randint(1, 2)):
            body.call(part.ecall("getter"))
            body.pause()
        if random.random() < 0.7:
            with body.every(random.randint(12, 25)) as seldom:
                seldom.call(part.ecall(random.choice(["setter", "updater"])))


@scene(0.3)
def counted_loop(block):
    with block.loop() as loop, loop.perhaps_in_function() as body:
        for _ in range(block.random.randint(1, 3)):
            body.call(block.part.ecall(block.random.choice(["updater", *_ROLES])))
            body.pause()


@scene(0.35)
def run_of_setters(block):
    part, random = block.part, block.random
    with block.loop() as loop, loop.perhaps_in_function() as body:
        for _ in range(random.randint(1, 2)):
            body.call(part.ecall("setter"))
            body.pause()
        if random.random() < 0.4:
            with body.every(random.randint(4, 12)) as seldom:
                seldom.call(part.ecall("getter"))
    if random.random() < 0.7:
        block.call(part.ecall("getter"))


@scene(0.3)
def follow_up_questions(block):
    """After a write, the program asks about the same key, or about the result."""
    part, random = block.part, block.random
    with block.loop() as loop, loop.perhaps_in_function() as body:
        key = body.value()
        result = body.call(part.ecall("updater", result=random.choice(INTEGERS)), key=key)
        for _ in range(random.randint(1, 3)):
            body.pause()
            with body.branch() if random.random() < 0.3 else body.nested("{") as inner:
                inner.call(part.ecall("getter", only_key=True), key=random.choice([key, result]))


@scene(0.2)
def list_then_each(block):
    part, random, fresh = block.part, block.random, block.program.fresh
    lister = part.enclave.add_written(
        "int $name(uint8_t key, [out, count=room] uint32_t *found, size_t room)",
        """
        size_t length = mix(key, $place) % (room + 1);
        for (size_t i = 0; i < length; i++) found[i] = mix(key, i) % 40;
        return length;
        """,
        name=fresh("list"),
        place=random.choice(part.states[0].places),
    )
    found, position = fresh("listed"), fresh("position")
    with block.loop() as loop, loop.perhaps_in_function() as body:
        body.add(f"uint32_t {found}[6] = {{0}};")
        length = body.call(lister, found=found, room="6")
        head = f"for (int {position} = 0; {position} < {length}; {position}++) {{"
        with body.nested(head) as each:
            each.call(part.ecall("getter", only_key=True), key=f"{found}[{position}]")
            with each.branch() as chosen:
                chosen.call(part.ecall(random.choice(_ROLES)), key=f"{found}[{position}]")


@scene(0.3)
def random_statements(block):
    ecalls = [block.part.ecall(role) for role in ["getter", *_ROLES]]
    with block.loop() as loop:
        loop.key_mask = block.random.choice([None, 3])
        _statements(loop, ecalls, depth=2)


def _statements(block, ecalls, depth):
    random = block.random
    block.call(random.choice(ecalls))
    for _ in range(random.randint(0, depth + 1) if depth else 0):
        if depth == 2:
            block.pause()
        form = random.choice(["call", "branch", "choice", "loop", "function"])
        if form == "call":
            block.call(random.choice(ecalls))
        elif form == "loop":
            with block.loop(random.choice(["2", f"(1 + ({block.value()} & 3))"])) as inner:
                _statements(inner, ecalls, depth - 1)
        elif form == "function":
            with block.perhaps_in_function() as inner:
                _statements(inner, ecalls, depth - 1)
        else:
            with block.branch() as inner:
                _statements(inner, ecalls, depth - 1)
            if form == "choice":
                with block.nested("else {") as inner:
                    _statements(inner, ecalls, depth - 1)


def isolated_part(program, name):
    """One of these scenes on state of its own, for a thread or a timer to run beside."""
    part = Part(program, name, is_isolated=True)
    scenes = [repeated_questions, run_of_setters, follow_up_questions, random_statements]
    part.write_entry(part.random.choice(scenes))
    return part
