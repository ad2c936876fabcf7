"""What an ECall can take, with the code that each kind needs on both sides of the boundary."""

import re
from dataclasses import dataclass

from differential.generator.state import FLOATS, INTEGERS


@dataclass(frozen=True)
class Parameter:
    """In the host's code, `$value` is some integer, and `$local` a name for this call's use."""

    name: str
    edl: str  # may declare a buffer together with its size, or nothing at all
    seen: str = ""  # enclave: an integer that depends on all that was passed
    store: str = ""  # enclave: writes the outputs, from `value`
    prepare: str = ""  # host: statements before the call
    argument: str = "$value"
    outcome: str = ""  # host: an integer that depends on all that came back
    role: str = ""  # the hint for a user_check pointer

    @property
    def declarations(self):
        plain = re.sub(r"\[.*?\] ", "", self.edl)
        return plain.split(", ") if plain else []


def name_in(declaration):
    return re.search(r"\w+$", declaration)[0]


def integer(name, type_name, argument="$value"):
    return Parameter(name, f"{type_name} {name}", seen=name, argument=argument)


def any_integer(random):
    return integer("amount", random.choice(INTEGERS))


def real(random):
    edl = f"{random.choice(FLOATS)} weight"
    return Parameter("weight", edl, seen="(int64_t)(weight * 4)", argument="($value & 63) / 4.0")


def in_buffer(random):
    return Parameter(
        "data",
        "[in, size=data_size] const uint8_t *data, size_t data_size",
        seen="digest(data, data_size)",
        prepare="uint8_t $local[16];\nfill($local, sizeof $local, $value);",
        argument=random.choice(["$local, sizeof $local", "$local, $value & 15"]),
    )


def string(random):
    return Parameter(
        "text",
        "[in, string] const char *text",
        seen="digest((const uint8_t *)text, strlen(text))",
        prepare='char $local[16];\nsnprintf($local, sizeof $local, "n%d", (int)($value & 255));',
        argument=random.choice(["$local", "$local", '$local[1] & 1 ? $local : ""']),
    )


def structure(random):
    edl, member, argument = random.choice(
        [
            ("struct request request", "request.", "$local"),
            ("[in] const struct request *request", "request->", "&$local"),
        ]
    )
    return Parameter(
        "request",
        edl,
        seen=f"mix({member}kind + {member}port, {member}amount)",
        prepare="struct request $local = {1, (int32_t)$value, 80};",
        argument=argument,
    )


def out_scalar(random):
    cell = random.choice(INTEGERS)
    return Parameter(
        "answer",
        f"[out] {cell} *answer",
        store="if (answer) *answer = value >> 8;",
        prepare=f"{cell} $local = 1;",
        argument=random.choice(["&$local", "&$local", "$value & 1 ? &$local : NULL"]),
        outcome="$local",
    )


def out_buffer(random):
    written = random.choice(["reply_size", "value % reply_size"])
    return Parameter(
        "reply",
        "[out, size=reply_size] uint8_t *reply, size_t reply_size",
        store=f"fill(reply, {written}, value);",
        prepare="uint8_t $local[24] = {7, 7, 7};",
        argument=random.choice(["$local, sizeof $local", "$local, 1 + ($value & 15)"]),
        outcome="digest($local, sizeof $local)",
    )


def in_out_buffer(random):
    return Parameter(
        "block",
        "[in, out, count=8] uint8_t *block",
        seen="digest(block, 8)",
        store=random.choice(["block[value & 7] ^= value >> 8;", "fill(block, 8, value);"]),
        prepare="uint8_t $local[8];\nfill($local, sizeof $local, $value);",
        argument="$local",
        outcome="digest($local, sizeof $local)",
    )


NUMBERS = [any_integer, real]
INPUT_BUFFERS = [in_buffer, string, structure]
OUTPUT_BUFFERS = [out_scalar, out_buffer, in_out_buffer]
