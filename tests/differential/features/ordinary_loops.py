"""Loops as programs write them: with a `switch`, a refilled buffer, an inner loop, or in C++.

Most scenes are safe to bundle. On some seeds, a scene gets a line that would mislead its graph.
"""

from differential.generator.block import Block
from differential.generator.text import function
from differential.registry import scene

_SWITCH_ENDS = ["break;", "break;", "__attribute__((fallthrough));", "continue;"]


def _updater(block):
    return block.part.ecall("updater", only_key=True)


def _perhaps(block, hazards, **values):
    if block.random.random() < 0.4:
        block.add(block.random.choice(hazards), **values)


def _use_cxx(block):
    block.program.is_cxx = True
    block.part.host("#include <array>\n#include <string>\n#include <vector>")


def _text_taker(block):
    """Returns the name of a new ECall that takes a string, and whose order matters."""
    name = block.program.fresh("take_text")
    block.part.enclave.declarations.append(f"static unsigned {name}_state;")
    block.part.enclave.add_written(
        "unsigned $name([in, string] const char *text)",
        "return ${name}_state = ${name}_state * 31 + (text[0] ? text[0] + text[1] : 0);",
        name=name,
    )
    block.part.called.add(name)
    return name


def _pass_text(block, name, text):
    call = "unsigned taken = 0;\ncheck($name(eid, &taken, $passed));\nsum = mix(sum, taken);"
    block.add(call, name=name, passed=text)


@scene(0.08)
def switch_in_loop(block):
    """Only some inputs reach the last case."""
    random, more = block.random, block.program.switch("more_cases")
    with block.loop() as loop:
        subject = f"{loop.index} % ({more} ? 4 : 3)"
        if random.random() < 0.3:
            subject = f"(unsigned){loop.call(block.part.ecall('updater', result='int'))} % 4"
        with loop.nested(f"switch ({subject}) {{") as cases:
            for label in random.sample(["case 0", "case 1", "default"], 3):
                with cases.nested(f"{label}: {{") as case:
                    case.call(_updater(block))
                cases.add(random.choice(_SWITCH_ENDS))
            with cases.nested("case 3: {") as case:
                case.call(_updater(block))


@scene(0.08)
def refilled_buffer(block):
    fills = [
        'snprintf(line, sizeof line, "%u", (unsigned)($index + input_salt));',
        "line[$index % 2] = (char)('a' + $index % 26);",
        "if ($index % 3 == 1) continue;\nline[0] ^= 1;",
    ]
    hazards = ["line[1] = (char)('a' + taken % 26);", "alias[0] = (char)('a' + sum % 26);"]
    block.add('char line[16] = "ab", *alias = line;\n(void)alias;')
    with block.loop() as loop:
        loop.add(block.random.choice(fills), index=loop.index)
        _pass_text(loop, _text_taker(block), "line")
        _perhaps(loop, hazards)
    block.add("sum = mix(sum, line[0]);")


@scene(0.08)
def nested_loops(block):
    block.add("unsigned width = 3, carried = 0;")
    with block.loop("(rounds / 4 + 1)") as outer:
        outer.add("unsigned base = (unsigned)$index * 5;", index=outer.index)
        with outer.nested("for (unsigned at = 0; at < width; at++, carried++) {") as inner:
            inner.call(_updater(block), key="((base + at + carried) % 200)")
            _perhaps(inner, ["if (sum % 16 == 1) break;", "if (at == input_salt % 4) continue;"])
        _perhaps(
            outer, ["width = 2 + sum % 3;", "carried += sum & 1;", "if (sum % 64 == 1) break;"]
        )
    block.add("sum = mix(sum, carried);")


