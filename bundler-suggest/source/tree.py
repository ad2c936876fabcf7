"""A tree of C and C++ source: its files, and each one parsed on demand."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clang import cindex

from callfold.errors import CallfoldError
from callfold.paths import read_text
from callfold.progress import Progress, silently
from callfold.suggest.source import commands
from callfold.suggest.source.commands import CompileCommand
from callfold.suggest.source.headers import Headers

_CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".C")
_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//[^\n]*|/\*.*?\*/""", re.S)
_NOT_FOUND = re.compile(r"'(.+)' file not found")
_GENERATED = re.compile(r'#[ \t]*include[ \t]*"(\w+_[tu]\.h)"')
_KEEP_GOING = 0x200
# What gcc lets pass, clang must too. -w alone leaves the warnings that are errors by default.
_LENIENT = ("-Wno-everything", "-ferror-limit=0")


@dataclass(frozen=True)
class Error:
    file: str
    line: int
    message: str


@dataclass(frozen=True, eq=False)
class Unit:
    """One file, parsed. Where there is an error, clang silently leaves code out."""

    path: Path
    parsed: cindex.TranslationUnit
    errors: tuple[Error, ...]
    has_command: bool  # if not, which macros its build defines is unknown
    flags: tuple[str, ...]
    generated: tuple[tuple[str, str | bytes], ...]  # headers that are not on disk, with their text

    @property
    def is_cxx(self) -> bool:
        return is_cxx(self.path)

    @cached_property
    def includes(self) -> list[Path]:
        return list(dict.fromkeys(Path(each.include.name) for each in self.parsed.get_includes()))

    def with_text(self, path: Path, text: bytes) -> "Unit":
        """Parsed anew, as if one of its files held `text`."""
        generated = (*self.generated, (str(path), text))
        return _parse(self.path, self.flags, generated, has_command=self.has_command)


def _parse(
    path: Path,
    flags: Sequence[str],
    generated: Iterable[tuple[str, str | bytes]],
    *,
    has_command: bool,
) -> Unit:
    unsaved = tuple(generated)
    try:
        parsed = cindex.Index.create().parse(str(path), flags, unsaved, _KEEP_GOING)
    except cindex.TranslationUnitLoadError as error:
        raise CallfoldError(f"clang cannot read {path} with its flags") from error
    errors = tuple(
        Error(str(each.location.file or path), each.location.line, each.spelling)
        for each in parsed.diagnostics
        if each.severity >= cindex.Diagnostic.Error
    )
    return Unit(path, parsed, errors, has_command, tuple(flags), unsaved)


class SourceTree:
    def __init__(
        self,
        root: Path,
        include_dirs: Sequence[Path] = (),
        progress: Progress = silently,
        flags: Sequence[str] = (),
        *,
        is_host: bool = False,
    ) -> None:
        """`flags` go to every file, ahead of its own. A host's files get the system's libc."""
        if not root.is_dir():
            raise CallfoldError(f"cannot read the source in {root}: it is not a folder")
        self.root = root.resolve()
        self._progress = progress
        self._bridge_suffix = "_u" if is_host else "_t"
        self._flags = [*_LENIENT, *flags]
        self._units: dict[Path, list[Unit]] = {}
        self._texts: dict[Path, str] = {}
        files = list(_walk(self.root))
        self.headers = Headers(files, include_dirs, is_host=is_host)
        self.commands: dict[Path, list[CompileCommand]] = defaultdict(list)
        for database in (path for path in files if path.name == commands.NAME):
            for command in commands.read_commands(database):
                if command.source.is_file() and command not in self.commands[command.source]:
                    self.commands[command.source].append(command)
        found = dict.fromkeys([*self.commands, *(path.resolve() for path in files)])
        self.sources = [
            path
            for path in found
            if path.suffix in (".c", *_CXX_SUFFIXES)
            or (path.suffix == ".i" and path in self.commands)
        ]
        if not self.sources:
            raise CallfoldError(f"there is no C or C++ source in {root}")

    def text(self, path: Path) -> str:
        """A file without its comments, line for line."""
        if path not in self._texts:
            self._texts[path] = _COMMENT.sub(
                lambda found: found[1] or " " + "\n" * found[0].count("\n"), read_text(path)
            )
        return self._texts[path]

    def mentioning(self, word: str) -> list[Path]:
        return self._by_word.get(word, [])

    def place(self, file: str, line: int) -> str:
        """file:line as it is shown: relative to the tree, if it lies inside."""
        path = Path(os.path.normpath(file))
        return f"{path.relative_to(self.root) if path.is_relative_to(self.root) else path}:{line}"

    def own_files(self, paths: Iterable[Path]) -> tuple[Path, ...]:
        """Returns those that lie in the tree, but for the bridges that are generated."""
        resolved = {path.resolve() for path in set(paths)}
        own = (path for path in resolved if path.is_relative_to(self.root) and path.is_file())
        return tuple(sorted(path for path in own if not path.stem.endswith(self._bridge_suffix)))

    def units(self, paths: Iterable[Path]) -> list[Unit]:
        """A file has one unit for each way in which it is compiled."""
        wanted = list(paths)
        new = [path for path in wanted if path not in self._units]
        if new:
            self._progress("reading the source", len(self._units) / len(self.sources))
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                self._units.update(zip(new, pool.map(self._read_all, new), strict=True))
        return [unit for path in wanted for unit in self._units[path]]

    @cached_property
    def _by_word(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.sources:
            for word in set(re.findall(r"[^\W\d]\w*", self.text(path))):
                index[word].append(path)
        return index

    def _read_all(self, path: Path) -> list[Unit]:
        by_flags = {command.flags: command for command in self.commands.get(path, [])}
        return [self.unit(path, each) for each in by_flags.values()] or [self.unit(path, None)]

    def first_flags(
        self, path: Path, command: CompileCommand | None
    ) -> tuple[list[str], dict[str, str]]:
        """Returns the flags and the generated headers with which to try a file first."""
        own = command.flags if command else self.headers.default_flags(is_cxx(path))
        flags = [*self._flags, *own, *self.headers.fallback_flags]
        generated: dict[str, str] = {}
        for name in _GENERATED.findall(self.text(path)) if command is None else ():
            self.headers.supply(name, path, flags, generated)  # now, to save parsing twice
        return flags, generated

    def unit(self, path: Path, command: CompileCommand | None) -> Unit:
        """Parses a file with the flags of one compile command, or with guessed ones."""
        flags, generated = self.first_flags(path, command)
        flags += self.headers.libclang_flags
        while True:
            unit = _parse(path, flags, generated.items(), has_command=command is not None)
            before = len(flags), len(generated)
            for each in unit.errors:
                if missing := _NOT_FOUND.match(each.message):
                    self.headers.supply(missing[1], path, flags, generated)
            if before == (len(flags), len(generated)):
                return unit


def is_cxx(path: Path) -> bool:
    return path.suffix in _CXX_SUFFIXES


def _walk(root: Path) -> Iterable[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(names)))
