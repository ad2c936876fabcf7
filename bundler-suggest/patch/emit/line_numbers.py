"""Keeps what `__LINE__` gives in a file to which a patch adds lines."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from callfold.suggest.patch.file_edits import Edit, names_in
from callfold.suggest.patch.parse.directives import directives, groups, macros
from callfold.suggest.patch.parse.host_program import HostProgram

_LINE = ("__LINE__", "__builtin_LINE", "source_location")
# This header's macros are ignored: the line number that a failed assertion prints may change.
_ASSERTS = "assert.h"


class LineNumbers:
    def __init__(self, program: HostProgram, *, may_change: bool) -> None:
        self._program, self._known = program, dict[Path, bool]()
        self._may_change = may_change

    def kept(self, edits: Sequence[Edit]) -> list[Edit]:
        """Returns the edits, with a `#line` after those that move a file's `__LINE__`."""
        if self._may_change:
            return list(edits)
        adding_lines = [edit for edit in edits if "\n" in edit.text and edit.path in self._files]
        insertions = dict.fromkeys(
            (edit.path, edit.start) for edit in adding_lines if self._uses_line_numbers(edit.path)
        )
        return [*edits, *(edit for path, at in insertions for edit in self._restoring(path, at))]

    @cached_property
    def _files(self) -> set[Path]:
        return set(self._program.files)

    def _uses_line_numbers(self, path: Path) -> bool:
        """Whether a file names `__LINE__` or its like, directly or through any chain of macros."""
        if path not in self._known:
            program = self._program
            is_source = path in program.tree.sources
            units = program.tree.units([path]) if is_source else program.units_read()
            headers = {header for unit in units for header in unit.includes if header.is_file()}
            codes = [program.code(p) for p in (*program.files, *headers) if p.name != _ASSERTS]
            bodies = [
                (macro.name, names_in(macro.body)) for code in codes for macro in macros(code)
            ]
            showing = set(_LINE)
            while more := {name for name, used in bodies if used & showing} - showing:
                showing |= more
            self._known[path] = not showing.isdisjoint(names_in(program.code(path)))
        return self._known[path]

    def _restoring(self, path: Path, at: int) -> Iterator[Edit]:
        """Yields the `#line` edits for an insertion at the offset `at`.

        The preprocessor counts the lines of a branch that it skips, but ignores a `#line` in it. So
        another `#line` follows each later `#elif`, `#else` and `#endif` of the groups around the
        insertion."""
        source, code = path.read_bytes(), self._program.code(path)
        around = (group for group in groups(code) if group.contains(at))
        later = [each.end for group in around for each in group.directives if each.start >= at]
        for offset in (each for each in (at, *later) if each < len(source)):
            is_line_start = source[:offset].removeprefix(BOM_UTF8)[-1:] in (b"", b"\n")
            line = f"#line {_number(source, code, offset)}\n"
            yield Edit(path, offset, line if is_line_start else f"\n{line}")


def _number(source: bytes, code: bytes, offset: int) -> int:
    """Returns the line number that the compiler gives an offset, heeding the file's own `#line`."""
    first, start = 1, 0
    for directive in directives(code):
        number = directive.rest.partition(" ")[0] if directive.name == "line" else directive.name
        if directive.end <= offset and number.isdecimal():
            first, start = int(number), directive.end
    return first + source.count(b"\n", start, offset)
