"""Getters that do harm for one value, which the host tests for and the trace never shows."""

from differential.generator.text import code
from differential.registry import interlude


@interlude(0.07)
def guarded_division(block):
    _guarded(block, "no_divisor", bad=0, body="return 100000 / $operand;")


@interlude(0.05)
def guarded_index(block):
    block.part.enclave.declarations.append("static const int squares[64] = {0, 1, 4, 9, 16, 25};")
    _guarded(block, "no_index", bad=0x7FFFFFF0, body="return squares[$operand];")


@interlude(0.07)
def guarded_abort(block):
    body = "if ($operand >= 64) abort();\nreturn $operand * 3;"
    _guarded(block, "no_slot", bad=64, body=body)


@interlude(0.05)
def guarded_null_handle(block):
    block.part.enclave.declarations.append(
        code("""
        static int only_row = 5;

        static __attribute__((noinline)) const int *find_row(int handle)
        {
            return handle ? &only_row : NULL;
        }
        """)
    )
    _guarded(block, "no_row", bad=0, body="return *find_row($operand) + $operand;")


@interlude(0.04)
def guarded_endless_loop(block):
    body = """
        int steps = 0;
        for (unsigned rest = $operand;; rest >>= 1) {
            if (rest & 1) return steps;
            steps = (steps + 1) & 63;
        }
    """
    _guarded(block, "no_bit", bad=0, body=body)


def _guarded(block, name, bad, body):
    """A search gives 1 to 63, or rarely `bad`. The getter takes that, or finds it in the state."""
    part, random, enclave = block.part, block.random, block.part.enclave
    search = part.plain_ecall(random.choice(["getter", "updater"]), result="int")
    fails = part.rarely(search, name)
    search.hints.clear()
    found = f"{fails} ? {bad} : 1 + value % 63"
    if random.random() < 0.5:
        search.actions[-1] = f"return {found};"
        getter = enclave.add_written(f"int use_{name}(int found)", body, operand="found")
    else:
        enclave.declarations.append(f"static int {name}_found = 1;")
        search.actions[-1] = f"return {name}_found = {found};"
        getter = enclave.add_written(f"int use_{name}(void)", body, operand=f"{name}_found")

    result = block.call(search, key=block.index)
    # A search that failed leaves its result at 0.
    tests = [f"{result} > 0 && {result} < 64", f"{result} && {result} != {bad}"]
    tests.append(f"{result} && !{block.program.switch(name)}")
    with block.branch(random.choice(tests)) as guarded:
        guarded.call(getter, found=result)