@scene(0.05)
def abort_in_quiet_loop(block):
    """A graph may make a call that aborts only if the code between the calls leaves no sign."""
    block.part.enclave.add_written(
        "unsigned take_or_abort(unsigned value, int may_end)",
        "static unsigned all;\nif (may_end && value == 17) abort();\nreturn all += all + value;",
    )
    block.part.called.add("take_or_abort")
    may_end = block.program.switch("ends_quiet_loop", ends_program=True)
    with block.loop("(rounds + 1)") as loop:
        call = "unsigned taken = 0;\ncheck(take_or_abort(eid, &taken, (unsigned)$index, $may_end));"
        loop.add(call, index=loop.index, may_end=may_end)
        loop.add("sum = mix(sum, taken);")
        _perhaps(loop, ['show("taken", taken);\nfflush(stdout);'])


@scene(0.08)
def range_for(block):
    _use_cxx(block)
    random = block.random
    lists = ["std::vector<unsigned> list(rounds + 1);", "std::array<unsigned, 48> list;"]
    block.add(random.choice([*lists, "unsigned list[48];"]))
    block.add("unsigned size = 0;\nfor (auto &each : list) each = keys[size++ % KEY_COUNT];")
    variable = random.choice(["unsigned", "const auto &", "auto &"])
    with block.nested(f"for ({variable} key : list) {{") as loop:
        loop.call(_updater(block), key="key")
        _perhaps(loop, ["list[sum % size] = sum % 200;", "*(&list[0] + sum % size) ^= 1;"])


@scene(0.06)
def std_strings(block):
    _use_cxx(block)
    block.add("""
        std::vector<std::string> names;
        for (int i = 0; i <= rounds; i++) names.push_back(std::to_string(keys[i % KEY_COUNT]));
    """)
    variable = block.random.choice(["const std::string &", "std::string "])
    with block.nested(f"for ({variable}name : names) {{") as loop:
        loop.add('std::string longer = name + " and enough to need the heap";')
        text = block.random.choice(["name.c_str()", "longer.c_str()"])
        _pass_text(loop, _text_taker(block), text)
        _perhaps(loop, ["names[sum % names.size()][0] = 'x';", 'longer += "x";'])


@scene(0.06)
def map_lookups(block):
    """The arguments come from a map. On some inputs it lacks keys, which the loop then inserts."""
    _use_cxx(block)
    random, lacks = block.random, block.program.switch("lacks_keys")
    block.part.host("#include <map>\n#include <unordered_map>")
    block.add(
        """
        std::$kind<unsigned, unsigned> table;
        for (int i = 0; i <= rounds; i++) {
            if (!$lacks || i % 11 != 7) table[i] = keys[i % KEY_COUNT];
        }
        """,
        kind=random.choice(["map", "unordered_map"]),
        lacks=lacks,
    )
    hazards = ["table[$index + 1] = sum % 200;", "table.erase($index + 2);", "sum += table.size();"]
    with block.loop() as loop:
        loop.call(_updater(block), key=f"(table[{loop.index}] % 200)")
        _perhaps(loop, [*hazards, "if (sum % 16 == 1) break;"], index=loop.index)
    block.add("sum = mix(sum, table.size());")


@scene(0.08)
def loop_in_method(block):
    """A method loops, and calls another that takes references. That one may be virtual."""
    _use_cxx(block)
    step = Block(block.part, index="turn")
    step.call(_updater(block), key="((turn + offset) % 200)")
    _perhaps(step, ["offset = sum % 7;", "turn += sum & 1;"])
    virtual = "virtual " if block.random.random() < 0.2 else ""
    loop = function("for (int i = 0; i < rounds; i++)", ["step(sum, i);"])
    members = [
        "unsigned offset;",
        function(f"{virtual}void step(uint64_t &sum, int &turn)", step.lines),
        function("uint64_t run(int rounds)", ["uint64_t sum = 0;", loop, "return sum;"]),
    ]
    block.part.host_code.append(function("struct stepper", members) + ";")
    block.add("stepper object;\nobject.offset = input_salt % 7;\nsum += object.run(rounds);")
