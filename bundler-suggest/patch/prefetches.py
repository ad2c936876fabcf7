"""Writes the graph that follows a prefetch's trigger."""

from collections.abc import Iterator, Sequence

from callfold.edl import Field, Interface, Signature
from callfold.store import Plan, Prefetch
from callfold.store.plan_caches import RESULT, Getter, Guard, Operand
from callfold.suggest.patch.graphs import bytes_of, spelled
from callfold.suggest.patch.style import Line


def word_name(name: str) -> str:
    return "retval" if name == RESULT else name


class PrefetchWriter:
    def __init__(self, interface: Interface, plan: Plan, prefetch: Prefetch) -> None:
        assert plan.layout
        self._calls, self._prefetch = plan.layout.by_name, prefetch
        self._trigger = self._calls[prefetch.after]
        self._declared = {function.name: function for function in interface.ecalls}
        tested = (guard.operand for getter in prefetch.getters for guard in getter.guards)
        self._tested = {operand.name for operand in tested if operand.kind == "answer"}
        self._guards: dict[str, list[Guard]] = {}

    def lines(self) -> Iterator[Line]:
        prefetch, trigger = self._prefetch, self._prefetch.after
        yield 0, f"// What the program goes on to ask after {trigger}, in the same transition."
        yield from [(0, f"HOTCALL_AFTER({trigger})"), (0, "{")]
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
        """A guard on a getter that did not run fails, so it stands inside that one's guards."""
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
            text = f"HOTCALL_ASK({', '.join([call.name, *arguments])}{',' * (not arguments)})"
            named = f"HOTCALL_SET({call.name}_result, {text})" if getter in tested else text
            yield depth + len(opened), f"{named};"
        yield from ((depth + n, "}") for n in reversed(range(len(opened))))

    def _implied(self, guard: Guard) -> list[Guard]:
        is_answer = guard.operand.kind == "answer"
        return [*(self._guards[guard.operand.name] if is_answer else ()), guard]

    def _test(self, guard: Guard) -> str:
        """The plan compares signed words."""
        operand, own = self._operand(guard.operand), self._field(guard.operand)
        is_equality = guard.operator in ("==", "!=") and guard.value >= 0
        if not own or not (own.kind == "int" or (own.kind == "uint" and is_equality)):
            operand = f"HOTCALL_CAST(int64_t, {operand})"
        return f"HOTCALL_IS({operand}, {guard.operator}, {guard.value})"

    def _argument(self, getter: Getter, call: Signature, p: Field) -> str:
        declared = self._declared[call.name].parameters[call.parameters.index(p)]
        ctype = spelled(declared)
        if p.buffer:
            size = bytes_of(p, declared, lambda extent: str(getter.arguments[extent].number))
            return f"HOTCALL_ROOM({ctype}, {size})"
        operand = getter.arguments[p.name]
        if operand.kind == "latest":
            step = f" {'-' if operand.number < 0 else '+'} {abs(operand.number)}"
            text = f"HOTCALL_LATEST({operand.name}){step * bool(operand.number)}"
            return text if ctype == "uint64_t" else f"({ctype})({text})"
        own, text = self._field(operand), self._operand(operand)
        if own is None:
            return f"({ctype}){text}" if p.kind == "pointer" else text
        is_plain = "pointer" not in (own.kind, p.kind) or own.type == p.type
        return text if is_plain else f"HOTCALL_CAST({ctype}, {text})"

    def _element(self) -> Field:
        listed = self._trigger.parameter(self._prefetch.for_each)
        assert listed
        assert listed.buffer
        width = int(listed.buffer.size)
        return Field("element", f"uint{8 * width}_t", "uint", 0, width)

    def _field(self, operand: Operand) -> Field | None:
        if operand.kind == "element":
            return self._element()
        if operand.kind == "answer":
            return self._calls[operand.name].result
        return (
            self._trigger.result
            if operand.kind == "result"
            else self._trigger.parameter(operand.name)
        )

    def _operand(self, operand: Operand) -> str:
        own = self._field(operand)
        if own is None:
            return str(operand.number)
        if operand.kind in ("element", "answer"):
            return "element" if operand.kind == "element" else f"{operand.name}_result"
        return f"HOTCALL_ITS({self._trigger.name}, {own.type}, {word_name(str(operand))})"
