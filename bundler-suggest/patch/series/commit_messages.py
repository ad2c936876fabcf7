"""Writes the message of each commit that has suggestions.

A message says how its kind of rewrite works, what each suggestion does and saves, and all that they
assume. The ids and the counts are the plan's, and so those that `callfold suggest` shows.
"""

from collections.abc import Iterator, Sequence

from callfold.phrases import join_names
from callfold.store import Bundle, Defer, Memo, Plan, Prefetch, Rewrite, Switchless
from callfold.store.plan.bundle_graph import BATCH
from callfold.store.plan.plan import CREATING, Chain, Guess, Origin
from callfold.store.plan.small_savings import rivals, taken_over
from callfold.suggest.patch.analyze.bundler import PatchGraph
from callfold.suggest.patch.series.changes import Change
from callfold.suggest.patch.series.mail import LONGEST_SUBJECT, Message, paragraph

_PREFETCHING = (
    "Fetch answers in the transition of an earlier ECall",
    "Some ECalls are usually followed by questions about the same object. The enclave now answers "
    "those before it returns, and the program's own calls find the answers cached. Any other "
    "question is an ordinary ECall.",
)
# The subject and the first paragraph of a commit of rules, by the kind of its last suggestion.
_RULES = {
    "defer": (
        "Queue ECalls instead of waiting for them",
        "These ECalls now wait in a queue, with a copy of their inputs. They run in order, in the "
        "next transition of any thread.",
    ),
    "origin": (
        "Remember how each handle was created",
        "This lets the caches of the next commits keep more of their answers.",
    ),
    "memoize": (
        "Cache the answers of repeated ECalls",
        "The program repeats these ECalls with the same arguments. Each answer now stays outside "
        "the enclave until a call that may change it, and a repeat takes no transition.",
    ),
    "prefetch": _PREFETCHING,
    "guess": _PREFETCHING,
    "post": (
        "Post the OCalls that give nothing back",
        "The enclave no longer leaves for these OCalls. They run in order at the next exit of any "
        "thread.",
    ),
    "answer": (
        "Answer OCalls before the enclave makes them",
        "These OCalls only ask. The host now runs them at the exit before, and the enclave takes "
        "an answer if its arguments match.",
    ),
    "chain": (
        "Chain OCalls to the ones that follow them",
        "The enclave now gets the expected result at once. If the real one differs, the next OCall "
        "that has effects fails in its place.",
    ),
    "switchless": (
        "Send short calls through a worker",
        "While a core is free, a worker takes these calls from shared memory. That changes how "
        "they travel, not how many there are.",
    ),
}
_ALONE = (
    "Others could see that later calls have run, so a graph runs only while the process has one "
    "thread and shares its enclave with no other. `--vouch unobserved` lifts that."
)


