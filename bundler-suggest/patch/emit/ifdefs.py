"""Finds the `#if` condition under which a graph is compiled.

A graph fits only the preprocessor branches that clang read. Another build of the same files, such
as one without SGX, must get the loop as it was. So this module collects every `#if` test that
decides what the site, its callees or their macros are. It has clang evaluate each test, and
requires the same outcome of any build that compiles the graph.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from callfold.suggest.patch.analyze.bundle_sites import BundleSite
from callfold.suggest.patch.analyze.footprints import Footprint
from callfold.suggest.patch.file_edits import Edit, edited, names_in, to_text
from callfold.suggest.patch.parse.directives import directives, groups, macros
from callfold.suggest.patch.parse.host_function import HostFunction
from callfold.suggest.patch.parse.standard_functions import STANDARD
from callfold.suggest.source import cursors
from callfold.suggest.source.tree import Unit

_HAS_RUNTIME = '__has_include("hotcall_gate.h")'
_PROBE = "hotcall_probe_test_"
_NUMBER = re.compile(r"\(?-?(0[xX][\da-fA-F]+|\d+)[uUlL]*\)?")
_DEFINED = re.compile(r"defined ?\(\w+\)")
_ASSERT = re.compile(rb"\bassert\s*\(([^;]*);")
_CHANGE = re.compile(rb"\+\+|--|<<=|>>=|[^=!<>]=[^=]")
_CALLED = re.compile(rb"(\w+)\s*\(")


class Ifdefs:
    def __init__(self, site: BundleSite, footprint: Footprint) -> None:
        self._site, self._program = site, site.function.program
        root = self._program.tree.root
        own = (function for function in footprint.functions if function.path.is_relative_to(root))
        self._callees = sorted(own, key=lambda function: (function.path, function.node.span))
        self._units = list(dict.fromkeys(f.unit for f in (site.function, *self._callees)))
        self._tests = list(
            dict.fromkeys([*self._branch_tests(), *self._macro_tests(), *self._include_tests()])
        )

    def at_site(self) -> str:
        """Returns the condition for the code added at the site, or "" if it needs none."""
        function = self._site.function
        tests = _as_in_this_build(self._tests, function)
        varies = self._tests or any(map(self._program.has_alternative, self._callees))
        # A file without the proxies may not see the macros that say whether the build has SGX.
        if varies and not any(
            path.name == self._program.proxy_header for path in function.unit.includes
        ):
            tests.append(_HAS_RUNTIME)
        return " && ".join(tests)

    def above(self, callee: HostFunction) -> str:
        """Returns the condition for an accessor that is added above a callee."""
        return " && ".join(_as_in_this_build(self._tests, callee))

    def _ranges(self) -> Iterator[tuple[Path, int, int]]:
        """Yields the file, start and end of the site's code and of each callee's."""
        statements = self._site.statements
        yield self._site.function.path, statements[0].span[0], statements[-1].span[1]
        yield from ((callee.path, *callee.node.span) for callee in self._callees)

    def _branch_tests(self) -> Iterator[str]:
        """Yields the tests of each `#if` that affects the site, a callee or the function's head."""
        function = self._site.function
        head = (function.path, function.top, function.node.span[0] + 1)
        for path, *span in (*self._ranges(), head):
            yield from self._tests_over(path, *span)

    def _tests_over(self, path: Path, start: int, end: int) -> Iterator[str]:
        """Yields the tests of each `#if` that overlaps a range of a file.

        Include guards are left out, and so is an `#if` around the site's whole function, which
        holds wherever that is compiled."""
        function = self._site.function
        for group in groups(self._program.code(path)):
            whole = function.top, function.node.span[1]
            is_given = path == function.path and group.has_in_one_branch(*whole)
            if group.overlaps(start, end) and not (is_given or group.defines_its_test):
                yield from group.tests

    def _macro_tests(self) -> Iterator[str]:
        """Yields the tests that decide what the macros in the site and its callees expand to.

        These are the tests around each `#define`, and a comparison for each number that a `-D` flag
        sets or could override. NDEBUG is among them if an `assert` may have side effects."""
        code = b" ".join(self._program.code(path)[slice(*span)] for path, *span in self._ranges())
        files = dict.fromkeys(
            path for unit in self._units for path in self._program.own_files(unit)
        )
        unused = [(path, macro) for path in files for macro in macros(self._program.code(path))]
        named = names_in(code)
        # Follow the macros that the code names, then those that their bodies name, and so on.
        while used := [(path, macro) for path, macro in unused if macro.name in named]:
            unused = [(path, macro) for path, macro in unused if macro.name not in named]
            for path, macro in used:
                code = b"%b %b;" % (code, macro.body)
                named |= names_in(macro.body)
                yield from self._tests_over(path, macro.at, macro.at + 1)
                around = (g for g in groups(self._program.code(path)) if g.contains(macro.at))
                if any(g.defines_its_test and g.directives[0].rest == macro.name for g in around):
                    yield from _equality(macro.name, to_text(macro.body))
        for name, value in (each for unit in self._units for each in _given_macros(unit)):
            if name in named:
                yield from _equality(name, value)
        if any(map(_may_have_effects, _ASSERT.findall(code))):
            yield "defined(NDEBUG)"

    def _include_tests(self) -> Iterator[str]:
        """Yields the tests that decide whether the site's file gets NAME_u.h and the rules."""
        unit, wanted = self._site.function.unit, {self._program.proxy_header}
        files = self._program.own_files(unit)
        while leading := [
            (path, directive)
            for path in files
            for directive in directives(self._program.code(path))
            if directive.name == "include" and Path(directive.rest.strip('"<>')).name in wanted
        ]:
            for path, directive in leading:
                yield from self._tests_over(path, directive.start, directive.end)
            wanted = {path.name for path, _ in leading}
            files = [path for path in files if path.name not in wanted]


