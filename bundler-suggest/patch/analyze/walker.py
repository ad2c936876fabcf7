"""Executes a site's statements symbolically, to find its ECalls and its early exits.

The walker follows `if` and `switch`, and enters the callees that matter as though they were
inlined. So an ECall behind a wrapper gets arguments in terms of the site's own variables. Inner
loops and other callees are skipped: their footprints are applied, and whatever they compute is
unknown. `walk_state` describes the state that the walk keeps.
"""

from collections.abc import Collection
from functools import partial

from clang.cindex import Cursor, TypeKind

from callfold.edl import Field
from callfold.suggest.patch.analyze import symbolic_values
from callfold.suggest.patch.analyze.evaluator import NOTHING, Evaluator, as_written
from callfold.suggest.patch.analyze.footprints import Footprint, Footprints
from callfold.suggest.patch.analyze.memory_regions import Region
from callfold.suggest.patch.analyze.switches import SwitchParts, switch_of
from callfold.suggest.patch.analyze.symbolic_values import FALSE, TRUE, Value, converted, unknown
from callfold.suggest.patch.analyze.walk_state import Exit, WalkedCall, WalkFrame, WalkState
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.syntax_tree import (
    BOOL,
    INT,
    LOOPS,
    ClangType,
    DeclinedError,
    SyntaxNode,
    ctype_of,
    jumps,
    pointer_to,
)

# The walk skips a callee once it is this many frames deep, or has tried to enter this many.
_MAX_DEPTH, _MAX_CALLS = 12, 400
_MAX_CASES = 16  # for a `switch` that makes no call, and so can matter only by its values
_JUMPS = {"BREAK_STMT": "break", "GOTO_STMT": "goto", "RETURN_STMT": "return"}


def type_of(field: Field | None) -> ClangType:
    """Returns the C type of an ECall's parameter or result."""
    if field is None:
        return ClangType("void")
    kind = "bool" if field.type in ("bool", "_Bool") else field.kind
    if kind not in ("int", "uint", "bool", "pointer"):
        kind = "other"
    return ClangType(kind, field.size, spelling=field.type)


