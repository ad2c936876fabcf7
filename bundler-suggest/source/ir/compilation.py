"""Compiles the files of a source tree to LLVM IR, each one when it is first needed."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from callfold.clang_driver import builtin_headers, find_clang, run_clang
from callfold.errors import CallfoldError
from callfold.progress import Progress
from callfold.suggest.source.commands import CompileCommand
from callfold.suggest.source.ir.compiler_macros import posing_header
from callfold.suggest.source.ir.gnu_dialect import (
    FOR_PREPROCESSED,
    in_clangs_dialect,
    without_gcc_builtins,
)
from callfold.suggest.source.ir.ir_module import IrModule
from callfold.suggest.source.tree import SourceTree, is_cxx

_PRELUDE = Path(__file__).parents[1] / "libraries" / "prelude.h"
_POSING = "callfold-compiler.h"
_ERROR = re.compile(r"^(.+?):(\d+):\d+:(?:\{\S*\}:)? (?:fatal )?error: (.*)", re.M)
_OF_GCC = re.compile(r"/usr/lib(?:64)?/gcc/[^/]+/[^/]+/include$")
_NOT_FOUND = re.compile(r"'(.+)' file not found")
# With -O1, clang writes out the bodies of inline functions. No optimisation is run, however.
_TO_IR = shlex.split(
    "-c -emit-llvm -O1 -Xclang -disable-llvm-passes -Xclang -disable-lifetime-markers "
    "-U__OPTIMIZE__ -U_FORTIFY_SOURCE -g -fno-discard-value-names -fno-builtin "
    "-fno-strict-aliasing -fcommon -fno-caret-diagnostics -fno-color-diagnostics -Wno-everything "
    "-fdiagnostics-print-source-range-info -fno-strict-return"
)


@dataclass(frozen=True, eq=False)
class Compiled:
    """One file, compiled in one way."""

    path: Path
    command: CompileCommand | None
    includes: list[Path]
    module: IrModule | None
    error: str  # why there is no module, with its file and line
    has_posed: bool = False  # clang defined the macros of the build's compiler in place of its own


class Compilations:
    def __init__(self, tree: SourceTree, progress: Progress) -> None:
        self.tree, self._progress = tree, progress
        self._builtin_headers = builtin_headers(find_clang())
        self._done: dict[Path, list[Compiled]] = {}

    def of(self, paths: Iterable[Path]) -> list[Compiled]:
        """Compiles each file once for every command that it has."""
        wanted = list(paths)
        if new := [path for path in dict.fromkeys(wanted) if path not in self._done]:
            self._progress("compiling the source", len(self._done) / len(self.tree.sources))
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                self._done.update(zip(new, pool.map(self._in_every_way, new), strict=True))
        return [compiled for path in wanted for compiled in self._done[path]]

    def _in_every_way(self, path: Path) -> list[Compiled]:
        commanded = [self._compile(path, command) for command in self.tree.commands.get(path, ())]
        return commanded or [self._compile(path, None)]

    def _compile(self, path: Path, command: CompileCommand | None) -> Compiled:
        """If the branch for the build's compiler is beyond clang, it takes its own."""
        posing = posing_header(command, is_cxx=is_cxx(path)) if command else ""
        compiled = self._compile_with(path, command, posing)
        return self._compile_with(path, command, "") if compiled.error and posing else compiled

    def _compile_with(self, path: Path, command: CompileCommand | None, posing: str) -> Compiled:
        with tempfile.TemporaryDirectory(prefix="callfold-") as name:
            scratch = Path(name)
            (scratch / _POSING).write_text(posing, encoding="utf-8")
            flags, bitcode, messages = self._with_headers(path, command, scratch)
            if not bitcode and (source := in_clangs_dialect(path, messages)):
                (scratch / "cast").write_bytes(source)
                remap = ["-Xclang", "-remap-file", "-Xclang", f"{path};{scratch / 'cast'}"]
                bitcode, messages = _to_bitcode(path, [*flags, *remap], scratch)
            if not bitcode:
                return Compiled(path, command, [], None, self._first_error(path, messages))
            module = _module(path, bitcode)
            return Compiled(path, command, _files_read(scratch), module, "", bool(posing))

    def _with_headers(
        self, path: Path, command: CompileCommand | None, scratch: Path
    ) -> tuple[list[str], bytes, str]:
        """Compiles again for as long as a missing header or builtin can be supplied.

        Returns the flags of the last try, with its bitcode and its messages."""
        flags, generated = self.tree.first_flags(path, command)
        # gcc's own <stdatomic.h> and <immintrin.h> do not suit clang, which has its own.
        flags = [_OF_GCC.sub(lambda _: str(self._builtin_headers), flag) for flag in flags]
        # The command's own -include comes after these, since that header may test the compiler too.
        first = ("-include", str(_PRELUDE), "-include", str(scratch / _POSING))
        flags = [*flags, *FOR_PREPROCESSED] if path.suffix == ".i" else [*first, *flags]
        while True:
            for header, text in generated.items():
                (scratch / Path(header).name).write_text(text, encoding="utf-8")
            all_flags = [*flags, f"-idirafter{self._builtin_headers}", f"-idirafter{scratch}"]
            bitcode, messages = _to_bitcode(path, all_flags, scratch)
            before = len(flags), len(generated)
            if missing := _NOT_FOUND.search(messages):
                self.tree.headers.supply(missing[1], path, flags, generated)
            flags += (flag for flag in without_gcc_builtins(messages) if flag not in flags)
            if before == (len(flags), len(generated)):
                return all_flags, bitcode, messages

    def _first_error(self, path: Path, messages: str) -> str:
        if not (found := _ERROR.search(messages)):
            first_line = messages.strip().partition("\n")[0]
            return f"{self.tree.place(str(path), 1)}: clang cannot compile it: {first_line}"
        advice = "; name its folder with -I" if _NOT_FOUND.match(found[3]) else ""
        return f"{self.tree.place(found[1], int(found[2]))}: {found[3]}{advice}"


def compile_own(path: Path) -> IrModule:
    """Compiles one of callfold's own files."""
    with tempfile.TemporaryDirectory(prefix="callfold-") as scratch:
        bitcode, messages = _to_bitcode(path, [], Path(scratch))
    if not bitcode:
        raise CallfoldError(f"{find_clang()} cannot compile {path}: {messages.strip()}")
    return _module(path, bitcode)


def _to_bitcode(path: Path, flags: Sequence[str | Path], scratch: Path) -> tuple[bytes, str]:
    """Returns the bitcode, which is empty after an error, and clang's messages."""
    listing = ["-Xclang", "-header-include-file", "-Xclang", str(scratch / "includes")]
    done = run_clang([*flags, *_TO_IR, *listing, "-Xclang", "-sys-header-deps", path, "-o", "-"])
    return b"" if done.returncode else done.stdout, os.fsdecode(done.stderr)


def _files_read(scratch: Path) -> list[Path]:
    listing = scratch / "includes"
    names = listing.read_bytes().splitlines() if listing.exists() else []
    return [Path(os.fsdecode(re.sub(rb"\\(.)", rb"\1", name))) for name in dict.fromkeys(names)]


def _module(path: Path, bitcode: bytes) -> IrModule:
    try:
        return IrModule(path, bitcode)
    except RuntimeError as error:
        raise CallfoldError(
            f"cannot read the bitcode of {find_clang()}, which may be too new: {error}. "
            "Name another clang in CALLFOLD_CLANG"
        ) from error
