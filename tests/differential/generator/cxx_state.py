"""State that lives in C++ objects. The ECalls reach each by two functions that return an address.

Every container is filled when the enclave starts, so that no ECall allocates.
"""

from differential.generator.state import State

HEADERS = ["<cstdint>", "<list>", "<map>", "<memory>", "<stdexcept>", "<unordered_map>", "<vector>"]


def _state(name, cell, objects, one_way, other_way):
    functions = [f"{cell} *{name}_{way}(int key)" for way in ("one", "other")]
    ways = zip(functions, (one_way, other_way), strict=True)
    code = "\n".join([objects, *(f'extern "C" {head} {{ {body} }}' for head, body in ways)])
    places = [f"(*{name}_one(key))", f"(*{name}_other(key))"]
    return State(name, "\n".join(f"{head};" for head in functions), places, cxx_code=code)


def cxx_vector(name, cell):
    objects = f"static std::vector<{cell}> {name}(8);"
    return _state(
        name, cell, objects, f"return &{name}[key & 7];", f"return &*({name}.rbegin() + (key & 7));"
    )


def cxx_map(name, cell):
    objects = f"static std::map<int, {cell}> {name}{{{{0, 1}}, {{1, 2}}, {{2, 3}}, {{3, 4}}}};"
    by_walk = f"return &std::next({name}.begin(), key & 3)->second;"
    return _state(name, cell, objects, f"return &{name}.find(key & 3)->second;", by_walk)


def cxx_hash_map(name, cell):
    objects = f"static std::unordered_map<int, {cell}> {name}{{{{0, 1}}, {{1, 2}}}};"
    return _state(
        name,
        cell,
        objects,
        f"return &{name}.at(key & 1);",
        f"return &{name}.find(~key & 1)->second;",
    )


def cxx_list_of_pointers(name, cell):
    objects = f"""static {cell} {name}_a, {name}_b;
static std::list<{cell} *> {name}{{&{name}_a, &{name}_b}};"""
    by_list = f"return key & 1 ? {name}.front() : {name}.back();"
    return _state(name, cell, objects, by_list, f"return key & 2 ? &{name}_a : &{name}_b;")


def cxx_virtual(name, cell):
    objects = f"""struct {name}_base {{ virtual {cell} *place() = 0; virtual ~{name}_base() {{}} }};
struct {name}_tag {{ long tag = 0; virtual ~{name}_tag() {{}} }};
struct {name}_own : {name}_tag, {name}_base {{
    {cell} value = 5;
    {cell} *place() {{ return &value; }}
}};
static {name}_own *{name} = new {name}_own;
static std::unique_ptr<{name}_base> {name}_owner({name});"""
    return _state(
        name,
        cell,
        objects,
        f"(void)key; return {name}_owner->place();",
        f"(void)key; return &{name}->value;",
    )


CXX_SHAPES = [cxx_vector, cxx_map, cxx_hash_map, cxx_list_of_pointers, cxx_virtual]