class Walker(Evaluator):
    def __init__(
        self, footprints: Footprints, state: WalkState, printing: Collection[str], *, is_loop: bool
    ) -> None:
        """`printing` has the ECalls whose OCalls the engine holds. Those run when the program comes
        to its call, so they count as the host's own output."""
        super().__init__(footprints, state)
        self._printing, self._is_loop, self._entered = printing, is_loop, 0

    def run(self, node: SyntaxNode) -> Value:
        """Executes a statement. A block has the value of its last statement, for `({ ... })`."""
        state, parts = self.state, node.children
        if state.guard is None:
            return NOTHING
        match node.kind:
            case "COMPOUND_STMT" | "DECL_STMT" | "NULL_STMT":
                last = NOTHING
                for part in parts:
                    last = self.run(part)
                return last
            case "VAR_DECL":
                self._declare(node)
            case "IF_STMT" if not _has_preamble(node, state.function):
                test, then, *rest = parts
                state.branch(
                    self.test(test), lambda: self._run_all([then]), lambda: self._run_all(rest)
                )
            case "SWITCH_STMT" if (switch := switch_of(node)) and self._matters(node, switch):
                self._switch(node, switch)
            case "DO_STMT" if parts[1].constant == 0 and not any(jumps(parts[0], all_kinds=False)):
                self.run(parts[0])
            case "BREAK_STMT" | "GOTO_STMT" | "RETURN_STMT" | "CONTINUE_STMT":
                self._jump(node, self.value(parts[0]) if parts else NOTHING)
            case kind if kind.endswith("_STMT"):
                self.skip(node)
            case _:
                return self.value(node)
        return NOTHING

    def call(self, node: SyntaxNode) -> Value:
        state, callee, program = self.state, node.callee, self.footprints.program
        name = callee.spelling if callee else ""
        arguments = self.operands(node.children[1:], are_arguments=True)
        if name == "__builtin_expect":
            return arguments[0]
        if state.guard is None:
            return NOTHING
        if callee and program.is_proxy(callee):
            return self._ecall(node, callee, arguments)
        if callee and (ending := self.footprints.ending(callee, state.function, self.where(node))):
            state.events.append(Exit("abort", state.guard, self.where(node), ending))
            return NOTHING
        footprint = self.footprints.of_call(node, state.function)
        # The gathering code can simply call a pure function itself.
        is_plain = (
            footprint.is_pure and not footprint.aborts and all(a.is_known_ahead for a in arguments)
        )
        if callee and is_plain and (call := self._plain_call(node, callee, arguments)):
            # A method's footprint has the members that it reads.
            given = arguments[1:] if call.kind == "method" else arguments
            reads = [*footprint.reads, *self._targets_of(given)]
            state.footprint.reads.update(reads)
            return state.checked_against_writes(call, reads)
        targets = program.targets(node) if callee is None else []
        target = program.definition(callee, state.function.unit) if callee else None
        if len(targets) == 1:
            state.footprint.unseen[f"{self.where(node)} calls through a pointer"] = None
            state.footprint.indirect = self.where(node)
            target = targets[0]
        takes_result = any(argument.results for argument in arguments)
        matters = footprint.ecalls or footprint.is_pure or footprint.aborts or takes_result
        is_opaque = callee and program.is_system_function(callee) and not footprint.is_pure
        if target and matters and not is_opaque and self._may_enter(target, arguments):
            return self._enter(target, arguments, node)
        state.locks = max(
            0, state.locks + len(footprint.locks_held) - len(footprint.locks_released)
        )
        for argument in arguments:
            state.escape(argument)
        why = f"it comes from {name or 'a call'} at {self.where(node)}"
        if used := [result.text for argument in arguments for result in argument.results]:
            why = f"{name or 'a call'} uses the result of {min(used)} between the calls"
        state.apply_footprint(footprint, why, self.where(node))
        if any(region.kind == "parameter" for region in footprint.writes):
            # The callee writes through a parameter of the current function, which may point to a
            # variable of a function further out.
            state.record_writes(self._targets_of(arguments))
        return unknown(why, node.type, arguments)

    def _plain_call(self, node: SyntaxNode, callee: Cursor, arguments: list[Value]) -> Value | None:
        """Returns a call as the gathering code would write it, or None if that could call another
        function, or none."""
        if _is_template(callee) or not self.is_declared_at_site(callee):
            return None
        kinds = (parameter.type.get_canonical().kind for parameter in callee.get_arguments())
        if TypeKind.LVALUEREFERENCE in kinds or not self.is_accessible(callee):
            return None
        passed = tuple(map(as_written, node.children[1:], arguments))
        if callee.kind.name != "CXX_METHOD" or callee.is_static_method():
            return Value("call", node.type, self.qualified(callee), passed)
        owner = callee.semantic_parent
        overloads = [each for each in owner.get_children() if each.spelling == callee.spelling]
        if len(overloads) > 1 or passed[0].type.pointee != pointer_to(owner.type).pointee:
            return None
        receiver = self.pointee(passed[0], node.children[1])
        return Value("method", node.type, callee.spelling, (receiver, *passed[1:]))

    def test(self, node: SyntaxNode) -> Value:
        return self._assuming_found(super().test(node))

    def _assuming_found(self, test: Value) -> Value:
        """Simplifies a test by assuming that the program finds each handle that it looks up.

        In `p = find(handle); if (p) ...`, the test becomes true if `handle` is the result of one of
        the state's `handle_sources`."""
        if test.kind == "truth" and test.parts[0].type.kind == "pointer" and test.obstacle:
            looked_up = {r.text for r in test.results if r.text in self.state.handle_sources}
            if not looked_up or test.parts[0].kind != "unknown":
                return test
            self.state.assumed_found |= looked_up
            return TRUE
        if (test.kind, test.text) == ("unary", "!"):
            return symbolic_values.negated(self._assuming_found(test.parts[0]))
        if test.kind == "binary" and test.text in ("&&", "||"):
            combine = symbolic_values.both if test.text == "&&" else symbolic_values.either
            return combine(*map(self._assuming_found, test.parts))
        return test

    def _targets_of(self, arguments: list[Value]) -> list[Region]:
        """Returns the regions that the pointers among a call's arguments point into."""
        return [self.target(a) for a in arguments if a.type.is_address]

    def _run_all(self, nodes: list[SyntaxNode]) -> Value:
        for node in nodes:
            self.run(node)
        return NOTHING

    def _matters(self, node: SyntaxNode, switch: SwitchParts) -> bool:
        if any(part.kind == "CALL_EXPR" for part in node.walk()):
            return bool(self.footprints.of([node], self.state.function).ecalls)
        return len(switch.cases) <= _MAX_CASES

    def _switch(self, node: SyntaxNode, switch: SwitchParts) -> None:
        """Walks a `switch` once from each label, so a call that is fallen into is met again."""
        state, frame = self.state, self.state.frames[-1]
        subject, ctype = self.value(switch.subject), switch.subject.type
        if state.guard is None:
            return
        if switch.subject.cursor.type.get_canonical().kind == TypeKind.ENUM:
            # A scoped enum is not promoted, and C++ does not compare it with a number.
            ctype = ClangType(ctype.kind, ctype.size, spelling=f"{ctype.kind}{8 * ctype.size}_t")
            subject = Value("cast", ctype, parts=(subject,))
        elif subject.kind == "constant" or subject.type.kind == "bool":
            subject = converted(subject, ctype)
        cases = {
            position: [converted(self.value(label), ctype) for label in labels]
            for position, labels in switch.cases.items()
        }
        # Control may jump over a declaration, and still use its variable.
        declarations = (each for each in switch.statements if each.kind == "DECL_STMT")
        for variable in (n.variable for each in declarations for n in each.children if n.variable):
            state.inner.add(variable)
            state.variables.pop(variable, None)
        start, variables = state.guard, state.variables
        frame.switches.append(ends := [])
        for position, entry in switch.entries(subject, cases).items():
            if (test := symbolic_values.assuming(entry, start)) != FALSE:
                added = (each for each in symbolic_values.conjuncts(test) if each not in start)
                state.guard, state.variables = (*start, *added), dict(variables)
                self._run_all(switch.statements[position:])
                if state.guard is not None:
                    ends.append((state.guard, state.variables))
        frame.switches.pop()
        state.join(start, ends, is_complete=not jumps(node, all_kinds=True))

    def _declare(self, node: SyntaxNode) -> None:
        variable, state = node.variable, self.state
        if not variable:
            return
        state.inner.add(variable)
        if variable.is_global:
            return
        state.escaped.discard(variable)
        state.variables.pop(variable, None)
        if variable.type.is_scalar and node.children:
            state.variables[variable] = converted(self.value(node.children[0]), variable.type)
        else:
            for part in node.children:
                state.escape(self.value(part))

    def _jump(self, node: SyntaxNode, value: Value) -> None:
        """Takes a `return`, `break`, `continue` or `goto`.

        A jump out of the site becomes an Exit event, and leaves the guard as it is: the event
        itself says that the later calls may be skipped."""
        state, frame = self.state, self.state.frames[-1]
        if state.guard is None:
            return
        if node.kind == "BREAK_STMT" and frame.switches:
            frame.switches[-1].append((state.guard, dict(state.variables)))
            state.guard = None
        elif len(state.frames) > 1:
            if node.kind == "RETURN_STMT":
                frame.returns.append((state.guard, value))
                frame.states_on_leaving.append((state.guard, dict(state.variables)))
            state.guard = None
        elif node.kind == "CONTINUE_STMT" and self._is_loop:
            state.guard = None
        else:
            state.events.append(Exit(_JUMPS.get(node.kind, "break"), state.guard, self.where(node)))

    def skip(self, node: SyntaxNode) -> Value:
        """Skips a node, and takes each jump out of it under an unknown condition."""
        state, where = self.state, self.where(node)
        if node.kind in ("CASE_STMT", "DEFAULT_STMT"):
            raise DeclinedError(f"the label at {where} lets control enter between the calls")
        why = f"it depends on the {'loop' if node.kind in LOOPS else 'statement'} at {where}"
        inputs = [value for value in state.variables.values() if value.results]
        value = super().skip(node)
        for jump in jumps(node, all_kinds=True):
            returned = unknown(why, ctype_of(state.function.cursor.result_type), inputs)
            state.branch(unknown(why, BOOL), partial(self._leave, jump, returned), lambda: NOTHING)
        return value

    def _leave(self, jump: SyntaxNode, value: Value) -> Value:
        self._jump(jump, value)
        return NOTHING

    def _may_enter(self, function: HostFunction, arguments: list[Value]) -> bool:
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

    def _enter(self, function: HostFunction, arguments: list[Value], call: SyntaxNode) -> Value:
        """Walks a callee as though it were inlined, and returns its result as a choice among its
        `return` statements."""
        state = self.state
        assert state.guard is not None
        frame = WalkFrame(function, state.guard)
        state.frames.append(frame)
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            state.inner.add(parameter)
            state.escaped.discard(parameter)
            if parameter.type.is_scalar:
                state.variables[parameter] = converted(argument, parameter.type)
            else:
                state.escape(argument)
        self.run(function.body)
        # A path reaches the end of the body. In a function with a result, that path has aborted.
        if state.guard is not None:
            frame.states_on_leaving.append((state.guard, state.variables))
        state.frames.pop()
        state.guard = frame.guard
        result = None
        for guard, value in reversed(frame.returns):
            own = converted(value, call.type)
            result = symbolic_values.choice(frame.taken(guard), own, result) if result else own
        if frame.states_on_leaving:
            _, state.variables = frame.states_on_leaving[-1]
        for guard, variables in reversed(frame.states_on_leaving[:-1]):
            state.variables = state.merged(frame.taken(guard), variables, state.variables)
        return result or unknown(f"{function.name} gives no result", call.type)

    def _ecall(self, node: SyntaxNode, proxy: Cursor, given: list[Value]) -> Value:
        """Records a proxy's call as an event, and applies the writes of its result and outputs."""
        state, name = self.state, proxy.spelling
        signature = self.footprints.program.layout.by_name[name]
        assert state.guard is not None
        eid, *rest = given
        result_pointer = rest.pop(0) if signature.result else NOTHING
        result = Value("result", type_of(signature.result), name, number=len(state.events))
        arguments = {p.name: a.at_start for p, a in zip(signature.parameters, rest, strict=True)}
        before = Footprint()
        before.add(state.footprint)
        call = WalkedCall(signature, proxy, state.guard, eid, arguments, result, before)
        call.is_locked = bool(state.locks)
        state.events.append(call)
        state.footprint.prints |= name in self._printing
        for p in signature.parameters:
            pointer = arguments[p.name]
            if p.buffer and p.buffer.inward and pointer.kind != "constant":
                self._note_input(call, p, pointer)
            elif not p.buffer and (address := _address_in(pointer)):
                call.addresses[p.name] = self.target(address)
                if self._points_into_copy(address):
                    call.obstacle = f"`{p.name}` is the address of a variable of the loop"
        for p in signature.parameters:
            if p.buffer and p.buffer.outward and arguments[p.name].kind != "constant":
                state.escape(arguments[p.name])
                state.record_writes([self.target(arguments[p.name])])
        if result_pointer.kind != "constant":
            target = self.pointee(result_pointer, node.children[2])
            state.store(target, result, self.target(result_pointer))
        # The proxy returns SGX_SUCCESS, as far as later calls go: a graph stops at a call that
        # fails.
        return symbolic_values.constant(0, INT)

    def _note_input(self, call: WalkedCall, p: Field, pointer: Value) -> None:
        """Notes an input buffer, and whether it changes between the calls.

        What the loop's header and preamble change, the gathering changes alike, so a snapshot has
        the right bytes. But the enclave may use the address of a buffer that is not copied."""
        assert p.buffer
        state, region = self.state, self.target(pointer).as_bytes()
        call.inputs.append(region)
        writes = [write for write in state.footprint.writes if state.may_hit(write, region)]
        refills = list(filter(region.may_overlap, state.loop_variables))
        if refills or self._points_into_copy(pointer):
            call.snapshots.add(p.name)
            if not p.buffer.copied:
                writes += refills or [region]
        for write in sorted(writes, key=str):
            call.obstacle = (
                f"its buffer `{p.name}` may be aliased by {write.name}, "
                "which changes between the calls"
            )

    def _points_into_copy(self, pointer: Value) -> bool:
        """Whether a pointer may lead into a variable of which the gathering has its own copy."""
        for part in pointer.walk():
            if part.is_object or part.elements or part.kind == "method":
                whole = part.parts[0] if part.text == "&" or part.kind == "method" else part
                while whole.kind == "index" or whole.text[:1] == ".":
                    base = whole.parts[0]
                    if whole.kind == "index" and not (base.is_object or base.elements):
                        break
                    whole = base
                if whole.variable in self.state.copies:
                    return True
        return False


def _address_in(number: Value) -> Value | None:
    """Returns the pointer from which a number was computed, as in `(uint64_t)&x + 8`, or None."""
    while not number.type.is_address and number.kind in ("cast", "binary"):
        number = number.parts[0]
    return number if number.type.is_address and number.kind != "constant" else None


def _has_preamble(test: SyntaxNode, function: HostFunction) -> bool:
    """Whether an `if` has more than a plain condition, as in C++'s `if (x = f(); x)`.

    libclang does not say which child is which. Three children may be a preamble, a condition and a
    body, so the source is searched for an `else`."""
    first, second, *rest = test.children
    if first.kind in ("VAR_DECL", "DECL_STMT") or len(rest) > 1:
        return True
    if not (function.unit.is_cxx and rest) or second.kind.endswith("_STMT"):
        return False
    return b"else" not in function.program.code(function.path)[second.span[1] : rest[0].span[0]]


def _is_template(function: Cursor) -> bool:
    return bool(function.get_num_template_arguments() > 0)
