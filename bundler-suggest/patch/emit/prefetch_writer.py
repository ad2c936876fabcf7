"""Writes a prefetch's graph, which asks the getters in the same transition as their trigger."""

from collections.abc import Iterator, Sequence

from callfold.edl import Field, Interface, Signature
from callfold.store import Plan, Prefetch
from callfold.store.plan.caches import RESULT, Getter, Guard, Operand
from callfold.store.plan.engine_rules import Watch, watch_for, watches
from callfold.store.plan.plan import Guess
from callfold.suggest.patch.analyze.graph_writer import bytes_of, macro_arguments, spelled
from callfold.suggest.patch.style import Line


def word_name(name: str) -> str:
    """Returns the name by which the gate's macros know a parameter or the result."""
    return "retval" if name == RESULT else name


def graph_name(prefetch: Prefetch) -> str:
    """Names a prefetch's graph after its trigger. A guess adds its id, since a trigger has at most
    one prefetch but may have several guesses."""
    return f"{prefetch.after}_{prefetch.id}" if isinstance(prefetch, Guess) else prefetch.after


def slot_names(plan: Plan) -> dict[Watch, str]:
    """Names each slot in which the engine keeps the latest value of a watched argument."""
    names: dict[Watch, str] = {}
    for number, watch in enumerate(watches(plan)):
        name = f"hotcall_latest_{watch.parameter}"
        names[watch] = (
            f"hotcall_latest{number}_{watch.parameter}" if name in names.values() else name
        )
    return names


