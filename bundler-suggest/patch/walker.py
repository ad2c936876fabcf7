"""Walks through statements, and into the functions that lead to ECalls."""

from collections.abc import Collection
from functools import partial

from clang.cindex import Cursor

from callfold.edl import Field
from callfold.suggest.patch import values
from callfold.suggest.patch.expressions import NOTHING, Expressions, as_written
from callfold.suggest.patch.footprints import Footprint, Footprints
from callfold.suggest.patch.functions import Function
from callfold.suggest.patch.library import lock_change
from callfold.suggest.patch.nodes import BOOL, INT, LOOPS, CType, DeclinedError, Node, ctype_of
from callfold.suggest.patch.places import Place
from callfold.suggest.patch.state import Call, Exit, Frame, State
from callfold.suggest.patch.values import TRUE, Value, converted, unknown

_MAX_DEPTH, _MAX_CALLS = 12, 400
_JUMPS = {"BREAK_STMT": "break", "GOTO_STMT": "goto", "RETURN_STMT": "return"}


def type_of(field: Field | None) -> CType:
    if field is None:
        return CType("void")
    kind = "bool" if field.type in ("bool", "_Bool") else field.kind
    return CType(kind if kind in ("int", "uint", "bool", "pointer") else "other", field.size,
                 spelling=field.type)  # fmt: skip


