"""Evaluates C expressions to symbolic values. `walker` adds statements and calls."""

from dataclasses import replace
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor

from callfold.suggest.patch.analyze import symbolic_values
from callfold.suggest.patch.analyze.footprints import Footprints
from callfold.suggest.patch.analyze.memory_regions import (
    TEXT,
    Region,
    elements_region,
    member_region,
    pointee_region,
    region_of,
    variable_region,
)
from callfold.suggest.patch.analyze.spellings import spelling_of
from callfold.suggest.patch.analyze.symbolic_values import (
    FALSE,
    FIND,
    TRUE,
    Value,
    converted,
    negated,
    truth,
    unknown,
)
from callfold.suggest.patch.analyze.walk_state import UnspecifiedOrder, WalkedCall, WalkState
from callfold.suggest.patch.parse.syntax_tree import (
    CONTAINER_PART,
    INT,
    MAP_LOOKUP,
    RECORDS,
    THIS,
    HostVariable,
    SyntaxNode,
)
from callfold.suggest.source import cursors

_SCOPES = (*cursors.SCOPES, "STRUCT_DECL", "CLASS_DECL")
NOTHING = symbolic_values.constant(0)  # the value of a statement, or of a `void` expression


def as_written(node: SyntaxNode, value: Value) -> Value:
    """Casts a pointer back to `void *` if that is its type in the source.

    The walk keeps a pointer's original type when it passes through a `void *`. But a `void *`
    converts to any pointer, and GNU C does arithmetic on it in bytes."""
    ctype = node.bare.type
    is_typed = value.type.is_address and value.type.pointee != "void" and value.kind != "constant"
    return Value("cast", ctype, parts=(value,)) if ctype.pointee == "void" and is_typed else value


