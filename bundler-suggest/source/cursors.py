"""What libclang offers and its Python binding lacks, or has only slowly."""

from collections.abc import Iterator
from ctypes import POINTER, byref, c_int, c_longlong, c_uint, c_void_p
from typing import Any

from clang import cindex
from clang.cindex import Cursor, SourceLocation, SourceRange, Type

SCOPES = ("LINKAGE_SPEC", "UNEXPOSED_DECL", "NAMESPACE")
_INTEGER_RESULT = 1
_TERSE_OUTPUT = 17
_CONTINUE = 1
_MADE_UP = "<scratch space>"
_PRETTY = "__PRETTY_FUNCTION__"  # each compiler has its own
_LIBRARY = cindex.conf.lib


def _bind(name: str, result: Any, *arguments: Any) -> Any:
    function = _LIBRARY[f"clang_{name}"]  # a fresh object: the binding's own keeps its settings
    function.restype, function.argtypes = result, arguments
    if hasattr(result, "from_result"):
        function.errcheck = result.from_result
    return function


_evaluate = _bind("Cursor_Evaluate", c_void_p, Cursor)
_result_kind = _bind("EvalResult_getKind", c_int, c_void_p)
_result_value = _bind("EvalResult_getAsLongLong", c_longlong, c_void_p)
_dispose_result = _bind("EvalResult_dispose", None, c_void_p)
_policy = _bind("getCursorPrintingPolicy", c_void_p, Cursor)
_set_policy = _bind("PrintingPolicy_setProperty", None, c_void_p, c_int, c_uint)
_dispose_policy = _bind("PrintingPolicy_dispose", None, c_void_p)
_printed = _bind("getCursorPrettyPrinted", cindex._CXString, Cursor, c_void_p)
_binary_kind = _bind("getCursorBinaryOperatorKind", c_int, Cursor)
_unary_kind = _bind("getCursorUnaryOperatorKind", c_int, Cursor)
_has_attributes = _bind("Cursor_hasAttrs", c_uint, Cursor)
_file_location = _bind(
    "getFileLocation", None, SourceLocation, POINTER(cindex.c_object_p), *[POINTER(c_uint)] * 3
)
_presumed_location = _bind(
    "getPresumedLocation", None, SourceLocation, POINTER(cindex._CXString), *[POINTER(c_uint)] * 2
)
initializer = _bind("Cursor_getVarDeclInitializer", Cursor, Cursor)
has_global_storage = _bind("Cursor_hasVarDeclGlobalStorage", c_int, Cursor)
is_anonymous_member = _bind("Cursor_isAnonymousRecordDecl", c_uint, Cursor)
atomic_value_type = _bind("Type_getValueType", Type, Type)

# In the order of CXBinaryOperatorKind and CXUnaryOperatorKind.
_BINARY = (
    "? .* ->* * / % + - << >> <=> < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,"
)
_UNARY = "? ++ -- ++ -- & * + - ~ ! real imag extension await"
_KINDS: dict[int, str] = {kind.value: kind.name for kind in cindex.CursorKind.get_all_kinds()}


def kind_of(cursor: Cursor) -> str:
    """The name of its CursorKind. The binding raises on the kinds that it does not list."""
    return _KINDS.get(cursor._kind_id, "UNLISTED")


def children(cursor: Cursor) -> list[Cursor]:
    found = []

    def visit(child: Cursor, _parent: Cursor, _data: None) -> int:
        child._tu = cursor._tu
        found.append(child)
        return _CONTINUE

    _LIBRARY.clang_visitChildren(cursor, cindex.callbacks["cursor_visit"](visit), None)
    return found


def declarations(scope: Cursor) -> Iterator[Cursor]:
    """Those of a file, with the ones in its namespaces and `extern "C"` blocks."""
    for cursor in children(scope):
        if kind_of(cursor) in SCOPES:
            yield from declarations(cursor)
        else:
            yield cursor


def operands(cursor: Cursor) -> list[Cursor]:
    """The children that are expressions."""
    return [child for child in children(cursor) if 100 <= child._kind_id < 200]


def operator(cursor: Cursor) -> str:
    if kind_of(cursor) == "UNARY_OPERATOR":
        return str(_UNARY.split()[_unary_kind(cursor)])
    return str(_BINARY.split()[_binary_kind(cursor)])


def integer(cursor: Cursor) -> int | None:
    """The value of a constant expression. Beware: clang also folds `(n++, 1)`."""
    result = _evaluate(cursor)
    if not result:
        return None
    value = _result_value(result) if _result_kind(result) == _INTEGER_RESULT else None
    _dispose_result(result)
    return value


def written_extent(cursor: Cursor) -> list[tuple[str, int]]:
    """The file and offset of each end. In a macro's argument, that is where the argument stands."""
    ends = []
    for location in (cursor.extent.start, cursor.extent.end):
        file, offset = cindex.c_object_p(), c_uint()
        _file_location(location, byref(file), None, None, byref(offset))
        ends.append((str(cindex.File(file)) if file else "", offset.value))
    return ends


def made_up_token(cursor: Cursor) -> str:
    """Its first token, if the compiler made that up, as it does for `__LINE__` and `##`."""
    start = SourceRange.from_locations(cursor.location, cursor.location)
    token = next(cursor.translation_unit.get_tokens(extent=start), None)
    if not token or token.location.file:
        return _PRETTY if token and token.spelling == _PRETTY else ""
    buffer = cindex._CXString()
    _presumed_location(token.location, byref(buffer), None, None)
    return str(token.spelling) if cindex._CXString.from_result(buffer) == _MADE_UP else ""


def printed(declaration: Cursor, *, body: bool = False) -> str:
    """A declaration with its macros expanded."""
    policy = _policy(declaration)
    _set_policy(policy, _TERSE_OUTPUT, not body)
    text = _printed(declaration, policy)
    _dispose_policy(policy)
    return str(text)


def attributes(declaration: Cursor) -> str:
    """Text in which to look for a declaration's attributes, most of which libclang hides."""
    return printed(declaration) if _has_attributes(declaration) else ""


def bare(expression: Cursor) -> Cursor:
    """Without its parentheses and implicit conversions."""
    while kind_of(expression) in ("PAREN_EXPR", "UNEXPOSED_EXPR"):
        inner = children(expression)
        is_written = kind_of(expression) == "PAREN_EXPR"
        if len(inner) != 1 or not (is_written or inner[0].extent == expression.extent):
            break
        expression = inner[0]
    return expression
