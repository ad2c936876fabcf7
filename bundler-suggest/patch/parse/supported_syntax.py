"""Lists the syntax that the patcher understands. Code with any other syntax is declined."""

import re
from collections.abc import Callable

from clang.cindex import Cursor, Type, TypeKind

from callfold.suggest.patch.parse.syntax_tree import (
    APPENDING,
    CONTAINER_PART,
    MAP_LOOKUP,
    NEW_STRING,
    OBJECTS,
    PRINTING,
    TEMPORARY,
    SyntaxNode,
)
from callfold.suggest.source import cursors


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These kinds of node are always understood.
_PLAIN = _words(
    "COMPOUND_STMT NULL_STMT IF_STMT SWITCH_STMT CASE_STMT DEFAULT_STMT FOR_STMT WHILE_STMT "
    "DO_STMT BREAK_STMT CONTINUE_STMT RETURN_STMT GOTO_STMT LABEL_STMT StmtExpr PAREN_EXPR "
    "INTEGER_LITERAL FLOATING_LITERAL CHARACTER_LITERAL STRING_LITERAL CXX_BOOL_LITERAL_EXPR "
    "CXX_NULL_PTR_LITERAL_EXPR GNU_NULL_EXPR ARRAY_SUBSCRIPT_EXPR CONDITIONAL_OPERATOR"
) | {APPENDING, CONTAINER_PART, MAP_LOOKUP, NEW_STRING, PRINTING, TEMPORARY}
# These kinds of node are understood unless their type is a class or has a variable length.
_MAKES_VALUE = _words(
    "CSTYLE_CAST_EXPR CXX_STATIC_CAST_EXPR CXX_REINTERPRET_CAST_EXPR CXX_CONST_CAST_EXPR "
    "CXX_FUNCTIONAL_CAST_EXPR COMPOUND_LITERAL_EXPR INIT_LIST_EXPR"
)
_OPERATORS = _words("* / % + - << >> < > <= >= == != & ^ | && || = , ++ -- ~ ! extension")
_DECLARATIONS = _words(
    "VAR_DECL FUNCTION_DECL TYPEDEF_DECL TYPE_ALIAS_DECL STRUCT_DECL UNION_DECL ENUM_DECL "
    "STATIC_ASSERT"
)
# These attributes neither run code nor make a variable an alias of another.
_ATTRIBUTES = _words(
    "aligned unused maybe_unused used deprecated nonstring uninitialized section visibility weak "
    "common nocommon tls_model guarded_by pt_guarded_by acquired_before acquired_after"
)
_ATTRIBUTE = re.compile(r"(?:__attribute__\(\(|\[\[(?:\w+::)?|\b(?=asm\())(\w+)")
_LITERAL = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""")
_INIT_STATEMENT = re.compile(r"\bswitch \(.*;|\bfor \([^;\n]*;[^;\n]*$", re.M)
_REFERENCES = (TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE)
_NAMES = {
    "ASM_STMT": "assembly",
    "INDIRECT_GOTO_STMT": "a computed goto",
    "GENERIC_SELECTION_EXPR": "_Generic",
    "LAMBDA_EXPR": "a lambda",
    "CXX_TRY_STMT": "`try`",
    "CXX_THROW_EXPR": "`throw`",
    "CXX_FOR_RANGE_STMT": "a kind of range `for`",
}
_SOMETHING, _ARRAY, _REFERENCE = "syntax", "a variable-length array", "a reference"
_CLASS = "an object with a constructor or destructor"


def unknown_syntax(node: SyntaxNode, *, is_cxx: bool) -> str:
    """Returns "" if the patcher understands a node, and else a name for its syntax, such as "a
    lambda". The node's children are not examined."""
    if node.kind in _PLAIN or (node.is_lowered and node.kind not in _CHECKS):
        return ""
    if is_cxx and not node.is_lowered and (what := _unknown_cxx(node)):
        return what
    if node.kind in _MAKES_VALUE:
        return _ARRAY if _has_variable_length(node.cursor.type) else ""
    if check := _CHECKS.get(node.kind):
        return check(node)
    return _NAMES.get(node.kind, _SOMETHING) if node.constant is None else ""


def _unknown_cxx(node: SyntaxNode) -> str:
    named = node.cursor.referenced if node.kind in (*OBJECTS, "VAR_DECL") else None
    if named is not None and _is_reference(named.type):
        return _REFERENCE
    if node.kind in (*_MAKES_VALUE, "VAR_DECL", "CALL_EXPR") and _is_class(node.cursor.type):
        return _CLASS
    if is_reference_cast(node):
        return _REFERENCE
    if node.kind != "CALL_EXPR":
        return ""
    callee = node.callee
    if callee is None or node.cursor.referenced != callee:
        return _call_of(node.cursor.referenced)
    types = [callee.result_type, *(parameter.type for parameter in callee.get_arguments())]
    return _REFERENCE if any(map(_is_reference, types)) else ""


def has_hidden_statement(declaration: Cursor) -> bool:
    """Whether C++ code has a `switch` or a range `for` with an init-statement. libclang leaves that
    out of the syntax tree, but prints it."""
    code = _LITERAL.sub("", cursors.printed(declaration, body=True))
    return bool(_INIT_STATEMENT.search(code))


