"""A graph for the user to finish, where the patch leaves a place alone."""

from collections.abc import Iterator, Sequence

from callfold.edl import Layout
from callfold.store import Bundle
from callfold.store.plan import CallStep, ForEach, Source, Step
from callfold.suggest.patch.style import Line, Style


def sketch(bundle: Bundle, layout: Layout) -> str:
    """What the trace showed, in the runtime's macros. The user supplies the lower-case names."""
    body = _lines(bundle.steps, layout, 1, in_loop=False)
    head = [(0, "struct hotcall_report report;"), (0, "HOTCALL_BUNDLE(runtime, &report) {")]
    return Style().lines([*head, *body, (0, "}")])


def _lines(steps: Sequence[Step], layout: Layout, depth: int, *, in_loop: bool) -> Iterator[Line]:
    for step in steps:
        if isinstance(step, CallStep):
            arguments = [
                _argument(p.name, step.arguments.get(p.name), is_listed=in_loop and not p.buffer)
                for p in layout.by_name[step.call].parameters
            ]
            call = f"HOTCALL({', '.join([step.call, *arguments])})"
            is_named = step.label and layout.by_name[step.call].result
            yield depth, f"HOTCALL_LET({step.label}_result, {call});" if is_named else f"{call};"
            continue
        if isinstance(step, ForEach):
            yield depth, f"HOTCALL_FOR(i, {f'{step.count}_result' if step.count else 'n'}) {{"
        elif test := step.test:
            yield (
                depth,
                f"HOTCALL_IF(HOTCALL_IS({test.step}_result, {test.operator}, {test.value})) {{",
            )
        else:
            yield depth, f"HOTCALL_IF({_argument('wanted', None, is_listed=in_loop)}) {{"
        yield from _lines(
            step.body, layout, depth + 1, in_loop=in_loop or isinstance(step, ForEach)
        )
        yield depth, "}"


def _argument(name: str, source: Source | None, *, is_listed: bool) -> str:
    if source and not source.buffer:
        return f"{'previous_' * source.previous}{source.step}_result"
    if source:
        return f"HOTCALL_GET({source.buffer}, n, i)" if source.element else source.buffer
    return f"HOTCALL_GET({name}_of, n, i)" if is_listed else name
