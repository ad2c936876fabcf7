"""Decides which suggestions save too little to be worth their lines in a patch.

A cache or a graph adds from 10 to 50 lines that someone must review and keep right. The rule reads
only the plan, so that every command gives the same verdict. `callfold run` adds no lines, and so
applies such a suggestion all the same.
"""

from callfold.store.plan.plan import Bundle, Memo, Plan, Prefetch, Rewrite

# A saving is too small if it is below both of these. The first spares the few transitions of a
# short trace, and the second the rare requests of a long one.
_PARTS_OF_TRACE = 1000
_ALWAYS_ENOUGH = 100


def least_worth_patching(plan: Plan) -> int:
    """Returns how many transitions a cache or a graph must save to be patched by default."""
    return min(plan.patching.transitions // _PARTS_OF_TRACE, _ALWAYS_ENOUGH)


def too_small(plan: Plan) -> dict[int, str]:
    """Maps the id of each suggestion that a patch leaves out by default to the reason."""
    least = least_worth_patching(plan)
    return {
        rewrite.id: f"it saves {rewrite.transitions_saved:,} of {plan.patching.transitions:,} "
        "transitions, too few for the lines that it would add"
        for rewrite in plan.rewrites
        if isinstance(rewrite, Bundle | Memo | Prefetch)
        if least and _own_count(rewrite) < least and not _is_worth_more(plan, rewrite)
    }


def rivals(plan: Plan, rewrite: Rewrite) -> list[Rewrite]:
    """Returns the rules that may have the credit for calls that `rewrite` could save."""
    least, calls = max(least_worth_patching(plan), 1), _folded(rewrite)
    return [
        other
        for other in plan.rewrites
        if other.id != rewrite.id and not isinstance(other, Bundle)
        if _own_count(other) >= least and not calls.isdisjoint(other.calls)
    ]


def _own_count(rewrite: Rewrite) -> int:
    """A rule is judged without the graphs, which may never be approved."""
    return max(rewrite.transitions_saved, rewrite.transitions_saved_by_preload)


def _folded(rewrite: Rewrite) -> set[str]:
    if isinstance(rewrite, Bundle) and rewrite.is_judged:
        return {*rewrite.ask, *rewrite.make}
    return set(rewrite.calls)


def taken_over(plan: Plan, graph: Rewrite, prefetch: Rewrite) -> set[str]:
    """Returns the getters that a prefetch would leave to a graph (see `Spare`)."""
    if not isinstance(prefetch, Prefetch):
        return set()
    spares = (spare for spare in plan.patching.spares if spare.after == prefetch.after)
    return {spare.call for spare in spares if graph.id in spare.bundles} & _folded(graph)


def _is_worth_more(plan: Plan, rewrite: Rewrite) -> bool:
    """Whether a rule has the credit for what `rewrite` would save in the patch.

    That rule is off, or it is a prefetch that leaves a graph every getter that both have.
    """
    return any(
        not other.enabled
        or taken_over(plan, rewrite, other) == _folded(rewrite).intersection(other.calls)
        for other in rivals(plan, rewrite)
    )
