"""Compares a program's standard output between runs, without the lines that vary by themselves.

Lines are grouped by their *form*, which is their text without its numbers. If one line of a form
varies in the plain program, the others may have agreed only by chance, so all are left out.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

_NUMBER = re.compile(rb"-?\b(?:[a-f]+\b|[a-z_]*\d\w*)", re.IGNORECASE)
_LONGEST_SPLIT = 1 << 22  # a longer output is compared only as a whole, which needs no memory
_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Printed:
    """The standard output of one run."""

    digest: bytes
    lines: int
    text: bytes | None  # None if it is too long to be compared line by line

    @classmethod
    def read(cls, file: IO[bytes]) -> "Printed":
        digest, lines, last = hashlib.sha256(), 0, b"\n"
        file.seek(0)
        while block := file.read(1 << 20):
            digest.update(block)
            lines, last = lines + block.count(b"\n"), block[-1:]
        is_short = file.tell() <= _LONGEST_SPLIT
        file.seek(0)
        lines = lines if last == b"\n" else lines + 1
        return cls(digest.digest(), lines, file.read() if is_short else None)

    def by_form(self) -> dict[bytes, list[bytes]]:
        forms = defaultdict(list)
        for line in self.text.removesuffix(b"\n").split(b"\n") if self.text else ():
            # The padding of a number changes with its length.
            forms[b"".join(_NUMBER.sub(b"#", line).split())].append(line)
        return dict(forms)


class ExpectedOutput:
    """The part of the output on which all runs of the plain program agree."""

    def __init__(self, runs: Sequence[Printed]) -> None:
        self._first = runs[0]
        self.lines = self._first.lines
        self.is_stable = all(run.digest == self._first.digest for run in runs)
        self._steady: dict[bytes, list[bytes]] = {}
        self._known_forms: set[bytes] | None = None  # None if the forms themselves vary
        if not self.is_stable and all(run.text is not None for run in runs):
            self._steady = self._first.by_form()
            seen = Counter[bytes]()
            for forms in (run.by_form() for run in runs):
                seen.update(forms.keys())
                self._steady = {f: ours for f, ours in self._steady.items() if forms.get(f) == ours}
            if set(seen.values()) == {len(runs)}:
                self._known_forms = set(seen)

    @property
    def lines_compared(self) -> int:
        return self.lines if self.is_stable else sum(map(len, self._steady.values()))

    def difference(self, run: Printed) -> str:
        """Says how a run's output differs from what is expected, or returns "" if it does not."""
        if self.is_stable:
            return "" if run.digest == self._first.digest else "its standard output differs"
        if run.text is None:
            return "its standard output is far longer" if self._steady else ""
        forms = run.by_form()
        for form, expected in self._steady.items():
            if forms.get(form) != expected:
                return f"its standard output differs in the lines like {_quoted(expected[0])}"
        for form, lines in forms.items():
            if self._known_forms is not None and form not in self._known_forms:
                return f"it also prints {_quoted(lines[0])}"
        return ""


def _quoted(line: bytes) -> str:
    return repr(line[:_LONGEST_QUOTE].decode(errors="replace"))
