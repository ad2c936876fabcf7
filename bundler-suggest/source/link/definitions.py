"""Finds the definitions that a name may be linked to, and compiles no more files than it must."""

import re
from collections.abc import Iterable
from pathlib import Path

from callfold.suggest.source.ir.compilation import Compilations, Compiled
from callfold.suggest.source.ir.ir_module import Entity, IrModule, unquoted
from callfold.suggest.source.libraries.library_table import model_of
from callfold.suggest.source.libraries.system_names import is_of_the_system
from callfold.suggest.source.link.mangling import source_word

_OF_THE_HOST = re.compile(r"(\w+_u|sgx_urts)\.h")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](?:.*/)?(.+?)[">]', re.MULTILINE)
_MOST_FILES = 64  # that are worth compiling on the off chance
_LARGE_FILE = 500_000
_PARAMETERS = r"\((?:[^;{}()]|\((?:[^;{}()]|\([^;{}()]*\))*\))*\)"
# After a call comes an operator or a semicolon. After a definition's parameters, neither does.
_MAY_DEFINE = re.compile(rf"[\s)]*{_PARAMETERS}\s*(?:[\w#{{]|:[^:]|\)\s*\()")
_DEFINES = re.compile(rf"\s*{_PARAMETERS}\s*\{{")
_BOUNDARY = re.compile(r"\b")


class Definitions:
    def __init__(self, compilations: Compilations, *, is_host: bool) -> None:
        self._compilations, self._tree, self._is_host = compilations, compilations.tree, is_host
        self.with_entries: set[IrModule] = set()  # the modules that define the analysed calls
        self.compiled_as: dict[IrModule, Compiled] = {}
        self._is_ours: dict[Path, bool] = {}
        self._linked: dict[Path, None] = {}  # the files that alone define something that is reached

    @property
    def _trusts_commands(self) -> bool:
        """Compile commands that do not cover the analysed calls say nothing of what is linked."""
        return all(self.compiled_as[module].command is not None for module in self.with_entries)

    def find(self, name: str, *, is_function: bool) -> list[Entity]:
        """Returns every definition of the IR's `name` among the likeliest files that have one.

        Files that have compile commands are tried before those that have none."""
        word = source_word(unquoted(name))
        mentions = self._mentioning(word)
        attempts = [self._likely(word, mentions)] if is_function else []
        if not model_of(unquoted(name), is_host=self._is_host) and word:
            attempts.append(mentions)
            if len(everywhere := self._all_files()) <= _MOST_FILES:  # a macro may hide the name
                attempts += [list(self._linked), list(filter(self._is_worth_a_try, everywhere))]
        elif not word and len(everywhere := self._all_files()) <= _MOST_FILES:
            small = filter(self._is_worth_a_try, everywhere)
            attempts.append([path for path in small if "operator" in self._tree.text(path)])
        if self._trusts_commands:
            commands = self._tree.commands
            compiled = [[path for path in paths if path in commands] for paths in attempts]
            # A library's function is linked in place of a namesake that no command compiles.
            is_of_library = self.with_entries and self._is_of_library(name)
            attempts = compiled if is_of_library else compiled + attempts
        for paths in attempts:
            if found := self._defined_in(paths, name):
                if len(found) == 1:
                    self._linked[found[0].module.path] = None
                return found
        return []

    def _is_of_library(self, name: str) -> bool:
        plain = unquoted(name)
        return bool(model_of(plain)) or (self._is_host and is_of_the_system(plain))

    def _is_worth_a_try(self, path: Path) -> bool:
        """A huge file is most likely a library of the enclave's, and takes seconds to compile."""
        return not self._is_host or len(self._tree.text(path)) < _LARGE_FILE

    def _defined_in(self, paths: Iterable[Path], name: str) -> list[Entity]:
        entities = (module.entities.get(name) for module in self._modules(paths))
        found = [each for each in entities if each and each.is_defined and not each.is_private]
        found = [each for each in found if not each.is_inline] or found[:1]
        # An enclave is compiled without the system's headers. So where the calls are, a namesake
        # that is compiled with them belongs to the host.
        if self.with_entries and all(map(self._is_freestanding, self.with_entries)):
            return [each for each in found if self._is_freestanding(each.module)] or found
        return found

    def _is_freestanding(self, module: IrModule) -> bool:
        command = self.compiled_as[module].command
        return bool(command and "-nostdinc" in command.flags)

    def _all_files(self) -> list[Path]:
        return list(filter(self._may_be_ours, self._tree.commands or self._tree.sources))

    def _mentioning(self, word: str) -> list[Path]:
        return list(filter(self._may_be_ours, self._tree.mentioning(word)))

    def _likely(self, word: str, paths: list[Path]) -> list[Path]:
        def may_define(path: Path) -> bool:
            pattern = _MAY_DEFINE if self._is_worth_a_try(path) else _DEFINES
            return _find(word, pattern, self._tree.text(path)) >= 0

        return list(filter(may_define, paths))

    def plainly_defining(self, word: str) -> list[Path]:
        """Returns the files whose text has a function of that name, with no macro to hide it."""
        paths = self._mentioning(word)
        return [path for path in paths if _find(word, _DEFINES, self._tree.text(path)) >= 0]

    def may_have_constructors(self) -> list[IrModule]:
        """Returns the modules that may run code when the program starts."""
        return self._modules(self._may_run_at_start())

    def hidden_constructors(self) -> str:
        """Returns the error of a file that is surely linked and may have constructors, or ""."""
        for compiled in self._of(self._may_run_at_start()):
            included = _INCLUDE.findall(self._tree.text(compiled.path))
            if compiled.error and any(name.endswith("_t.h") for name in included):
                return compiled.error
        return ""

    def _may_run_at_start(self) -> list[Path]:
        in_cxx = [path for path in self._all_files() if path.suffix not in (".c", ".i")]
        words = ("constructor", "init_array", "preinit_array", "ctors")
        return [*(path for word in words for path in self._mentioning(word)), *in_cxx]

    def hiding_error(self, name: str) -> str:
        """Returns an error that may have hidden a definition of `name`, or ""."""
        word = source_word(unquoted(name))
        return next((each.error for each in self._of(self._likely(word, self._mentioning(word)))
                     if each.error), "")  # fmt: skip

    def rival(self, name: str, found: list[Entity]) -> str:
        """Returns why the program may be linked to another definition than those found, or ""."""
        word = source_word(unquoted(name))
        place = self._tree.place(*found[0].module.debug.position(found[0].debug_id))
        if all(each.is_weak for each in found):
            return f"{place}: {word} is weak, so a library may replace it"
        if all(self.compiled_as[each.module].command is not None for each in found):
            return ""
        # It may be a stand-in for a test, unless its file also has an ECall.
        if self._is_of_library(name) and self.with_entries.isdisjoint(e.module for e in found):
            return (
                f"{place}: a library defines {word or 'it'} too; "
                "a compile_commands.json would say which is linked"
            )
        if name.startswith("@_Z"):  # its name alone does not tell it from overloads and methods
            return ""
        for compiled in self._of(self._likely(word, self._mentioning(word))):
            text, module = self._tree.text(compiled.path), compiled.module
            if (at := _find(word, _DEFINES, text)) >= 0 and not _has_namesake(module, word, text):
                place = self._tree.place(str(compiled.path), text.count("\n", 0, at) + 1)
                return f"{place}: an #if or an error hides this definition of {word}"
        return ""

    def _may_be_ours(self, path: Path) -> bool:
        """Judges by a file's text, which saves compiling most of the other side."""
        if path not in self._is_ours:
            included = _INCLUDE.findall(self._tree.text(path))
            is_trusted = any(name.endswith("_t.h") for name in included)
            is_host = any(map(_OF_THE_HOST.fullmatch, included))
            commands = self._tree.commands.get(path) if self._is_host else None
            is_trusted |= bool(commands and all("-nostdinc" in each.flags for each in commands))
            is_other = is_trusted and not is_host if self._is_host else is_host and not is_trusted
            self._is_ours[path] = not is_other
        return self._is_ours[path]

    def _of(self, paths: Iterable[Path]) -> list[Compiled]:
        return [each for each in self._compilations.of(paths) if not self.is_other_side(each)]

    def is_other_side(self, compiled: Compiled) -> bool:
        if self._is_host:
            own = filter(self._tree.headers.is_the_programs, compiled.includes)
            return any(path.name.endswith("_t.h") for path in own)
        return any(_OF_THE_HOST.fullmatch(path.name) for path in compiled.includes)

    def _modules(self, paths: Iterable[Path]) -> list[IrModule]:
        found = {each.module: each for each in self._of(paths) if each.module}
        self.compiled_as.update(found)
        return list(found)


def _has_namesake(module: IrModule | None, word: str, text: str) -> bool:
    """Whether clang saw the file's own function of that name. It drops an unused `static` one."""
    if not module:
        return False
    defined = (name for name, entity in module.entities.items() if entity.is_defined)
    is_static = re.search(rf"\bstatic\b[^;{{}}()]*\b{re.escape(word)}\s*\(", text)
    return bool(is_static) or any(source_word(unquoted(name)) == word for name in defined)


def _find(name: str, following: re.Pattern[str], text: str) -> int:
    """Returns where `name` is followed so, or -1. One pattern for both is ten times as slow."""
    at = text.find(name) if name else -1
    while at >= 0 and not (_BOUNDARY.match(text, at) and following.match(text, at + len(name))):
        at = text.find(name, at + 1)
    return at
