"""Names the rewrite that may apply to each OCall, judging by its signature and its values.

Only `suggest` can say whether it does apply, since that takes the source or hints.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from callfold.analyzer.dataflow import ocall_roles
from callfold.analyzer.patterns.pattern import Pattern
from callfold.arrays import spread
from callfold.store import Call, Function
from callfold.store.trace.call_table import CallTable

POST, ANSWER_AHEAD, CHAIN, HOT = "post", "answer ahead", "chain", "hot"
_SAMPLE = 200
_WORDS = {
    POST: "post {}",
    CHAIN: "chain {} to the next OCall",
    ANSWER_AHEAD: "answer {} ahead, if free of effects",
    HOT: "make {} hot",
}


class Rewrites:
    def __init__(self, table: CallTable) -> None:
        # For each OCall whose arguments were recorded, the rewrite that suits it best.
        self._best = {
            function: _best_rewrite(function, table.at(spread(rows, _SAMPLE)))
            for function, rows in table.by_function.items()
            if function.kind == "ocall" and function.signature and not function.synchronises
        }
        self._by_name = {function.name: best for function, best in self._best.items()}

    @property
    def queries(self) -> list[Function]:
        return [function for function, best in self._best.items() if best == ANSWER_AHEAD]

    def advise(self, pattern: Pattern, ocalls: Sequence[str], followed: Collection[str]) -> Pattern:
        """Adds the advice for a pattern's OCalls. Another OCall comes after those in `followed`."""
        chosen = {name: self._by_name[name] for name in ocalls if name in self._by_name}
        chosen |= {n: HOT for n, best in chosen.items() if best == CHAIN and n not in followed}
        names = defaultdict(list)
        for name, rewrite in chosen.items():
            names[rewrite].append(name)
        parts = [words.format(", ".join(names[key])) for key, words in _WORDS.items() if names[key]]
        advice = f"`callfold suggest` may {'; '.join(parts)}"
        if not parts:
            advice = "record with --edl, and `callfold suggest` says which rewrite applies"
        details = {**pattern.details, "rewrites": chosen}
        return replace(pattern, remarks=[*pattern.remarks, advice], details=details)


def _best_rewrite(function: Function, calls: Sequence[Call]) -> str:
    signature, calls = function.signature, [c for c in calls if c.status == 0]
    assert signature
    if not calls or signature.allows or ocall_roles.has_unchecked_pointer(function):
        return HOT
    if not function.has_outputs:
        return POST if signature.errno_offset is None else HOT
    declared = function.enclave.hints.effects.get(function.name)
    is_query = not declared.writes if declared else _seems_to_be_a_query(function, calls)
    if is_query:
        return ANSWER_AHEAD
    has_buffer = any(parameter.buffer for parameter in signature.parameters)
    return CHAIN if not has_buffer and ocall_roles.only_acknowledges(calls) else HOT


def _seems_to_be_a_query(function: Function, calls: Sequence[Call]) -> bool:
    """Returns whether an OCall asks the same few questions, and neither sends nor reads data."""
    reads = ocall_roles.read_length(function) and any(call.signed_result > 0 for call in calls)
    if reads or ocall_roles.sends_data(function):
        return False
    # A buffer that is copied both ways often goes in with whatever it held.
    filled = ocall_roles.filled_buffers(function)
    asked = [parameter for parameter in calls[0].parameters if parameter not in filled]
    if len({tuple(map(call.input, asked)) for call in calls}) > max(len(calls) // 2, 1):
        return False
    # A result that depends on arguments may as well be the outcome of an action, as that of `open`.
    return any(p != ocall_roles.descriptor_of(function) for p in filled) or not calls[0].parameters