def under(condition: str, lines: str) -> str:
    """Wraps lines in `#if condition`, unless the condition is empty."""
    return f"#if {condition}\n{lines}#endif\n" if condition else lines


def is_conditional(function: HostFunction) -> bool:
    """Whether a function starts inside an `#if`, so that some builds may leave it out."""
    start = function.node.span[0]
    return any(group.contains(start) for group in groups(function.program.code(function.path)))


def _as_in_this_build(tests: list[str], function: HostFunction) -> list[str]:
    """Returns each test, or its negation, whichever holds just above a function in this build.

    Clang parses a copy of the file in which each test guards a declaration. A test that is an error
    at that point is left out."""
    if not tests:
        return []
    probes = "".join(
        f"\n#if {test}\nextern int {_PROBE}{n};\n#endif\n" for n, test in enumerate(tests)
    )
    source = edited(function.path, [Edit(function.path, function.top, probes)])
    unit = function.unit.with_text(function.path, source)
    declared = {cursor.spelling for cursor in cursors.declarations(unit.parsed.cursor)}
    wrong = {error.line for error in unit.errors if Path(error.file).resolve() == function.path}
    first_line = source.count(b"\n", 0, function.top) + 2
    found = []
    for n, test in enumerate(tests):
        if first_line + 4 * n not in wrong:  # each probe takes four lines
            operand = test if _DEFINED.fullmatch(test) else f"({test})"
            found.append(operand if f"{_PROBE}{n}" in declared else f"!{operand}")
    return found


def _equality(name: str, value: str) -> Iterator[str]:
    if _NUMBER.fullmatch(value):
        yield f"defined({name}) && {name} == {value}"


def _given_macros(unit: Unit) -> Iterator[tuple[str, str]]:
    """Yields the name and value of each macro that the unit's `-D` flags define."""
    for before, flag in zip(("", *unit.flags), unit.flags, strict=False):
        if before == "-D" or flag.startswith("-D"):
            name, _, value = flag.removeprefix("-D").partition("=")
            yield name, value


def _may_have_effects(asserted: bytes) -> bool:
    called = set(map(to_text, _CALLED.findall(asserted))) - {"sizeof", *STANDARD}
    return bool(called or _CHANGE.search(asserted))
