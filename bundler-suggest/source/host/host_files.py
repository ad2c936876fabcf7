"""Finds the files that make up the host, in a tree that may also hold the enclave."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from callfold.edl import Layout
from callfold.paths import read_text
from callfold.suggest.source.host.ir_lines import first_use, users_functions
from callfold.suggest.source.ir.compilation import Compilations, Compiled
from callfold.suggest.source.ir.ir_module import Entity, IrModule, unquoted
from callfold.suggest.source.ir.operations import Routine
from callfold.suggest.source.libraries.system_names import is_of_the_system
from callfold.suggest.source.link.build_macros import BuildMacros
from callfold.suggest.source.link.definitions import Definitions
from callfold.suggest.source.link.mangling import shown_name, source_word
from callfold.suggest.source.tree import is_cxx

_INCLUDE = r'#[ \t]*include[ \t]*["<](?:.*/)?'
_SURELY_HOST = re.compile(rf'{_INCLUDE}(?:\w+_u|sgx_urts)\.h[">]')
_SURELY_TRUSTED = re.compile(rf'{_INCLUDE}(?:\w+_t|sgx_(?:trts|thread|tseal|spinlock))\.h[">]')
_MAIN = re.compile(r"main\s*\([^;{}]*\)[^;{}()]*\{")
_MAY_RUN_AT_START = re.compile(
    r"(?:__attribute(?:__)?\s*\([^;{]*|gnu\w*::_*)(?:con|de)structor|(?:init|fini)_array|\.ctors"
)
_SMALL_FILE, _FEW_FILES = 100_000, 32  # Such files are compiled on the off chance.
# OpenSSL's ciphers, digests and random numbers only compute.
_OF_OPENSSL = re.compile(r"(?:EVP|RAND|HMAC|AES|SHA\d*|MD5|BN|ERR|CRYPTO|OPENSSL)(?:_\w+)?")


class HostFiles:
    """The files with `main` or a header of the host's, and all that these may be linked to."""

    def __init__(self, compilations: Compilations, layout: Layout, known: Iterable[Path]) -> None:
        """`known` are files that the OCalls were found to reach."""
        self._compilations, self._tree, self._layout = compilations, compilations.tree, layout
        self._definitions = Definitions(compilations, is_host=True)
        self.compiled: dict[IrModule, Compiled] = {}
        self.missing = ""  # It says why some of the host's own code was not seen.
        self.library = ""  # It says where the host calls a library of which nothing is known.
        tree = self._tree
        mentioning = self._candidates(tree.mentioning("main"))
        with_main = [path for path in mentioning if _MAIN.search(tree.text(path))]
        # Compile commands say what is built, but only if they cover the host.
        self._is_commanded = any(path in tree.commands for path in with_main)
        with_header = (path for path in tree.sources if _SURELY_HOST.search(tree.text(path)))
        self._add([*known, *self._built([*with_main, *with_header])])
        self._add_constructors()
        self._add_what_is_named()
        if not self._has_main():
            self._miss("the source has no host with a main function")
        self._check_macros()

    def paths(self) -> tuple[Path, ...]:
        """Returns its headers and its sources, which may lie outside the tree."""
        compiled = self.compiled.values()
        sources = {each.path for each in compiled if not each.path.stem.endswith("_u")}
        headers = self._tree.own_files(path for each in compiled for path in each.includes)
        return tuple(sorted(sources.union(headers)))

    def _miss(self, why: str) -> None:
        self.missing = self.missing or why

    def _has_main(self) -> bool:
        return any(
            each.is_defined for module in self.compiled if (each := module.entities.get("@main"))
        )

    def _candidates(self, paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            commands, text = self._tree.commands.get(path), self._tree.text(path)
            is_freestanding = commands and all("-nostdinc" in each.flags for each in commands)
            if not (is_freestanding or _SURELY_TRUSTED.search(text)) or _SURELY_HOST.search(text):
                yield path

    def _built(self, paths: Iterable[Path]) -> list[Path]:
        """Returns those that may be built into the host."""
        built = (path for path in paths if path in self._tree.commands or not self._is_commanded)
        return list(self._candidates(built))

    def _of_host(self, paths: Iterable[Path]) -> Iterator[Compiled]:
        for compiled in self._compilations.of(dict.fromkeys(paths)):
            is_freestanding = compiled.command and "-nostdinc" in compiled.command.flags
            is_host = any(path.name.endswith("_u.h") for path in compiled.includes)
            if is_host or not (is_freestanding or self._definitions.is_other_side(compiled)):
                yield compiled

    def _add(self, paths: Iterable[Path]) -> None:
        for compiled in self._of_host(paths):
            if compiled.module:
                self.compiled[compiled.module] = compiled
            else:
                self._miss(compiled.error)

    def _add_constructors(self) -> None:
        """A file that only runs code at the start is named by no other."""
        tree, added = self._tree, {each.path for each in self.compiled.values()}
        left = [path for path in self._built(tree.sources) if path not in added]
        likely = [p for p in left if is_cxx(p) or _MAY_RUN_AT_START.search(tree.text(p))]
        small = [path for path in left if len(tree.text(path)) < _SMALL_FILE]
        for compiled in self._of_host([*likely, *(small if len(small) <= _FEW_FILES else ())]):
            module = compiled.module
            if module and (module.constructors() or "@llvm.global_dtors" in module.entities):
                self.compiled[module] = compiled
            elif not module and compiled.path in likely:
                self._miss(compiled.error)

    def _add_what_is_named(self) -> None:
        self._definitions.compiled_as.update(self.compiled)
        self._definitions.with_entries = set(self.compiled)
        modules, sought = list(self.compiled), set[str]()
        for module in modules:
            for entity in module.entities.values():
                if (entity.is_weak or not entity.is_defined) and entity.name not in sought:
                    sought.add(entity.name)
                    self._add(self._files_defining(entity))
            modules += [each for each in self.compiled if each not in modules]

    def _files_defining(self, entity: Entity) -> list[Path]:
        name = unquoted(entity.name)
        namesakes = filter(None, (module.entities.get(entity.name) for module in self.compiled))
        is_found = any(e.is_defined and not (e.is_private or e.is_weak) for e in namesakes)
        if is_found or name in self._layout.by_name:
            return []
        if is_of_the_system(name):  # The host may still have a function of that name.
            return self._built(self._definitions.plainly_defining(source_word(name)))
        is_declared_outside = self._is_declared_outside(entity)
        if is_declared_outside and _OF_OPENSSL.fullmatch(name):
            return []
        found = self._definitions.find(entity.name, is_function=entity.kind == "function")
        if not (found or entity.is_defined):
            place = first_use(entity, self._tree)
            why = f"{place}: {shown_name(name)} has no definition in the source"
            if is_declared_outside:
                self.library = self.library or why
            else:
                self._miss(self._definitions.hiding_error(entity.name) or why)
        return [each.module.path for each in found]

    def _is_declared_outside(self, entity: Entity) -> bool:
        """Whether an installed header declares it, so that it belongs to a library."""
        debug, is_the_programs = entity.module.debug, self._tree.headers.is_the_programs
        if entity.debug_id:
            return not is_the_programs(Path(debug.position(entity.debug_id)[0]))
        word = source_word(unquoted(entity.name))
        headers = (p for p in self.compiled[entity.module].includes if not is_the_programs(p))
        texts = (read_text(path) for path in headers if path.is_file())
        return bool(word) and any(re.search(rf"\b{re.escape(word)}\s*[(;]", each) for each in texts)

    def _check_macros(self) -> None:
        macros = BuildMacros(self._tree)
        for module, compiled in self.compiled.items():
            for entity in users_functions(module, self._tree):
                name = module.debug.name(entity.debug_id) or unquoted(entity.name)
                self._miss(macros.doubt(Routine(name, entity), compiled))
        self._miss(macros.compiler_doubt)
