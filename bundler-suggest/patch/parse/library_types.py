"""Recognises the types of C++'s standard library whose behaviour the patcher knows."""

from clang.cindex import Type, TypeKind

from callfold.suggest.patch.parse.syntax_tree import MAP_TYPES, STRING_TYPE, ctype_of

VECTOR, ARRAY, STRING = "vector", "array", "string"
_FLOATS = (TypeKind.FLOAT, TypeKind.DOUBLE, TypeKind.LONGDOUBLE)
_MAP_HELPERS = tuple(
    f"std::{name}<" for name in ("hash", "equal_to", "less", "greater", "allocator")
)


def container_kind(declared: Type) -> str:
    """Returns VECTOR, ARRAY or STRING for the system's own class of that name, and else "".

    A vector with another allocator runs the program's code, and one of `bool` has no elements."""
    real = declared.get_canonical()
    if not _is_system_class(real):
        return ""
    name = unqualified(real)
    if name == STRING_TYPE:
        return STRING
    if name.startswith("std::array<") and not name.endswith(", 0>"):
        return ARRAY
    if not name.startswith("std::vector<") or element_of(real).kind == TypeKind.BOOL:
        return ""
    allocator = real.get_template_argument_type(1).get_canonical()
    is_standard = allocator.spelling.startswith("std::allocator<")
    return VECTOR if is_standard else ""


def is_plain_map(declared: Type) -> bool:
    """Whether a type is a std::map or a std::unordered_map whose `[]` runs no code of the
    program's, and gives an empty or zeroed element for a new key.

    A key that is an enum or a pointer does not count, since the program may define how it is
    hashed or compared."""
    real = declared.get_canonical()
    if not (_is_system_class(real) and unqualified(real).startswith(MAP_TYPES)):
        return False
    numbers = range(real.get_num_template_arguments())
    key, element, *helpers = (real.get_template_argument_type(n).get_canonical() for n in numbers)
    is_integer = ctype_of(key).is_integer and key.kind != TypeKind.ENUM
    return (
        (is_integer or container_kind(key) == STRING)
        and (element.is_pod() or container_kind(element) in (STRING, VECTOR))
        and all(_is_system_class(h) and h.spelling.startswith(_MAP_HELPERS) for h in helpers)
    )


def _is_system_class(real: Type) -> bool:
    is_record = real.kind == TypeKind.RECORD
    return bool(is_record and real.get_declaration().location.is_in_system_header)


def element_of(container: Type) -> Type:
    """Returns the element type of a C array, or of a container."""
    real = container.get_canonical()
    if real.kind == TypeKind.CONSTANTARRAY:
        return real.get_array_element_type().get_canonical()
    return real.get_template_argument_type(0).get_canonical()


def unqualified(declared: Type) -> str:
    """Returns a type's canonical name, without the `const` that applies to the type itself."""
    real = declared.get_canonical()
    name = str(real.spelling)
    return name.removesuffix("const") if "*" in name[-6:] else name.removeprefix("const ")


def is_number(declared: Type) -> bool:
    return ctype_of(declared).is_integer or declared.get_canonical().kind in _FLOATS


def is_plain_value(declared: Type) -> bool:
    """Whether a type is a number, a pointer or a std::string, whose copies run no code of the
    program's."""
    is_pointer = declared.get_canonical().kind == TypeKind.POINTER
    return is_number(declared) or is_pointer or container_kind(declared) == STRING


def has_pointer(declared: Type) -> bool:
    real = declared.get_canonical()
    if real.kind == TypeKind.CONSTANTARRAY:
        return has_pointer(real.get_array_element_type())
    if real.kind == TypeKind.RECORD:
        return any(has_pointer(member.type) for member in real.get_fields())
    return real.kind in (TypeKind.POINTER, TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE)