class PrefetchWriter:
    def __init__(self, interface: Interface, plan: Plan, prefetch: Prefetch) -> None:
        assert plan.layout
        self._calls, self._prefetch = plan.layout.by_name, prefetch
        self._slots = slot_names(plan)
        self._trigger = self._calls[prefetch.after]
        self._declared = {function.name: function for function in interface.ecalls}
        tested = (guard.operand for getter in prefetch.getters for guard in getter.guards)
        self._tested = {operand.name for operand in tested if operand.kind == "answer"}
        self._guards: dict[str, list[Guard]] = {}  # all guards of each getter written so far

    def lines(self) -> Iterator[Line]:
        prefetch, trigger = self._prefetch, self._prefetch.after
        what = "A guess at what" if isinstance(prefetch, Guess) else "What"
        yield 0, f"// {what} the program asks after {trigger}()."
        yield from [(0, f"HOTCALL_AFTER({graph_name(prefetch)})"), (0, "{")]
        yield from self._getters(prefetch.fetch, 1)
        if prefetch.do:
            most = prefetch.entries
            n = self._operand(prefetch.count) if prefetch.count else most
            listed = f"{self._element().type}, element, {prefetch.for_each}"
            yield 1, f"HOTCALL_FOR_EACH_IN({trigger}, {listed}, {n}, {most}) {{"
            yield from self._getters(prefetch.do, 2)
            yield 1, "}"
        yield from [(0, "}"), (0, "")]

    def _getters(self, getters: Sequence[Getter], depth: int) -> Iterator[Line]:
        """Yields the statements that ask the getters, each in a HOTCALL_IF for each guard."""
        tested = [getter for getter in getters if getter.call in self._tested]
        for getter in tested:
            result = self._declared[getter.call].result
            yield depth, f"HOTCALL_LET({getter.call}_result, ({result})0);"
        opened: list[Guard] = []
        for getter in getters:
            implied = [g for own in getter.guards for g in self._implied(own)]
            guards = self._guards[getter.call] = list(dict.fromkeys(implied))
            while opened != guards[: len(opened)]:
                opened.pop()
                yield depth + len(opened), "}"
            for guard in guards[len(opened) :]:
                yield depth + len(opened), f"HOTCALL_IF({self._test(guard)}) {{"
                opened.append(guard)
            call = self._calls[getter.call]
            arguments = [self._argument(getter, call, p) for p in call.parameters]
            text = f"HOTCALL_ASK({macro_arguments(call.name, arguments)})"
            named = f"HOTCALL_SET({call.name}_result, {text})" if getter in tested else text
            yield depth + len(opened), f"{named};"
        yield from ((depth + n, "}") for n in reversed(range(len(opened))))

    def _implied(self, guard: Guard) -> list[Guard]:
        """Returns a guard, preceded by the guards of the getter whose answer it tests.

        A test of an answer must fail if that getter did not run, so it is nested in that getter's
        own guards."""
        is_answer = guard.operand.kind == "answer"
        return [*(self._guards[guard.operand.name] if is_answer else ()), guard]

    def _test(self, guard: Guard) -> str:
        """Returns a guard's condition. A plan compares signed 64-bit words, so the operand is cast
        wherever its own type could compare differently."""
        operand, own = self._operand(guard.operand), self._field(guard.operand)
        is_equality = guard.operator in ("==", "!=") and guard.value >= 0
        if not own or not (own.kind == "int" or (own.kind == "uint" and is_equality)):
            operand = f"HOTCALL_CAST(int64_t, {operand})"
        return f"HOTCALL_IS({operand}, {guard.operator}, {guard.value})"

    def _argument(self, getter: Getter, call: Signature, p: Field) -> str:
        declared = self._declared[call.name].parameters[call.parameters.index(p)]
        ctype = spelled(declared)
        if p.buffer:
            size = bytes_of(p, declared, lambda extent: self._size(getter, extent))
            return f"HOTCALL_OUTPUT({ctype}, {size})"
        operand = getter.arguments[p.name]
        if operand.kind == "latest":
            return self._latest(getter, call, p, ctype)
        own, text = self._field(operand), self._operand(operand)
        if own is None:
            return f"({ctype}){text}" if p.kind == "pointer" else text
        is_plain = "pointer" not in (own.kind, p.kind) or own.type == p.type
        return text if is_plain else f"HOTCALL_CAST({ctype}, {text})"

    def _slot(self, getter: Getter, operand: Operand) -> str:
        return self._slots[watch_for(self._prefetch, getter, operand)]

    def _size(self, getter: Getter, name: str) -> str:
        operand = getter.arguments[name]
        if operand.kind == "latest":
            return f"HOTCALL_LATEST_SIZE({self._slot(getter, operand)})"
        return str(operand.number)

    def _latest(self, getter: Getter, call: Signature, p: Field, ctype: str) -> str:
        buffers = (other.buffer for other in call.parameters if other.buffer)
        if any(p.name in (buffer.size, buffer.count) for buffer in buffers):
            return f"({ctype}){self._size(getter, p.name)}"
        operand = getter.arguments[p.name]
        text = f"HOTCALL_LATEST({self._slot(getter, operand)})"
        if operand.number:
            sign = "-" if operand.number < 0 else "+"
            text = f"HOTCALL_OP({text}, {sign}, {abs(operand.number)})"
        return text if ctype == "uint64_t" else f"HOTCALL_CAST({ctype}, {text})"

    def _element(self) -> Field:
        listed = self._trigger.parameter(self._prefetch.for_each)
        assert listed
        assert listed.buffer
        width = int(listed.buffer.size)
        return Field("element", f"uint{8 * width}_t", "uint", 0, width)

    def _field(self, operand: Operand) -> Field | None:
        """Returns the parameter, result or element that an operand reads. A number reads none."""
        if operand.kind == "element":
            return self._element()
        if operand.kind == "answer":
            return self._calls[operand.name].result
        if operand.kind == "result":
            return self._trigger.result
        return self._trigger.parameter(operand.name)

    def _operand(self, operand: Operand) -> str:
        own = self._field(operand)
        if own is None:
            return str(operand.number)
        if operand.kind == "element":
            return "element"
        if operand.kind == "answer":
            return f"{operand.name}_result"
        return f"HOTCALL_ITS({self._trigger.name}, {own.type}, {word_name(str(operand))})"
