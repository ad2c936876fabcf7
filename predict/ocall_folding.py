"""Models how the engine folds the OCalls of each transition, by the rules of docs/plans.md."""

from collections.abc import Mapping
from dataclasses import dataclass

from callfold.edl import Field
from callfold.predict.shares import Share
from callfold.store.plan.plan import AnswerAhead, Chain, Plan
from callfold.store.trace.calls import Call

# These limits must match hotcall/common/mailbox.h and hotcall/engine/ocalls/questions.c.
_QUEUE_WORDS, _MAX_POST_WORDS, _POST_HEAD_WORDS = 1 << 15, 1 << 13, 4
_MAX_ANSWERS, _MAX_QUESTION_WORDS, _MAX_QUESTIONS = 8, 512, 512
_HISTORY_MASK = (1 << 64) - 1
# The OCall worker sleeps after this long without work, as in hotcall/untrusted/worker.c. About this
# many OCalls leave the enclave while it wakes, and it soon gives up on shorter runs than the last.
_WORKER_PATIENCE_NS, _MISSED_WHILE_WAKING, _WORTHWHILE_CALLS = 100_000, 8, 16


@dataclass(slots=True)
class _Question:
    """The OCall that followed one history the last time."""

    call: Call
    arguments: tuple[object, ...]
    is_confirmed: bool = False


def _buffer_size(call: Call, p: Field) -> int:
    contents = p.buffer and call.contents(p, after=not p.buffer.inward)
    return contents.size if contents else 0


def _copied_words(call: Call) -> int:
    """Returns the size of the engine's copy of an OCall, whose parts are padded to 16 bytes."""
    sizes = len(call.arguments), *(_buffer_size(call, p) for p in call.parameters)
    return sum((size + 15) // 16 * 2 for size in sizes)


def _is_chained(chain: Chain, call: Call) -> bool:
    """An argument below 0 is never promised as the result, since it would pass for a failure."""
    name = chain.expectation.result
    if isinstance(name, str):
        source = call.parameters[call.function.positions[name]]
        if not 0 <= int(source.value(call.arguments)) < 1 << 63:
            return False
    return chain.applies_to(call)


def _history_after(history: int, call: Call) -> int:
    return (history << 8 | (call.function.number + 1) & 0xFF) & _HISTORY_MASK


class OCallFolding:
    """The state of one enclave's mailbox, post queue and OCall worker."""

    def __init__(self, plan: Plan, shares: Mapping[int, Share], failures: list[Call]) -> None:
        """`failures` receives each chained OCall that did not have its expected result."""
        self._shares, self._failures = shares, failures
        self._folds = {name: fold for fold in plan.ocall_folds for name in fold.ocalls}
        self._hot = {name: shares[s.id] for s in plan.switchless for name in s.ocalls}
        self._has_answers = any(isinstance(fold, AnswerAhead) for fold in plan.ocall_folds)
        self._questions: dict[int, _Question | None] = {}
        self._answers: list[_Question] = []
        self._has_mailbox = self._is_direct = False
        self._history = self._posted_words = 0
        self._burst: list[Call] = []  # the hot OCalls since the worker last slept

    def enter(self, direct: Call | None) -> None:
        """Begins a transition, which makes the ECall `direct`, or else runs a graph."""
        if not (self._folds or self._hot):
            return
        signature = direct and direct.function.signature
        self._has_mailbox = not direct or bool(signature and not signature.switchless)
        self._is_direct = bool(direct)
        self._history = 0x8000 | direct.function.number if direct else 0
        self._exit()

    def fold(self, ecall: Call) -> None:
        """Folds the OCalls that an ECall of the present transition made itself."""
        if not self._has_mailbox:
            return
        for call in ecall.children:
            if call.function.synchronises or self._takes_answer(call):
                continue
            is_posted = self._posts(call)
            if self._has_answers and self._is_direct:
                self._learn(call)
            if not is_posted:
                self._exit()
                self._note_if_hot(call)

    def finish(self) -> None:
        """Counts the hot OCalls of the burst that has just ended."""
        taken = self._burst[_MISSED_WHILE_WAKING:]
        for call in taken if len(taken) >= _WORTHWHILE_CALLS else ():
            self._hot[call.name].hot[call.name] += 1
        self._burst.clear()

    def _note_if_hot(self, call: Call) -> None:
        if call.name in self._hot:
            if self._burst and call.gap_after(self._burst[-1]) > _WORKER_PATIENCE_NS:
                self.finish()
            self._burst.append(call)

    def _save(self, call: Call) -> Share:
        share = self._shares[self._folds[call.name].id]
        share.save(call.name)
        share.saved_ocalls += 1
        return share

    def _posts(self, call: Call) -> bool:
        fold = self._folds.get(call.name)
        if not fold or isinstance(fold, AnswerAhead):
            return False
        if isinstance(fold, Chain) and not (self._is_direct and _is_chained(fold, call)):
            return False
        words = _POST_HEAD_WORDS + _copied_words(call)
        if words > min(_MAX_POST_WORDS, _QUEUE_WORDS - self._posted_words):
            return False
        self._posted_words += words
        self._answers = []
        self._save(call).queued[call.name] += 1
        if isinstance(fold, Chain) and not fold.is_as_expected(call):
            self._failures.append(call)
        return True

    def _arguments(self, call: Call) -> tuple[object, ...] | None:
        """Returns what an answer must match, or None if the OCall is not answered ahead."""
        fold = self._folds.get(call.name)
        if not isinstance(fold, AnswerAhead):
            return None
        unread = fold.overwritten.get(call.name, ())
        given = (
            bool(call.input(p)) if p.name in unread else call.input(p) for p in call.parameters
        )
        return call.name, *given

    def _takes_answer(self, call: Call) -> bool:
        if not self._answers or self._answers[0].arguments != self._arguments(call):
            return False
        del self._answers[0]
        self._history = _history_after(self._history, call)
        self._save(call).hits[call.name] += 1
        return True

    def _learn(self, call: Call) -> None:
        questions, history, arguments = self._questions, self._history, self._arguments(call)
        known = questions.get(history)
        if not arguments or _copied_words(call) > _MAX_QUESTION_WORDS:
            if known:
                questions[history] = None
        elif known and known.arguments == arguments:
            known.is_confirmed = True
        else:
            if history not in questions and len(questions) == _MAX_QUESTIONS:
                questions.clear()
            questions[history] = _Question(call, arguments)
        self._history = _history_after(history, call)

    def _exit(self) -> None:
        """The host has control: it empties the queue, and gives the answers that it expects."""
        self._posted_words, self._answers = 0, []
        history, room = self._history, _MAX_QUESTION_WORDS
        while self._is_direct and self._has_mailbox and len(self._answers) < _MAX_ANSWERS:
            question = self._questions.get(history)
            if not (question and question.is_confirmed):
                return
            call = question.call
            if (room := room - _copied_words(call)) < 0:
                return
            self._answers.append(question)
            fold = self._folds[call.name]
            self._shares[fold.id].fetched[call.name] += 1
            # The second run is needed unless every byte is written, which no trace shows.
            if isinstance(fold, AnswerAhead) and fold.overwritten.get(call.name):
                self._shares[fold.id].run_twice[call.name] += 1
            history = _history_after(history, call)
