"""Lowers what names memory: variables, lvalues, pointer arithmetic and initializers."""

import re
from abc import ABC, abstractmethod

from clang.cindex import Cursor, Type

from callfold.suggest.source.builder import Builder, Linker, holds_array, is_array
from callfold.suggest.source.code import Function, Variable
from callfold.suggest.source.cursors import (
    bare,
    children,
    has_global_storage,
    kind_of,
    operands,
    operator,
)
from callfold.suggest.source.typetable import Member, UnmodelledError, is_pointer, is_record

_WRITING_FORMAT = re.compile(r"%[-+ #0-9$.*hlqjzt]*n")
_LITERAL = Variable("a string literal", "i1", is_array=True, is_const=True, is_global=True)


class Places(Builder, ABC):
    def __init__(self, function: Function, linker: Linker) -> None:
        super().__init__(function, linker)
        self.locals: dict[int, list[tuple[Cursor, int]]] = {}  # addresses, by the cursor's hash
        self.shared_reads = 0  # how many reads were volatile or atomic so far
        self.atomic_steps = 0

    @abstractmethod
    def value(self, node: Cursor) -> int: ...

    def declare(self, variable: Variable, declaration: Cursor | None = None) -> int:
        address = self.emit("address", ctype=variable.type, detail=variable)
        if declaration is not None:
            self.locals.setdefault(declaration.hash, []).append((declaration, address))
        return address

    def literal(self, node: Cursor) -> int:
        self.linker.has_writing_format |= bool(
            _WRITING_FORMAT.search(node.spelling.replace("%%", ""))
        )
        return self.declare(_LITERAL)

    def pointee(self, ctype: Type) -> Type:
        canonical = ctype.get_canonical()
        return canonical.get_array_element_type() if is_array(ctype) else canonical.get_pointee()

    def move(self, pointer: int, by: int, element: Type, sign: str) -> int:
        if self.constants.get(pointer) == 0:
            return self.emit("forge", by)
        ctype = self.types.name(element)
        count = self.constants.get(by)
        size = max(element.get_size(), 1)
        distance = sign if count is None else count * size * (1 if sign == "+" else -1)
        return self.emit("offset", pointer, by, ctype=ctype, detail=distance)

    def address(self, node: Cursor) -> int:
        kind = kind_of(node)
        if kind == "DECL_REF_EXPR":
            return self._named(node.referenced)
        if kind == "MEMBER_REF_EXPR" and kind_of(node.referenced) == "FIELD_DECL":
            return self._member(node)
        if kind == "ARRAY_SUBSCRIPT_EXPR":
            return self._element(node)
        if kind == "UNARY_OPERATOR" and operator(node) == "*":
            return self.value(operands(node)[0])
        if kind == "COMPOUND_LITERAL_EXPR":
            literal = Variable("a literal", self.types.name(node.type), is_array(node.type))
            address = self.declare(literal)
            self.initialize(address, literal.type, literal.is_array, operands(node)[-1])
            return address
        if kind in ("PAREN_EXPR", "UNEXPOSED_EXPR") and (inner := bare(node)) != node:
            return self.address(inner)
        if kind == "STRING_LITERAL" or (kind == "CALL_EXPR" and is_record(self.type_of(node))):
            return self.value(node)
        raise UnmodelledError("an lvalue is not modelled")

    def _named(self, declaration: Cursor) -> int:
        kind = kind_of(declaration)
        if kind == "FUNCTION_DECL":
            return self.emit("address", detail=self.linker.symbol(declaration))
        if kind == "VAR_DECL" and has_global_storage(declaration):
            ctype = self.types.name(declaration.type)
            return self.emit("address", ctype=ctype, detail=self.linker.variable(declaration))
        for known, address in self.locals.get(declaration.hash, []):
            if known == declaration:
                return address
        raise UnmodelledError(f"what {declaration.spelling} names is not modelled")

    def _member(self, node: Cursor) -> int:
        if not operands(node):
            raise UnmodelledError("a member of a C++ class is not modelled")
        base = operands(node)[0]
        address = self.value(base)  # a record's value is its address
        is_arrow = is_pointer(self.type_of(base))
        record = self.types.name(self.pointee(base.type) if is_arrow else base.type)
        name = node.referenced.spelling
        path = self.types.path(record, name)
        if not name.isidentifier():
            wanted = self.types.name(node.type)
            path = [m for m in self.types.members[record] if m.name.isdigit() and m.type == wanted]
        if not path:
            raise UnmodelledError(f"the member {name} is not modelled")
        return self._follow(address, record, path)

    def _follow(self, address: int, record: str, path: list[Member]) -> int:
        for member in path:
            address = self.emit("member", address, ctype=record, detail=member)
            record = member.type
        return address

    def _element(self, node: Cursor) -> int:
        base, index = sorted(operands(node), key=lambda part: not is_pointer(self.type_of(part)))
        if not is_pointer(self.type_of(base)):
            raise UnmodelledError("indexing a vector is not modelled")
        pointer, position = self.value(base), self.value(index)
        if not holds_array(bare(base)) or self.constants.get(position, 0) < 0:
            return self.move(pointer, position, node.type, "+")
        ctype = self.types.name(node.type)
        return self.emit("element", pointer, position, ctype=ctype, detail=_global_array(base))

    def initialize(self, address: int, ctype: str, in_array: bool, node: Cursor) -> None:
        if kind_of(node) != "INIT_LIST_EXPR":
            if not in_array:
                value = self.convert(self.value(node), self.type_of(node), ctype)
                self.store(address, value, ctype)
            elif kind_of(bare(node)) == "STRING_LITERAL":
                self.literal(bare(node))
            else:
                self._somewhere(address, node)
            return
        members = None if in_array else self.types.members.get(ctype)
        position: int | None = 0
        for item in children(node):
            is_designated = kind_of(item) == "UNEXPOSED_EXPR" and item.type.spelling == "void"
            *designators, value = children(item) if is_designated else [item]
            names = [d.spelling for d in designators if kind_of(d) == "MEMBER_REF"]
            names = [name for name in names if name.isidentifier()]
            path: list[Member] = []
            for name in names:
                path += self.types.path(path[-1].type if path else ctype, name)
            if members is not None and designators:
                position = members.index(path[0]) if len(designators) == len(path) == 1 else None
            elif members is not None and position is not None:
                path = list(members[position : position + 1])
            inner = path[-1].type if path else ctype
            is_list = kind_of(value) == "INIT_LIST_EXPR"
            nested = is_array(value.type) if is_list else False
            fits = self.types.name(value.type) == inner if is_list or is_record(inner) else True
            if not fits or (members is not None and not path):
                position = None  # braces are left out
                self._somewhere(address, value)
                continue
            if path and path[-1].is_array and not nested:
                if kind_of(bare(value)) == "STRING_LITERAL" and not is_pointer(inner):
                    self.literal(bare(value))
                    position = None if position is None else position + 1
                    continue
                position = None
            self.initialize(self._follow(address, ctype, path), inner, nested, value)
            position = None if position is None else position + 1

    def _somewhere(self, address: int, node: Cursor) -> None:
        """Initialize a part of an object without knowing which."""
        if kind_of(node) == "INIT_LIST_EXPR":
            for item in operands(node):
                self._somewhere(address, item)
        elif kind_of(node) == "UNEXPOSED_EXPR" and node.type.spelling == "void":
            self._somewhere(address, children(node)[-1])
        else:
            value, ctype = self.value(node), self.type_of(node)
            if value not in self.constants and (is_pointer(ctype) or is_record(ctype)):
                self.store(self.emit("offset", address, ctype="void", detail="-"), value, ctype)


def _global_array(node: Cursor) -> str:
    """`state.flows` for just that, or "" if the way there has a pointer or an index."""
    node = bare(node)
    if kind_of(node) == "DECL_REF_EXPR":
        is_global = kind_of(node.referenced) == "VAR_DECL" and has_global_storage(node.referenced)
        return str(node.referenced.get_usr()) if is_global else ""
    if kind_of(node) != "MEMBER_REF_EXPR":
        return ""
    base = operands(node)[0]
    is_dot = base.type.get_canonical().kind.name == "RECORD"
    return f"{owner}.{node.spelling}" if is_dot and (owner := _global_array(base)) else ""