class Evaluator:
    def __init__(self, footprints: Footprints, state: WalkState) -> None:
        self.footprints, self.state, self.site_function = footprints, state, state.function
        self._site_headers = {path.resolve() for path in self.site_function.unit.includes}

    def call(self, node: SyntaxNode) -> Value:
        raise NotImplementedError

    def run(self, node: SyntaxNode) -> Value:
        raise NotImplementedError

    def test(self, node: SyntaxNode) -> Value:
        return truth(self.value(node))

    def operands(self, nodes: list[SyntaxNode], *, are_arguments: bool = False) -> list[Value]:
        """Evaluates operands whose order C leaves to the compiler, from left to right.

        If several of them make ECalls, the calls of all but the first are marked as unordered.
        Compilers are known to differ on a function's arguments, which gcc evaluates from the
        right."""
        found, events = [], self.state.events
        calls_by_operand: list[list[WalkedCall]] = []
        for node in nodes:
            start = len(events)
            found.append(self.value(node))
            if calls := [event for event in events[start:] if isinstance(event, WalkedCall)]:
                calls_by_operand.append(calls)
        for call in (call for calls in calls_by_operand[1:] for call in calls):
            differ = are_arguments or bool(call.unordered and call.unordered.compilers_differ)
            call.unordered = UnspecifiedOrder(self.where(nodes[0]), differ)
        return found

    def where(self, node: SyntaxNode) -> str:
        return self.footprints.where(node, self.state.function)

    def skip(self, node: SyntaxNode) -> Value:
        """Applies a node's footprint instead of evaluating it, and returns an unknown value."""
        why = f"it is worked out at {self.where(node)}, in code that callfold cannot run ahead"
        for part in node.walk():
            if part.operator == "&" and (variable := part.children[-1].bare.variable):
                if part.kind == "UNARY_OPERATOR":
                    self.state.stop_tracking(variable)
            elif part.variable in self.state.variables:
                self.state.escape(self.state.variables[part.variable])
        self.state.apply_footprint(
            self.footprints.of([node], self.state.function), why, self.where(node)
        )
        return unknown(why, node.type)

    def value(self, outer: SyntaxNode) -> Value:
        """Evaluates an expression, and applies its side effects to the state."""
        node, state = outer.bare, self.state
        if node.type.is_integer and (number := node.constant) is not None:
            spelling = spelling_of(outer, state.function, is_callee=len(state.frames) > 1)
            return symbolic_values.constant(number, node.type, spelling)
        if node.depends_on_location:
            where = self.where(node)
            why = f"{where} uses `__LINE__` or its like, which a patch or a build changes"
            return unknown(why, node.type)
        if outer.type.kind == "pointer" and node.is_null:
            return symbolic_values.constant(0, outer.type)
        if node.changes:
            return self._assignment(node)
        if target := self.object(node):
            if target.type.is_shared:
                state.footprint.syncs[f"{self.where(node)} uses a volatile or atomic"] = None
            if 32 <= node.bits < 8 * node.type.size:
                return unknown(f"compilers differ on the type of `{target}`", node.type, [target])
            return state.load(target)
        if node.kind == CONTAINER_PART and (container := self.object(node.children[0])):
            return self._container_part(node, container)
        if node.kind == MAP_LOOKUP:
            return self._map_lookup(node)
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
                return Value("name", node.type, node.name, region=region_of(node, state.function))
        return self.skip(node)

    def object(self, node: SyntaxNode) -> Value | None:
        """Returns the object that an expression designates, without reading it. The result is None
        if the expression is not an lvalue."""
        node = node.bare
        if node.variable:
            return self.named(node.variable)
        if node.kind == "MEMBER_REF_EXPR" and node.children:
            inner = node.children[0].bare
            is_arrow = (inner.variable or inner).type.is_address
            base = self.value(inner) if is_arrow else self.object(inner) or self.value(inner)
            if is_arrow and (base.kind, base.text) == ("unary", "&"):
                base, is_arrow = base.parts[0], False
            if not node.name:  # an anonymous struct or union has no name to print
                return self.pointee(base, node) if is_arrow else base
            if not is_arrow and (base.kind, base.text) == ("unary", "*"):
                base, is_arrow = base.parts[0], True
            text = ("->" if is_arrow else ".") + node.name
            reader = None if self._has_visible_struct(node) else self.state.function
            member = Value("member", node.promoted, text, (base,), region=member_region(node))
            is_private = not self.is_accessible(node.cursor.referenced)
            return replace(member, reader=reader, is_private=is_private)
        if node.kind == "ARRAY_SUBSCRIPT_EXPR":
            base, index = self.operands(node.children)
            if index.type.is_address:
                base, index = index, base
            self.state.escape(base)
            return Value("index", node.type, parts=(base, index), region=self.target(base))
        if node.kind == "UNARY_OPERATOR" and node.operator == "*":
            return self.pointee(self.value(node.children[0]), node)
        return None

    def _container_part(self, node: SyntaxNode, container: Value) -> Value:
        part = Value("member", node.type, f".{node.name}()", (container,))
        if node.type.kind == "array":
            return replace(part, region=container.region)
        if node.type.kind == "pointer":
            is_named = container.variable or container.kind == "member"
            elements = elements_region(node, container.region if is_named else None)
            part = replace(part, elements=elements)
        return self.state.load(part)

    def _map_lookup(self, node: SyntaxNode) -> Value:
        """Returns the address of a map's element, as the gathering code finds it."""
        state, (table, key) = self.state, self.operands(node.children)
        elements = Region("pointee", "", node.type.pointee_alias, "the elements of a map")
        address = Value("call", node.type, FIND, (table, key), elements=elements)
        if state.guard is not None:
            state.lookups.append((state.guard, address.at_start))
        read = [] if key.type.is_integer else [TEXT]
        state.footprint.reads.update(read)
        return state.checked_against_writes(address, read)

    def is_accessible(self, member: Cursor) -> bool:
        """Whether C++ is sure to let the site name a member."""
        is_open = member.access_specifier not in (
            AccessSpecifier.PRIVATE,
            AccessSpecifier.PROTECTED,
        )
        own = self.site_function.cursor.semantic_parent
        return is_open or bool(member.semantic_parent.get_usr() == own.get_usr())

    def pointee(self, pointer: Value, node: SyntaxNode) -> Value:
        if (pointer.kind, pointer.text) == ("unary", "&"):
            return pointer.parts[0]
        self.state.escape(pointer)
        return Value("unary", node.type, "*", (pointer,), region=self.target(pointer))

    def target(self, pointer: Value) -> Region:
        """Returns the region that a pointer points into."""
        alias = pointer.type.pointee_alias
        while pointer.kind == "cast" or (pointer.kind == "binary" and pointer.text in "+-"):
            pointer = next((p for p in pointer.parts if p.type.is_address), pointer.parts[0])
        if pointer.elements:
            return pointer.elements
        if pointer.variable in self.state.referents:
            return self.state.referents[pointer.variable]
        is_address = (pointer.kind, pointer.text) == ("unary", "&")
        whole = pointer.parts[0] if is_address else pointer
        while whole.kind == "member" and whole.text[0] == "." and whole.parts[0].variable:
            whole = whole.parts[0]
        if whole.region and (is_address or pointer.type.kind == "array"):
            return whole.region
        return pointee_region(pointer.variable, alias, self.site_function)

    def named(self, variable: HostVariable) -> Value:
        function = self.state.function
        is_inner = variable in self.state.inner or (
            variable.is_global and not self._is_visible(variable)
        )
        region = variable_region(variable, function)
        kind = "inner" if is_inner else "name"
        name = THIS if variable.name == THIS else self.qualified(variable.cursor)
        named = Value(kind, variable.type, name, variable=variable, region=region)
        is_unset = variable.lacks_initialiser and not any(
            map(region.is_same, self.state.loop_variables)
        )
        return replace(named, may_be_unset=is_unset)

    def qualified(self, cursor: Cursor) -> str:
        """Returns a declaration's name, with the C++ scopes that the site needs to find it."""
        scopes, parent = [str(cursor.spelling)], cursor.semantic_parent
        while parent is not None and (kind := cursors.kind_of(parent)) != "TRANSLATION_UNIT":
            if kind not in _SCOPES:
                return str(cursor.spelling)
            scopes[:0] = filter(str.isidentifier, [parent.spelling])
            parent = parent.semantic_parent
        name = "::".join(scopes)
        site_scope = cursors.kind_of(self.site_function.cursor.semantic_parent)
        return f"::{name}" if site_scope in ("NAMESPACE", *RECORDS) else name

    def _is_visible(self, variable: HostVariable) -> bool:
        """Whether a global or static variable can be named at the site."""
        cursor, function = variable.cursor, self.state.function
        if cursor.semantic_parent.kind.name in ("FUNCTION_DECL", "CXX_METHOD"):
            return function is self.site_function
        return function is self.site_function or self.is_declared_at_site(cursor)

    def is_declared_at_site(self, cursor: Cursor) -> bool:
        """Whether a declaration is visible at the site: it comes earlier in the same unit, and no
        local variable hides it."""
        first = cursor.canonical.location
        is_later = (
            str(first.file) == str(self.site_function.unit.path)
            and first.offset > self.site_function.node.span[0]
        )
        return (
            self.state.function.unit is self.site_function.unit
            and not is_later
            and cursor.spelling not in self.site_function.local_names
        )

    def _has_visible_struct(self, access: SyntaxNode) -> bool:
        """Whether the struct of a member access is defined at the site, and not opaque."""
        unit, file = self.site_function.unit, Path(str(access.cursor.referenced.location.file))
        return self.state.function.unit is unit or file.resolve() in self._site_headers

    def _assignment(self, node: SyntaxNode) -> Value:
        state, changed = self.state, node.changes
        assert changed
        start = len(state.events)
        given = self.value(node.children[1]) if node.children[1:] else NOTHING
        middle = len(state.events)
        target = self.object(changed)
        if middle > start:  # C does not say which side of an assignment is evaluated first
            for event in state.events[middle:]:
                if isinstance(event, WalkedCall):
                    event.unordered = UnspecifiedOrder(self.where(node), compilers_differ=True)
        if target is None:
            return self.skip(changed)
        if node.operator != "=" or changed.bits:
            given = unknown(f"`{target}` changes between the calls", node.type, [given])
        if target.type.is_shared:
            state.footprint.syncs[f"{self.where(node)} uses a volatile or atomic"] = None
        state.store(target, given, region_of(changed, state.function))
        return converted(given, node.type)

    def _unary(self, node: SyntaxNode) -> Value:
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

    def _binary(self, node: SyntaxNode) -> Value:
        left, right = node.children
        branch = self.state.branch
        if node.operator == "&&":
            return branch(self.test(left), lambda: self.test(right), lambda: FALSE)
        if node.operator == "||":
            first = self.test(left)
            second = branch(first, lambda: FALSE, lambda: self.test(right))
            # `second` is `!left && right`, and `left || right` needs only the `right` of that.
            implied = symbolic_values.conjuncts(negated(first))
            rest = [test for test in symbolic_values.conjuncts(second) if test not in implied]
            return symbolic_values.either(first, symbolic_values.all_of(rest))
        if node.operator == ",":
            self.value(left)
            return self.value(right)
        a, b = map(as_written, (left, right), self.operands([left, right]))
        a, b = (replace(v, type=INT) if v in (TRUE, FALSE) else v for v in (a, b))
        return symbolic_values.binary(node.operator, a, b, node.type)
