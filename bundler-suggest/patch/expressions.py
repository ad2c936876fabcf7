"""Evaluates expressions to values, without running them."""

from dataclasses import replace
from pathlib import Path

from clang.cindex import Cursor

from callfold.suggest.patch import values
from callfold.suggest.patch.footprints import Footprints
from callfold.suggest.patch.nodes import INT, Node, Variable
from callfold.suggest.patch.places import (
    Place,
    member_place,
    place_of,
    pointee_place,
    variable_place,
)
from callfold.suggest.patch.spellings import spelling_of
from callfold.suggest.patch.state import Call, State
from callfold.suggest.patch.values import FALSE, TRUE, Value, converted, negated, truth, unknown
from callfold.suggest.source import cursors

_SCOPES = (*cursors.SCOPES, "STRUCT_DECL", "CLASS_DECL")
NOTHING = values.constant(0)


def as_written(node: Node, value: Value) -> Value:
    """A `void *` has forgotten its type: it suits any pointer, and GNU C steps it by bytes."""
    ctype = node.bare.type
    is_typed = value.type.is_address and value.type.pointee != "void" and value.kind != "constant"
    return Value("cast", ctype, parts=(value,)) if ctype.pointee == "void" and is_typed else value


class Expressions:
    def __init__(self, footprints: Footprints, state: State) -> None:
        self.footprints, self.state, self.site = footprints, state, state.function
        self._visible = {path.resolve() for path in self.site.unit.includes}

    def call(self, node: Node) -> Value:
        raise NotImplementedError

    def run(self, node: Node) -> Value:
        raise NotImplementedError

    def test(self, node: Node) -> Value:
        return truth(self.value(node))

    def operands(self, nodes: list[Node], *, are_arguments: bool = False) -> list[Value]:
        """C does not say in which order they are evaluated. gcc takes arguments from the right."""
        found, calling, events = [], list[list[Call]](), self.state.events
        for node in nodes:
            start = len(events)
            found.append(self.value(node))
            calling += filter(None, [[e for e in events[start:] if isinstance(e, Call)]])
        for call in (call for calls in calling[1:] for call in calls):
            is_likely = are_arguments or bool(call.unordered and call.unordered[1])
            call.unordered = self.where(nodes[0]), is_likely
        return found

    def where(self, node: Node) -> str:
        return self.footprints.where(node, self.state.function)

    def skip(self, node: Node) -> Value:
        """For code that is only summed up."""
        why = f"it is worked out at {self.where(node)}, in code that callfold cannot run ahead"
        for part in node.walk():
            if part.operator == "&" and (variable := part.children[-1].bare.variable):
                if part.kind == "UNARY_OPERATOR":
                    self.state.lose(variable)
            elif part.variable in self.state.held:
                self.state.escape(self.state.held[part.variable])
        self.state.blur(self.footprints.of([node], self.state.function), why, self.where(node))
        return unknown(why, node.type)

    def value(self, outer: Node) -> Value:
        node, state = outer.bare, self.state
        if node.type.is_integer and (number := node.constant) is not None:
            spelling = spelling_of(outer, state.function, is_callee=len(state.frames) > 1)
            return values.constant(number, node.type, spelling)
        if node.is_made_up:
            why = (
                f"{self.where(node)} uses `__LINE__` or its like, which a patch or a build changes"
            )
            return unknown(why, node.type)
        if outer.type.kind == "pointer" and node.is_null:
            return values.constant(0, outer.type)
        if node.changes:
            return self._assignment(node)
        if target := self.object(node):
            if target.type.is_shared:
                state.done.doubts[f"{self.where(node)} uses a volatile or atomic"] = None
            if 32 <= node.bits < 8 * node.type.size:
                return unknown(f"compilers differ on the type of `{target}`", node.type, [target])
            return state.load(target)
        match node.kind:
            case "CALL_EXPR":
                return self.call(node)
            case "UNARY_OPERATOR":
                return self._unary(node)
            case "BINARY_OPERATOR":
                return self._binary(node)
            case "CONDITIONAL_OPERATOR":
                test, then, otherwise = node.children
                return state.branch(
                    self.test(test),
                    lambda: converted(self.value(then), node.type),
                    lambda: converted(self.value(otherwise), node.type),
                )
            case "CSTYLE_CAST_EXPR" | "CXX_STATIC_CAST_EXPR" if node.type.kind != "other":
                inner = self.value(node.children[0])
                if node.type.kind == "pointer" and inner.type.spelling != node.type.spelling:
                    return Value("cast", node.type, parts=(inner,))
                return converted(inner, node.type)
            case "INIT_LIST_EXPR" if not node.type.is_scalar:
                for item in (child.bare for child in node.children):
                    is_designated = item.kind == "UNEXPOSED_EXPR" and len(item.children) == 1
                    state.escape(self.value(item.children[0] if is_designated else item))
                return unknown("it is part of a struct or an array", node.type)
            case "StmtExpr":
                return self.run(node.children[0])
            case "STRING_LITERAL" if node.name.startswith('"'):
                return Value("name", node.type, node.name, place=place_of(node, state.function))
        return self.skip(node)

    def object(self, node: Node) -> Value | None:
        """What an expression designates, without reading it."""
        node = node.bare
        if node.variable:
            return self.named(node.variable)
        if node.kind == "MEMBER_REF_EXPR" and node.children:
            inner = node.children[0].bare
            is_arrow = (inner.variable or inner).type.is_address
            base = self.value(inner) if is_arrow else self.object(inner) or self.value(inner)
            if is_arrow and (base.kind, base.text) == ("unary", "&"):
                base, is_arrow = base.parts[0], False
            if not node.name:  # an anonymous struct or union, which C leaves out
                return self.pointee(base, node) if is_arrow else base
            if not is_arrow and (base.kind, base.text) == ("unary", "*"):
                base, is_arrow = base.parts[0], True
            text = ("->" if is_arrow else ".") + node.name
            reader = None if self._sees_into(node) else self.state.function
            return Value(
                "member", node.promoted, text, (base,), place=member_place(node), reader=reader
            )
        if node.kind == "ARRAY_SUBSCRIPT_EXPR":
            base, index = self.operands(node.children)
            self.state.escape(base)
            return Value("index", node.type, parts=(base, index), place=self.target(base))
        if node.kind == "UNARY_OPERATOR" and node.operator == "*":
            return self.pointee(self.value(node.children[0]), node)
        return None

    def pointee(self, pointer: Value, node: Node) -> Value:
        if (pointer.kind, pointer.text) == ("unary", "&"):
            return pointer.parts[0]
        self.state.escape(pointer)
        return Value("unary", node.type, "*", (pointer,), place=self.target(pointer))

    def target(self, pointer: Value) -> Place:
        """Where a pointer leads."""
        alias = pointer.type.pointee_alias
        while pointer.kind == "cast" or (pointer.kind == "binary" and pointer.text in "+-"):
            pointer = pointer.parts[0]
        is_address = (pointer.kind, pointer.text) == ("unary", "&")
        whole = pointer.parts[0] if is_address else pointer
        while whole.kind == "member" and whole.text[0] == "." and whole.parts[0].variable:
            whole = whole.parts[0]
        if whole.place and (is_address or pointer.type.kind == "array"):
            return whole.place
        return pointee_place(pointer.variable, alias, self.site)

    def named(self, variable: Variable) -> Value:
        function = self.state.function
        is_inner = variable in self.state.inner or (variable.is_global and not self.sees(variable))
        place = variable_place(variable, function)
        kind = "inner" if is_inner else "name"
        named = Value(
            kind, variable.type, self.qualified(variable.cursor), variable=variable, place=place
        )
        is_unset = variable.lacks_initialiser and not any(map(place.is_same, self.state.moving))
        return replace(named, may_be_unset=is_unset)

    def qualified(self, cursor: Cursor) -> str:
        """In C++, a name that means the same in any scope."""
        scopes, parent = [str(cursor.spelling)], cursor.semantic_parent
        while parent is not None and (kind := cursors.kind_of(parent)) != "TRANSLATION_UNIT":
            if kind not in _SCOPES:
                return str(cursor.spelling)
            scopes[:0] = filter(str.isidentifier, [parent.spelling])
            parent = parent.semantic_parent
        is_in_scope = cursors.kind_of(self.site.cursor.semantic_parent) == "NAMESPACE"
        return "::" * is_in_scope + "::".join(scopes)

    def sees(self, variable: Variable) -> bool:
        """Whether a global's name means the same where the graph will run."""
        cursor, function = variable.cursor, self.state.function
        if cursor.semantic_parent.kind.name == "FUNCTION_DECL":
            return function is self.site
        return function is self.site or self.is_declared(cursor)

    def is_declared(self, cursor: Cursor) -> bool:
        first = cursor.canonical.location
        is_later = (
            str(first.file) == str(self.site.unit.path) and first.offset > self.site.node.span[0]
        )
        return (
            self.state.function.unit is self.site.unit
            and not is_later
            and cursor.spelling not in self.site.local_names
        )

    def _sees_into(self, access: Node) -> bool:
        """Whether the struct has its members where the graph will run."""
        unit, file = self.site.unit, Path(str(access.cursor.referenced.location.file))
        return self.state.function.unit is unit or file.resolve() in self._visible

    def _assignment(self, node: Node) -> Value:
        state, changed = self.state, node.changes
        assert changed
        start = len(state.events)
        given = self.value(node.children[1]) if node.children[1:] else NOTHING
        middle = len(state.events)
        target = self.object(changed)
        for event in state.events[middle:] if middle > start else ():
            if isinstance(event, Call):
                event.unordered = self.where(node), True
        if target is None:
            return self.skip(changed)
        if node.operator != "=" or changed.bits:
            given = unknown(f"`{target}` changes between the calls", node.type, [given])
        if target.type.is_shared:
            state.done.doubts[f"{self.where(node)} uses a volatile or atomic"] = None
        state.store(target, given, place_of(changed, state.function))
        return converted(given, node.type)

    def _unary(self, node: Node) -> Value:
        operand = node.children[0]
        if node.operator == "!":
            return negated(self.test(operand))
        if node.operator == "extension":
            return self.value(operand)
        if node.operator in ("+", "-", "~"):
            return Value("unary", node.type, node.operator, (self.value(operand),))
        target = self.object(operand) if node.operator == "&" else None
        if target and (target.kind, target.text) == ("unary", "*"):
            return target.parts[0]
        return Value("unary", node.type, "&", (target,)) if target else self.skip(node)

    def _binary(self, node: Node) -> Value:
        (left, right), branch = node.children, self.state.branch
        if node.operator == "&&":
            return branch(self.test(left), lambda: self.test(right), lambda: FALSE)
        if node.operator == "||":
            first = self.test(left)
            second = branch(first, lambda: FALSE, lambda: self.test(right))
            rest = [
                t for t in values.conjuncts(second) if t not in values.conjuncts(negated(first))
            ]
            return values.either(first, values.all_of(rest))
        if node.operator == ",":
            self.value(left)
            return self.value(right)
        a, b = map(as_written, (left, right), self.operands([left, right]))
        a, b = (replace(v, type=INT) if v in (TRUE, FALSE) else v for v in (a, b))
        return values.binary(node.operator, a, b, node.type)