def is_reference_cast(node: SyntaxNode) -> bool:
    """Whether a node is a cast such as `(long &)x`. Any other cast first converts its operand to a
    value."""
    if not node.kind.endswith("CAST_EXPR") or node.type.kind == "void" or not node.children:
        return False
    operand = node.children[0]
    while operand.kind == "PAREN_EXPR":
        operand = operand.children[0]
    return operand.is_object and not (operand.kind == "DECL_REF_EXPR" and not operand.variable)


def _call_of(callee: Cursor | None) -> str:
    kind = cursors.kind_of(callee) if callee is not None else ""
    if callee is None or kind not in ("CXX_METHOD", "CONVERSION_FUNCTION", "FUNCTION_DECL"):
        return "a call that is not of a free function"
    return f"a {'virtual ' if callee.is_virtual_method() else ''}call of `{callee.spelling}`"


def _operator(node: SyntaxNode) -> str:
    if node.changes:
        return "" if node.changes.is_object else "an assignment to what is no plain object"
    if node.kind == "UNARY_OPERATOR" and node.operator == "&":
        operand = node.children[0].bare
        is_plain = operand.is_object or operand.kind in ("COMPOUND_LITERAL_EXPR", "STRING_LITERAL")
        return "" if is_plain else "the address of what is no plain object"
    return "" if node.operator in _OPERATORS else f"the operator `{node.operator}`"


def _unexposed(node: SyntaxNode) -> str:
    """Checks an UNEXPOSED_EXPR, which is libclang's kind both for an implicit conversion and for
    every expression that it does not describe."""
    if node.bare is not node or node.is_va_arg or node.is_atomic or node.constant is not None:
        return ""
    # A designator is `.a = 1` in an initialiser. Its first token is "" if libclang does not know
    # its location.
    is_designator = node.type.kind == "void" and node.first_token in (".", "[", "")
    return "" if is_designator or node.first_token == "__builtin_offsetof" else _SOMETHING


def _attributed(node: SyntaxNode) -> str:
    """Accepts an attribute on an empty statement, such as `[[fallthrough]];`."""
    return "" if [child.kind for child in node.children] == ["NULL_STMT"] else _SOMETHING


def _declarations(node: SyntaxNode) -> str:
    for cursor in cursors.children(node.cursor):
        if cursors.kind_of(cursor) not in _DECLARATIONS:
            return "a declaration"
        if _has_variable_length(cursor.type):
            return _ARRAY
    return ""


def _variable(node: SyntaxNode) -> str:
    variable = node.variable
    if not variable:
        named = node.cursor.referenced
        is_binding = named is not None and cursors.kind_of(named) == "UNEXPOSED_DECL"
        return "a structured binding" if is_binding else ""
    is_declared = node.kind == "VAR_DECL"
    if is_declared and variable.is_global and any(n.kind == "CALL_EXPR" for n in node.walk()):
        return "an initialiser that runs only once"
    return _unknown_attribute(variable.cursor) if is_declared or variable.is_global else ""


def _unknown_attribute(declaration: Cursor) -> str:
    names = (name.strip("_") for name in _ATTRIBUTE.findall(cursors.attributes(declaration)))
    return next((f"the attribute `{name}`" for name in names if name not in _ATTRIBUTES), "")


def _member(node: SyntaxNode) -> str:
    named = node.cursor.referenced
    is_field = named is None or cursors.kind_of(named) == "FIELD_DECL"
    # `Base::count` may be another member than the `count` that the gathering would name.
    is_qualified = any(
        cursors.kind_of(each) == "TYPE_REF" for each in cursors.children(node.cursor)
    )
    return "" if is_field and node.children and not is_qualified else "a member of a class"


def _size(node: SyntaxNode) -> str:
    """Accepts a constant `sizeof`. On a variable-length array, `sizeof` evaluates its operand."""
    return _ARRAY if cursors.integer(node.cursor) is None else ""


def _is_reference(declared: Type) -> bool:
    return declared.get_canonical().kind in _REFERENCES


def _is_class(declared: Type) -> bool:
    real = declared.get_canonical()
    return real.kind in (TypeKind.RECORD, TypeKind.CONSTANTARRAY) and not real.is_pod()


def _has_variable_length(declared: Type) -> bool:
    real = declared.get_canonical()
    if real.kind == TypeKind.POINTER:
        return _has_variable_length(real.get_pointee())
    return bool(real.kind == TypeKind.VARIABLEARRAY)


# Each check returns what `unknown_syntax` does.
_CHECKS: dict[str, Callable[[SyntaxNode], str]] = {
    "CALL_EXPR": lambda _: "",
    "UNARY_OPERATOR": _operator,
    "BINARY_OPERATOR": _operator,
    "COMPOUND_ASSIGNMENT_OPERATOR": _operator,
    "UNEXPOSED_EXPR": _unexposed,
    "UNEXPOSED_STMT": _attributed,
    "DECL_STMT": _declarations,
    "VAR_DECL": _variable,
    "DECL_REF_EXPR": _variable,
    "MEMBER_REF_EXPR": _member,
    "CXX_UNARY_EXPR": _size,
}