class Messages:
    def __init__(self, plan: Plan, series: Plan, replaced: Sequence[Rewrite]) -> None:
        """`series` has the suggestions that the patch has, in the form in which it has them.
        `replaced` has the prefetches that its graphs have made needless."""
        self._plan, self._replaced = plan, replaced
        self._planned = {rewrite.id: rewrite for rewrite in plan.rewrites}
        self._patched = {rewrite.id: rewrite for rewrite in series.suggestions}

    def of(self, changes: Sequence[Change]) -> Message:
        graphs = [change.graph for change in changes if change.graph]
        if graphs:
            subject, about = _graphs_subject(graphs), _about_graphs(graphs)
        else:
            subject, about = _RULES[changes[-1].outcome.rewrite.kind]
        changes = sorted(changes, key=lambda change: change.outcome.rewrite.id)
        rewrites = [change.outcome.rewrite for change in changes]
        paragraphs = [paragraph(about), paragraph("", list(map(self._item, changes)))]
        paragraphs += [paragraph(self._about_counts(rewrites))]
        if any(graph.is_alone for graph in graphs):
            paragraphs.append(paragraph(_ALONE))
        assumed = [list(_assumed(change)) for change in changes]
        unproven = [list(_unproven(rewrite)) for rewrite in rewrites]
        for heading, lists in (
            ("It assumes that:", assumed),
            ("callfold could not prove these, so the author vouches for them:", unproven),
        ):
            if items := _merged(rewrites, lists):
                paragraphs.append(paragraph(heading, items))
        return Message(subject, list(filter(None, paragraphs)))

    def _item(self, change: Change) -> str:
        """Says what a suggestion does and saves, and why if the plan's count does not fit."""
        rewrite, reason = self._patched[change.outcome.rewrite.id], change.outcome.reason
        does = _graph_does(change.graph) if change.graph else _rule_does(rewrite)
        sentences = [f"Suggestion {rewrite.id} {does}."]
        if self._has_count(rewrite) and self._is_as_planned(change):
            sentences.append(self._saving(rewrite))
        elif self._has_count(rewrite):
            sentences.append(f"The plan counts {_count(rewrite)}, but for other calls than these.")
        if reason:
            sentences.append(f"Its other calls are not folded here, since {reason}.")
        return " ".join(sentences)

    def replaced_by(self, graph: Rewrite) -> list[Rewrite]:
        """Returns the prefetches whose savings count for a graph. Each counts for only one."""

        def first_taker(prefetch: Rewrite) -> int | None:
            takers = (r for r in self._patched.values() if taken_over(self._plan, r, prefetch))
            return min((taker.id for taker in takers), default=None)

        return [each for each in self._replaced if first_taker(each) == graph.id]

    def _saving(self, rewrite: Rewrite) -> str:
        """Gives the plan's count, and says where a graph has taken over a prefetch's work."""
        planned = self._planned[rewrite.id]
        count = f"{'up to ' if planned in self._plan.patching.loops else ''}{_count(rewrite)}"
        if replaced := self.replaced_by(rewrite):
            theirs = sum(each.transitions_saved for each in replaced)
            return (
                f"It replaces {_named([each.id for each in replaced])}, and takes over its saving "
                f"of {theirs:,}. Beyond that it saves {count}."
            )
        gone = {each.id for each in self._replaced}
        for prefetch in self._plan.prefetches:
            kept = () if prefetch.id in gone else self._patched.get(prefetch.id, prefetch).calls
            if taken_over(self._plan, rewrite, prefetch).difference(kept):
                return (
                    f"It takes over a part of suggestion {prefetch.id} and of its saving, so that "
                    f"other callers of {prefetch.after} no longer wait for answers that they do "
                    f"not use. Beyond that it saves {count}."
                )
        if isinstance(planned, Prefetch) and planned.calls != rewrite.calls:
            return f"It saves {count}, some of them through the graphs of later commits."
        return f"It saves {count}."

    def _has_count(self, rewrite: Rewrite) -> bool:
        saves_transitions = not isinstance(rewrite, Origin | Switchless)
        return saves_transitions and self._plan.patching.transitions > 0

    def _is_as_planned(self, change: Change) -> bool:
        """Whether the patch folds the calls for which the plan made its count."""
        patched = change.outcome.rewrite
        planned = self._planned[patched.id]
        if isinstance(planned, Bundle) and isinstance(patched, Bundle) and planned.is_judged:
            return {*planned.ask, *planned.make} == {*patched.ask, *patched.make}
        return not change.outcome.reason

    def _about_counts(self, rewrites: Sequence[Rewrite]) -> str:
        if not (counted := list(filter(self._has_count, rewrites))):
            return ""
        total = self._plan.patching.transitions
        text = f"Savings are predicted for a trace of {total:,} transitions."
        competing = {other.id for rewrite in counted for other in rivals(self._plan, rewrite)}
        present = {*self._patched, *(each.id for each in self._replaced)}
        if lacking := sorted(competing - present):
            text += (
                f" This series lacks {_named(lacking)}, which would take some of the same calls, "
                "so the savings here may be greater."
            )
        return text


def _count(rewrite: Rewrite) -> str:
    return (
        f"{rewrite.transitions_saved:,} transition{'' if rewrite.transitions_saved == 1 else 's'}"
    )


def _named(ids: Sequence[int]) -> str:
    return f"suggestion{'s' if ids[1:] else ''} {join_names(list(map(str, ids)))}"


