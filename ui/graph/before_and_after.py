"""Draws one suggestion of a plan: its calls as they are, beside what they become."""

from collections.abc import Sequence
from itertools import count

import graphviz

from callfold.store import Frame, Rewrite
from callfold.store.plan.caches import Getter
from callfold.store.plan.plan import (
    AnswerAhead,
    Bundle,
    CallStep,
    Defer,
    ForEach,
    Memo,
    OCallFold,
    Prefetch,
    Step,
    Switchless,
    first_loop,
)
from callfold.ui.display.output import in_function
from callfold.ui.display.text import counted
from callfold.ui.graph.dot import NODE_STYLES, label, new_graph

_MOST_CALLS = 8


def rewrite_title(rewrite: Rewrite) -> str:
    where = Frame(rewrite.function, rewrite.file, rewrite.line)
    return f"{rewrite.id}. {rewrite.kind}{in_function(where)}"


def gain(rewrite: Rewrite) -> str:
    saved = rewrite.transitions_saved_by_preload or rewrite.transitions_saved
    return f"saves {counted(saved, 'transition')} of its trace" if saved else ""


def rewrite_drawing(rewrite: Rewrite) -> graphviz.Digraph:
    graph = new_graph(label(rewrite_title(rewrite), gain(rewrite), longest=100), ranksep="0.25")
    pen = _Pen(graph, rewrite)
    with graph.subgraph(name="cluster_before") as before:
        before.attr(label="before: a transition for each bold shape", color="gray60")
        _draw_before(pen, before, rewrite)
    with graph.subgraph(name="cluster_after") as after:
        after.attr(label="after", color="gray60")
        _draw_after(pen, after, rewrite)
    return graph


class _Pen:
    """Adds nodes, edges and frames to one drawing, and gives each a unique name."""

    def __init__(self, graph: graphviz.Digraph, rewrite: Rewrite) -> None:
        self._graph = graph
        # A bundle's place is that of its first loop.
        self._placed_loop = first_loop(rewrite) if isinstance(rewrite, Bundle) else None
        self._position = Frame(rewrite.function, rewrite.file, rewrite.line).position
        self._ids = map("n{}".format, count())

    def node(self, into: graphviz.Digraph, node_style: str, *lines: str) -> str:
        name = next(self._ids)
        into.node(name, label(*lines), **NODE_STYLES[node_style])
        return name

    def edge(self, start: str | None, end: str, text: str = "", **attributes: str) -> None:
        if start:
            self._graph.edge(start, end, label(f" {text}" if text else ""), **attributes)

    def frame(self, title: str, **attributes: str) -> graphviz.Digraph:
        attributes = {"label": label(title), "labeljust": "l", "color": "black", **attributes}
        return graphviz.Digraph(f"cluster_{next(self._ids)}", graph_attr=attributes)

    def transition(self, title: str = "one transition") -> graphviz.Digraph:
        return self.frame(title, style="filled,bold", fillcolor=NODE_STYLES["ecall"]["fillcolor"])

    def steps(
        self,
        into: graphviz.Digraph,
        steps: Sequence[Step],
        node_style: str,
        last: str | None = None,
        entered: graphviz.Digraph | None = None,
    ) -> str | None:
        """Draws the steps as a chain that continues from node `last`, and returns its last node.

        If the chain starts inside new frames, `entered` is the outermost of them. The first arrow
        then stops at that frame's border.
        """
        for step in steps:
            if isinstance(step, CallStep):
                given = (f"{name} ← {source}" for name, source in step.arguments.items())
                node = self.node(into, node_style, step.call, *given)
                self.edge(last, node, **_up_to(entered))
                last, entered = node, None
                continue
            if isinstance(step, ForEach):
                title = f"for each of {step.count}" if step.count else "loop"
                if step is self._placed_loop and self._position:
                    title += f" at {self._position}"
                frame = self.frame(title, style="dashed")
            else:
                frame = self.frame(f"if {step.test or 'the host says so'}", style="dotted")
            last, entered = self.steps(frame, step.body, node_style, last, entered or frame), None
            into.subgraph(frame)
        return last