class Walker(Expressions):
    def __init__(
        self, footprints: Footprints, state: State, *, is_loop: bool, handles: Collection[str] = ()
    ) -> None:
        """An object that the program looks up by a result of one of `handles` is taken to exist."""
        super().__init__(footprints, state)
        self._is_loop, self._handles, self._entered = is_loop, handles, 0

    def run(self, node: Node) -> Value:
        state, parts = self.state, node.children
        if node.kind == "LABEL_STMT":
            self._label(node)
        if state.guard is None:
            return NOTHING
        match node.kind:
            case "COMPOUND_STMT" | "DECL_STMT" | "LABEL_STMT" | "NULL_STMT":
                return [NOTHING, *map(self.run, parts)][-1]
            case "VAR_DECL":
                self._declare(node)
            case "IF_STMT" if parts[0].kind not in ("VAR_DECL", "DECL_STMT"):
                test, then, *rest = parts
                state.branch(self.test(test), lambda: self._each([then]), lambda: self._each(rest))
            case "DO_STMT" if parts[1].constant == 0 and not any(_jumps(parts[0], inner=False)):
                self.run(parts[0])
            case "BREAK_STMT" | "GOTO_STMT" | "RETURN_STMT" | "CONTINUE_STMT":
                self._jump(node, self.value(parts[0]) if parts else NOTHING)
            case kind if kind.endswith("_STMT"):
                self._skip_statement(node)
            case _:
                return self.value(node)
        return NOTHING

    def call(self, node: Node) -> Value:
        state, callee, program = self.state, node.callee, self.footprints.program
        if callee is None and state.function.unit.is_cxx:
            return self.skip(node)
        name, arguments = (
            callee.spelling if callee else "",
            self.operands(node.children[1:], are_arguments=True),
        )
        if name == "__builtin_expect":
            return arguments[0]
        if state.guard is None:
            return NOTHING
        if callee and program.is_proxy(callee):
            return self._ecall(node, name, arguments)
        if callee and (ending := self.footprints.ending(callee, state.function)):
            state.events.append(Exit("abort", state.guard, self.where(node), not ending.exits))
            return NOTHING
        state.locks = max(0, state.locks + lock_change(name))
        footprint = self.footprints.of_call(node, state.function)
        is_plain = footprint.is_pure and not footprint.aborts and all(a.is_host for a in arguments)
        if callee and is_plain and self.is_declared(callee) and not _is_template(callee):
            reads = [*footprint.reads, *self._given(arguments)]
            state.done.reads.update(reads)
            passed = tuple(map(as_written, node.children[1:], arguments))
            return state.checked(Value("call", node.type, self.qualified(callee), passed), reads)
        targets = program.targets(node) if callee is None else []
        target = program.definition(callee, state.function.unit) if callee else None
        if len(targets) == 1:
            state.done.doubts[f"{self.where(node)} calls through a pointer"] = None
            target, state.done.indirect = targets[0], self.where(node)
        given = any(argument.results for argument in arguments)
        matters = footprint.ecalls or footprint.is_pure or footprint.aborts or given
        if target and matters and not lock_change(name) and self._may_enter(target, arguments):
            return self._enter(target, arguments, node)
        for argument in arguments:
            state.escape(argument)
        why = f"it comes from {name or 'a call'} at {self.where(node)}"
        if used := [result.text for argument in arguments for result in argument.results]:
            why = f"{name or 'a call'} uses the result of {min(used)} between the calls"
        state.blur(footprint, why, self.where(node))
        if any(place.kind == "parameter" for place in footprint.writes):
            state.wrote(self._given(arguments))  # it may be a caller's variable
        return unknown(why, node.type, arguments)

    def test(self, node: Node) -> Value:
        return self._trusting(super().test(node))

    def _trusting(self, test: Value) -> Value:
        if test.kind == "truth" and test.parts[0].type.kind == "pointer" and test.obstacle:
            is_looked_up = any(result.text in self._handles for result in test.results)
            return TRUE if is_looked_up and test.parts[0].kind == "unknown" else test
        if (test.kind, test.text) == ("unary", "!"):
            return values.negated(self._trusting(test.parts[0]))
        if test.kind == "binary" and test.text in ("&&", "||"):
            combine = values.both if test.text == "&&" else values.either
            return combine(*map(self._trusting, test.parts))
        return test

    def _given(self, arguments: list[Value]) -> list[Place]:
        return [self.target(a) for a in arguments if a.type.is_address]

    def _each(self, nodes: list[Node]) -> Value:
        for node in nodes:
            self.run(node)
        return NOTHING

    def _declare(self, node: Node) -> None:
        variable, state = node.variable, self.state
        if not variable:
            return
        state.inner.add(variable)
        if variable.is_global:
            return
        state.escaped.discard(variable)
        state.held.pop(variable, None)
        if variable.type.is_scalar and node.children:
            state.held[variable] = converted(self.value(node.children[0]), variable.type)
        else:
            for part in node.children:
                state.escape(self.value(part))

    def _jump(self, node: Node, value: Value) -> None:
        state, frame = self.state, self.state.frames[-1]
        if state.guard is None:
            return
        if len(state.frames) > 1:
            if node.kind == "RETURN_STMT":
                frame.returns.append((state.guard, value))
                frame.left.append((state.guard, dict(state.held)))
            state.guard = None
        elif node.kind == "CONTINUE_STMT" and self._is_loop:
            state.guard = None
        else:
            state.events.append(Exit(_JUMPS.get(node.kind, "break"), state.guard, self.where(node)))

    def _label(self, node: Node) -> None:
        raise DeclinedError(f"the label at {self.where(node)} lets control enter between the calls")

    def _skip_statement(self, node: Node) -> None:
        """A loop or a switch."""
        state, where = self.state, self.where(node)
        if any(each.kind == "LABEL_STMT" for each in node.walk()) or node.kind.startswith(
            ("CASE", "DEFAULT")
        ):
            self._label(node)
        why = f"it depends on the {'loop' if node.kind in LOOPS else 'statement'} at {where}"
        inputs = [value for value in state.held.values() if value.results]
        self.skip(node)
        for jump in _jumps(node, inner=True):
            left = unknown(why, ctype_of(state.function.cursor.result_type), inputs)
            state.branch(unknown(why, BOOL), partial(self._leave, jump, left), lambda: NOTHING)

    def _leave(self, jump: Node, value: Value) -> Value:
        self._jump(jump, value)
        return NOTHING

    def _may_enter(self, function: Function, arguments: list[Value]) -> bool:
        frames = self.state.frames
        self._entered += 1
        return (
            len(frames) < _MAX_DEPTH
            and self._entered < _MAX_CALLS
            and len(arguments) == len(function.parameters)
            and all(frame.function is not function for frame in frames)
            and not function.error
            and not any(node.kind == "LABEL_STMT" for node in function.body.walk())
        )

    def _enter(self, function: Function, arguments: list[Value], call: Node) -> Value:
        state = self.state
        assert state.guard is not None
        frame = Frame(function, state.guard)
        state.frames.append(frame)
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            state.inner.add(parameter)
            state.escaped.discard(parameter)
            if parameter.type.is_scalar:
                state.held[parameter] = converted(argument, parameter.type)
            else:
                state.escape(argument)
        self.run(function.body)
        if state.guard is not None:  # a function with a result gets here only by aborting
            frame.left.append((state.guard, state.held))
        state.frames.pop()
        state.guard = frame.guard
        result = None
        for guard, value in reversed(frame.returns):
            own = converted(value, call.type)
            result = values.choice(frame.taken(guard), own, result) if result else own
        state.held = frame.left[-1][1] if frame.left else state.held
        for guard, held in reversed(frame.left[:-1]):
            state.held = state.merged(frame.taken(guard), held, state.held)
        return result or unknown(f"{function.name} gives no result", call.type)

    def _ecall(self, node: Node, name: str, given: list[Value]) -> Value:
        state, signature = self.state, self.footprints.program.layout.by_name[name]
        assert state.guard is not None
        eid, *rest = given
        receiver = rest.pop(0) if signature.result else NOTHING
        result = Value("result", type_of(signature.result), name, number=len(state.events))
        arguments = {p.name: a.at_start for p, a in zip(signature.parameters, rest, strict=True)}
        before = Footprint()
        before.add(state.done)
        call = Call(signature, state.guard, eid, arguments, result, before)
        call.is_locked = bool(state.locks)
        state.events.append(call)
        for p in signature.parameters:
            pointer = arguments[p.name]
            if p.buffer and p.buffer.inward and pointer.kind != "constant":
                place = self.target(pointer).as_bytes()
                for write in sorted(
                    filter(place.may_overlap, state.done.writes | state.moving), key=str
                ):
                    call.obstacle = (
                        f"its buffer `{p.name}` may be aliased by {write.name}, "
                        "which changes between the calls"
                    )
        for p in signature.parameters:
            if p.buffer and p.buffer.outward and arguments[p.name].kind != "constant":
                state.escape(arguments[p.name])
                state.wrote([self.target(arguments[p.name])])
        if receiver.kind != "constant":
            target = self.pointee(receiver, node.children[2])
            state.store(target, result, self.target(receiver))
        return values.constant(0, INT)  # a graph stops at a call that fails


def _jumps(node: Node, *, inner: bool) -> list[Node]:
    """Those that leave a statement. If not `inner`, only its own `break` and `continue`."""

    def find(part: Node, caught: frozenset[str]) -> list[Node]:
        if part.kind in (*_JUMPS, "CONTINUE_STMT"):
            return [part] * (part.kind not in caught)
        more = {"BREAK_STMT"} if part.kind in (*LOOPS, "SWITCH_STMT") else set()
        more |= {"CONTINUE_STMT"} if part.kind in LOOPS else set()
        return [jump for child in part.children for jump in find(child, caught | more)]

    return find(node, frozenset() if inner else frozenset(["GOTO_STMT", "RETURN_STMT"]))


def _is_template(function: Cursor) -> bool:
    return bool(function.get_num_template_arguments() > 0)