def _merged(rewrites: Sequence[Rewrite], lists: Sequence[list[str]]) -> list[str]:
    """Gives each sentence of the rewrites' lists once, with whose it is unless all have it."""
    owners: dict[str, list[int]] = {}
    for rewrite, sentences in zip(rewrites, lists, strict=True):
        for sentence in sentences:
            owners.setdefault(sentence, []).append(rewrite.id)
    return [
        sentence if len(ids) == len(rewrites) else f"for {_named(ids)}, {sentence}"
        for sentence, ids in sorted(owners.items(), key=lambda pair: len(pair[1]) < len(rewrites))
    ]


def _assumed(change: Change) -> Iterator[str]:
    if not change.graph:
        yield from change.outcome.rewrite.assumes
        return
    yield "these ECalls do what the enclave's source and the hints said when the plan was made"
    if change.graph.ahead.asked:
        yield "the getters change nothing, and the rules name every ECall that affects them"


def _unproven(rewrite: Rewrite) -> Iterator[str]:
    """Yields what a rewrite rests on. Turning a rule on accepts its needs as vouching would."""
    for need in rewrite.needs:
        if need.name in rewrite.vouched or not need.is_optional:
            yield f"{need.name}: {need.sentence}"


def _graphs_subject(graphs: Sequence[PatchGraph]) -> str:
    functions = {graph.site.function.name for graph in graphs}
    verb = "Bundle the ECalls of" if graphs[0].ahead.made else "Fetch answers ahead in"
    places = [f"{name}()" for name in functions if len(functions) == 1]
    places += [graphs[0].site.function.path.name]
    subjects = (f"{verb} {place}" for place in places)
    return next((each for each in subjects if len(each) <= LONGEST_SUBJECT), f"{verb} one file")


def _about_graphs(graphs: Sequence[PatchGraph]) -> str:
    verb = "makes the calls" if graphs[0].ahead.made else "fetches the answers"
    text = (
        "Each ECall of a sequence pays for a transition. Their arguments are now gathered first, "
        f"and a graph {verb} in one transition."
    )
    if any(graph.loop for graph in graphs):
        text = (
            "A loop that makes ECalls pays for transitions in every round. A copy of its header "
            f"now gathers the arguments, and a graph {verb} for up to {BATCH:,} rounds in one "
            "transition."
        )
    return f"{text} The existing code is unchanged, and its own calls take the results."


def _graph_does(graph: PatchGraph) -> str:
    calls = join_names(list(dict.fromkeys(call.name for call in graph.ahead.calls)))
    what, site = "loop" if graph.loop else "sequence", graph.site
    does = f"{'makes' if graph.ahead.made else 'asks'} {calls}"
    undone = ", and destroys the handles that go unused" if graph.form == CREATING else ""
    return f"{does} ahead of the {what} in {site.function.name}() at {site.location}{undone}"


def _rule_does(rewrite: Rewrite) -> str:
    calls = join_names(rewrite.calls)
    if isinstance(rewrite, Memo):
        return f"skips a repeat of {calls}" if rewrite.idempotent else f"caches {calls}"
    if isinstance(rewrite, Origin):
        cached = join_names(list(dict.fromkeys(n.cached for n in rewrite.narrowings)))
        keys = join_names(list(dict.fromkeys(own for n in rewrite.narrowings for _, own in n.key)))
        return (
            f"remembers the {keys} with which {rewrite.creator} made each handle. A change to a "
            f"handle then drops only the matching answers of {cached}"
        )
    if isinstance(rewrite, Prefetch):
        text = (
            f"asks {join_names([getter.call for getter in rewrite.getters])} after {rewrite.after}"
        )
        if isinstance(rewrite, Guess):
            text += (
                f", guessing `{rewrite.parameters[0]}` from the last one given to "
                f"{' or '.join(rewrite.watch)}"
            )
        return text
    if isinstance(rewrite, Defer) and rewrite.ignored:
        ignored = join_names([call for call in rewrite.calls if call in rewrite.ignored])
        return f"queues {calls}. The real result of {ignored} is dropped for the one in the rule"
    if isinstance(rewrite, Chain):
        return f"chains {calls}"
    return f"{'queues' if isinstance(rewrite, Defer) else 'applies to'} {calls}"