def _up_to(frame: graphviz.Digraph | None) -> dict[str, str]:
    """Returns the attributes that end an arrow at a frame, so that it misses the frame's title."""
    return {"lhead": frame.name, "minlen": "2"} if frame else {}


def _steps_of(rewrite: Rewrite) -> Sequence[Step]:
    """Returns the calls of a bundle or a prefetch as steps. Other rewrites have none."""

    def calls(getters: Sequence[Getter]) -> tuple[Step, ...]:
        return tuple(CallStep(getter.call, 0) for getter in getters)

    if isinstance(rewrite, Prefetch):
        each = [ForEach(rewrite.for_each, calls(rewrite.do))] if rewrite.do else []
        return (CallStep(rewrite.after, 0), *calls(rewrite.fetch), *each)
    return rewrite.steps if isinstance(rewrite, Bundle) else ()


def _names(calls: Sequence[str]) -> list[str]:
    hidden = len(calls) - _MOST_CALLS
    return [*calls[:_MOST_CALLS], f"and {hidden} more"] if hidden > 0 else list(calls)


def _draw_before(pen: _Pen, into: graphviz.Digraph, rewrite: Rewrite) -> None:
    if steps := _steps_of(rewrite):
        pen.steps(into, steps, "ecall")
        return
    ocalls = rewrite.ocalls if isinstance(rewrite, Switchless | OCallFold) else ()
    ecalls = [name for name in rewrite.calls if name not in ocalls]
    for caller, node_style, names in (
        ("the program", "ecall", ecalls),
        ("the enclave", "ocall", ocalls),
    ):
        if names:
            start = pen.node(into, "function", caller)
            pen.edge(start, pen.node(into, node_style, *_names(names)), "every time")


def _draw_after(pen: _Pen, into: graphviz.Digraph, rewrite: Rewrite) -> None:
    if steps := _steps_of(rewrite):
        frame = pen.transition()
        last = pen.steps(frame, steps, "function")
        into.subgraph(frame)
        if isinstance(rewrite, Prefetch):
            cache = pen.node(into, "store", "cache")
            pen.edge(last, cache, "answers")
            pen.edge(cache, pen.node(into, "function", "the program’s own calls"), "no transition")
    elif isinstance(rewrite, Memo):
        cache = pen.node(into, "store", f"cache of {rewrite.entries:,}, {rewrite.policy.upper()}")
        pen.edge(pen.node(into, "function", "the program"), cache, "every time")
        pen.edge(cache, pen.node(into, "ecall", rewrite.call), "on a miss")
        if invalidators := list(dict.fromkeys(rule.call for rule in rewrite.invalidated_by)):
            pen.edge(
                pen.node(into, "ecall", *_names(invalidators)), cache, "invalidate", style="dashed"
            )
    elif isinstance(rewrite, Defer):
        queue, frame = pen.node(into, "store", f"queue of {rewrite.capacity:,}"), pen.transition()
        pen.edge(pen.node(into, "function", "the program"), queue, "no transition")
        queued = pen.node(frame, "function", *_names(rewrite.calls))
        pen.edge(queue, queued, "with the next call", lhead=frame.name)
        pen.edge(queued, pen.node(frame, "function", "that call"))
        into.subgraph(frame)
    elif isinstance(rewrite, OCallFold):
        enclave = pen.node(into, "function", "the enclave")
        host = pen.node(into, "function", *_names(rewrite.calls))
        if isinstance(rewrite, AnswerAhead):
            store = pen.node(into, "store", "answers")
            pen.edge(host, store, "at the exit before")
            pen.edge(store, enclave, "no transition")
        else:
            store = pen.node(into, "store", "queue of OCalls")
            pen.edge(enclave, store, "no transition")
            pen.edge(store, host, "at the next exit")
    else:
        worker = pen.node(into, "store", "polling worker")
        pen.edge(pen.node(into, "function", "the caller"), worker, "no crossing")
        pen.edge(worker, pen.node(into, "function", *_names(rewrite.calls)))
