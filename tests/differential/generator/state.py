"""The variables of an enclave. Any key is in range, so the ECalls over them cannot fault."""

from dataclasses import dataclass

SIGNED = ["int8_t", "int16_t", "int", "int64_t"]
UNSIGNED = ["uint8_t", "uint16_t", "unsigned", "uint64_t"]
INTEGERS = SIGNED + UNSIGNED
FLOATS = ["float", "double"]


@dataclass(frozen=True)
class State:
    name: str
    declaration: str
    places: list[str]  # lvalues, which may use the ECall's parameter `key`
    has_exact_key: bool = False  # two keys never share a place, so a hint may name the key
    cxx_code: str = ""  # it goes into a C++ file of the enclave

    @property
    def has_key(self):
        return any("key" in place for place in self.places)

    @property
    def hint(self):
        return f"{self.name}[key]" if self.has_exact_key else self.name


def scalar(name, cell):
    return State(name, f"static {cell} {name} = 3;", [name])


def masked_array(name, cell):
    return State(name, f"static {cell} {name}[16];", [f"{name}[key & 15]"])


def exact_array(name, cell):
    """Its ECalls take the key as a uint8_t."""
    return State(name, f"static {cell} {name}[256];", [f"{name}[key]"], has_exact_key=True)


def record(name, cell):
    declaration = f"static struct {{ {cell} total; uint8_t flags[4]; }} {name};"
    return State(name, declaration, [f"{name}.total", f"{name}.flags[key & 3]"])


def records(name, cell):
    declaration = f"static struct {name}_row {{ {cell} low, high; }} {name}[8];"
    return State(name, declaration, [f"{name}[key & 7].low", f"({name} + (key & 7))->high"])


def overlapping(name, cell):
    declaration = f"static union {{ {cell} cells[4]; uint8_t bytes[4]; }} {name};"
    return State(name, declaration, [f"{name}.cells[key & 3]", f"{name}.bytes[key & 3]"])


def aliased(name, cell):
    declaration = f"static {cell} {name}[8], *{name}_alias = {name};"
    return State(name, declaration, [f"{name}[key & 7]", f"{name}_alias[key & 7]"])


def on_heap(name, cell):
    declaration = f"""static {cell} *{name}, *{name}_end;
__attribute__((constructor)) static void {name}_start(void)
{{
    {name} = calloc(8, sizeof *{name});
    {name}_end = {name} + 8;
}}"""
    return State(name, declaration, [f"{name}[key & 7]", f"{name}_end[-1 - (int)(key & 7)]"])


def after_a_header(name, cell):
    """The items follow a header in one block, and get their pointers by a copy."""
    declaration = f"""struct {name}_header {{ long count, capacity; }};
struct {name}_item {{ {cell} *cell; long spare; }};
static struct {name}_header *{name};
static {cell} {name}_cells[2];
__attribute__((constructor)) static void {name}_start(void)
{{
    {name} = calloc(3, sizeof *{name});
    {name}->capacity = 2;
    for (int i = 0; i < {name}->capacity; i++) {{
        struct {name}_item item = {{&{name}_cells[i], 0}};
        ((struct {name}_item *)({name} + 1))[i] = item;
    }}
}}"""
    through = f"(*((struct {name}_item *)({name} + 1))[key & 1].cell)"
    return State(name, declaration, [f"{name}_cells[key & 1]", through])


def linked(name, cell):
    """A ring of two nodes, whose link is not their first member."""
    declaration = f"""struct {name}_link {{ struct {name}_link *next; }};
static struct {name}_node {{ {cell} value; struct {name}_link link; }} {name}[2] = {{
    {{1, {{&{name}[1].link}}}}, {{2, {{&{name}[0].link}}}}}};
static {cell} *{name}_after(int key)
{{
    char *link = (char *){name}[key & 1].link.next;
    return &((struct {name}_node *)(link - __builtin_offsetof(struct {name}_node, link)))->value;
}}"""
    return State(name, declaration, [f"{name}[key & 1].value", f"(*{name}_after(key))"])


def behind_functions(name, cell):
    declaration = f"""static {cell} {name}_low, {name}_high;
static {cell} *{name}_get_low(void) {{ return &{name}_low; }}
static {cell} *{name}_get_high(void) {{ return &{name}_high; }}
static {cell} *(*{name}[2])(void) = {{{name}_get_low, {name}_get_high}};"""
    return State(name, declaration, [f"(*{name}[key & 1]())", f"{name}_high"])


SHAPES = [scalar, masked_array, exact_array, record, records, overlapping, aliased]
SHAPES += [on_heap, after_a_header, linked, behind_functions]
