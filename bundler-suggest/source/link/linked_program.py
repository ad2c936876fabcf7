"""One side of the program, with everything that its calls can reach lowered and linked."""

import re
from collections.abc import Callable, Collection
from functools import cached_property, partial
from pathlib import Path

from callfold.suggest.source.ir.compilation import Compilations, compile_own
from callfold.suggest.source.ir.initializers import InitialValue
from callfold.suggest.source.ir.ir_module import Entity, IrModule, unquoted
from callfold.suggest.source.ir.ir_types import BYTE, Record, array, plain_name
from callfold.suggest.source.ir.lowering import Lowering, make_unknown
from callfold.suggest.source.ir.operations import Op, Routine, Symbol, Variable
from callfold.suggest.source.ir.simplify import simplify
from callfold.suggest.source.ir.tokens import UnmodelledError
from callfold.suggest.source.libraries.library_table import (
    DISPATCHERS,
    is_constant_data,
    model_of,
    stream_model,
)
from callfold.suggest.source.link.aborts import drop_abort_paths, spread_failures
from callfold.suggest.source.link.build_macros import BuildMacros
from callfold.suggest.source.link.definitions import Definitions
from callfold.suggest.source.link.mangling import shown_name
from callfold.suggest.source.link.reach import pointed_to
from callfold.suggest.source.link.unused_results import unused_results

_STAND_INS = Path(__file__).parents[1] / "libraries" / "stand_ins.c"
_HAS_STAND_IN = re.compile(r"@_ZSt\d+_Rb_tree_\w+|@_ZNSt8__detail15_List_node_base\w+")
# The intrinsics that clang makes of these calls are shown under the names that the source has.
_SHOWN_AS = {"llvm.trap": "__builtin_trap"}


class LinkedProgram:
    def __init__(
        self,
        compilations: Compilations,
        entries: Collection[str],
        exits: Collection[str],
        *,
        is_host: bool = False,
    ) -> None:
        """`entries` are the ECalls and `exits` the OCalls, or the reverse for a host."""
        self.is_host = is_host
        self.routines: list[Routine] = []
        self.constructors: list[Routine] = []
        self.problems: dict[str, None] = {}
        self._tree, self._exits = compilations.tree, exits
        self._definitions = Definitions(compilations, is_host=is_host)
        self._macros = BuildMacros(self._tree)
        self._resolved: dict[Entity | str, Variable | Symbol] = {}
        self._unlowered: list[Callable[[], None]] = []

        self.entries = {
            name: Symbol(name) if name in DISPATCHERS else self._exported_function(f"@{name}")
            for name in entries
        }
        self._definitions.with_entries = self.modules
        self._lower_all()
        if not is_host:  # all of a host's globals may hold anything, whatever these do
            self._link_constructors()
        self.hidden_constructors = "" if is_host else self._definitions.hidden_constructors()
        self.unused_results: frozenset[str] = frozenset()
        if not (is_host or self.hidden_constructors or self.compiler_doubt):
            self.unused_results = unused_results(self.routines, self.entries.values())
        spread_failures(self.routines)
        if not is_host:  # what a host does on its way to an abort stays in its files
            drop_abort_paths(self.routines)

    @property
    def modules(self) -> set[IrModule]:
        variables = (each for each in self._resolved.values() if isinstance(each, Variable))
        entities = [entity for variable in variables for entity in variable.definitions]
        return {entity.module for entity in (*entities, *(r.entity for r in self.routines))}

    @property
    def compiler_doubt(self) -> str:
        """Why the build's compiler may see other code than clang did, or ""."""
        return self._macros.compiler_doubt

    @cached_property
    def conversions(self) -> set[str]:
        """The letters that end a printf conversion in any of the program's strings."""
        strings = (s for module in self.modules for s in re.findall(r' c"(.*?)"', module.text))
        formats = " ".join(strings).replace("%%", "")
        return set(re.findall(r"%[-+ #\d.*$'hlLqjzt]*([A-Za-z])", formats))

    @cached_property
    def pointed_to(self) -> list[Symbol]:
        return pointed_to(self.routines)

    @cached_property
    def _structs_in_unions(self) -> set[str]:
        return {name for module in self.modules for name in module.debug.structs_in_unions()}

    def is_in_union(self, whole: Record) -> bool:
        """Whether a union holds the struct, or one of the same name, so that its bytes may also be
        used as another type."""
        return plain_name(whole) in self._structs_in_unions

    def has(self, name: str) -> bool:
        """Whether the code that is reached uses a function or a variable of that name."""
        return f"@{name}" in self._resolved

    def already_resolved(self, entity: Entity) -> Variable | Symbol | None:
        return self._resolved.get(entity if entity.is_private else entity.name)

    def files(self) -> tuple[Path, ...]:
        """Returns the tree's files that its code comes from, with their headers."""
        compiled = filter(None, map(self._definitions.compiled_as.get, self.modules))
        return self._tree.own_files(p for each in compiled for p in (each.path, *each.includes))

    def place(self, op: Op) -> str:
        return self._tree.place(*op.routine.entity.module.debug.position(op.debug_id))

    def is_users(self, routine: Routine) -> bool:
        """Whether the routine is the user's own code, and not that of a library's header."""
        entity = routine.entity
        file, _ = entity.module.debug.position(entity.debug_id)
        return bool(file) and self._tree.headers.is_the_programs(Path(file))

    def why_missing(self, name: str) -> str:
        if error := self._definitions.hiding_error(f"@{name}"):
            self.problems[error] = None
        return error or f"{shown_name(name)} has no definition in the source"

    def library_symbol(self, name: str) -> Symbol:
        symbol = self._resolved.setdefault(name, Symbol(name))
        assert isinstance(symbol, Symbol)
        return symbol

    def resolve(self, entity: Entity) -> Variable | Symbol:
        """Returns the function or the variable that a module's name stands for."""
        if known := self.already_resolved(entity):
            if isinstance(known, Variable) and entity.is_defined and not entity.is_inline:
                self._define(known, entity)
            return known
        key = entity if entity.is_private else entity.name
        if entity.kind == "ifunc":
            raise UnmodelledError(f"the ifunc {unquoted(entity.name)} is not modelled")
        if entity.kind == "alias":
            self._resolved[key] = self._aliased(entity)
        elif entity.kind != "function":
            self._resolved[key] = self._variable(entity)
        elif entity.name.startswith("@llvm."):
            name, is_pure = unquoted(entity.name), "memory(none)" in entity.attributes
            self._resolved[key] = Symbol(_SHOWN_AS.get(name, name), is_pure=is_pure)
        elif (
            self.is_host
            and (entity.is_inline or not entity.is_defined)
            and stream_model(unquoted(entity.name))
        ):
            self._resolved[key] = Symbol(unquoted(entity.name), is_hosts=True)
        elif entity.is_defined and (entity.is_private or entity.is_inline):
            self._resolved[key] = Symbol(unquoted(entity.name), [self._routine(entity)])
        else:
            return self._exported_function(entity.name, entity if entity.is_defined else None)
        return self._resolved[key]

    def _aliased(self, alias: Entity) -> Variable | Symbol:
        targets = alias.mentions()
        if len(targets) != 1 or "getelementptr" in alias.after or alias.is_weak:
            raise UnmodelledError(f"the alias {unquoted(alias.name)} is not modelled")
        return self.resolve(targets[0])

    def _exported_function(self, name: str, own: Entity | None = None) -> Symbol:
        """Returns the symbol of an exported function, and finds its definitions on the first call.

        If the file that uses the name also defines it, `own` is that definition. Unless it is weak,
        the linker must take it, so no other file is searched."""
        if name not in self._resolved:
            # A proxy is generated, and its namesake in the tree belongs to the other side.
            symbol = self._resolved[name] = Symbol(
                unquoted(name), leaves_side=name[1:] in self._exits, is_hosts=self.is_host
            )
            if not symbol.leaves_side:
                self._add_definitions(symbol, name, own)
        resolved = self._resolved[name]
        if not isinstance(resolved, Symbol):
            raise UnmodelledError(f"{unquoted(name)} is both a function and a variable")
        return resolved

    def _add_definitions(self, symbol: Symbol, name: str, own: Entity | None) -> None:
        if _HAS_STAND_IN.fullmatch(name) and name in self._stand_ins.entities:
            symbol.definitions.append(self._routine(self._stand_ins.entities[name]))
            return
        found = [own] if own and not own.is_weak else self._definitions.find(name, is_function=True)
        for entity in found:
            (target,) = entity.mentions() if entity.kind == "alias" else [entity]
            if target.body:
                symbol.definitions.append(self._routine(target))
        may_have_rival = (found and found != [own]) or (own and own.is_weak)
        if found and may_have_rival and (why := self._definitions.rival(name, found)):
            self.problems[why] = None
            symbol.definitions.append(rival := Routine(symbol.name, found[0]))
            self.routines.append(rival)
            make_unknown(rival, why)

    @cached_property
    def _stand_ins(self) -> IrModule:
        return compile_own(_STAND_INS)

    def _variable(self, entity: Entity) -> Variable:
        name = unquoted(entity.name)
        if not entity.is_defined and is_constant_data(name):
            return Variable(name, array(BYTE, 0), is_global=True, is_constant=True)
        found = [entity] if entity.is_defined else []
        if not entity.is_defined or entity.is_weak or "common" in entity.keywords:
            found += self._definitions.find(entity.name, is_function=False)
        if any(each.kind == "alias" for each in found):
            raise UnmodelledError(f"the alias {name} is not modelled")
        first = found[0] if found else entity
        types = [each.module.tokens(each.after).type() for each in found or [entity]]
        variable = Variable(
            first.module.debug.name(first.debug_id) or name,
            max(types, key=lambda each: each.size),
            is_global=True,
            is_constant=bool(found) and all(each.kind == "constant" for each in found),
            is_thread_local="thread_local" in entity.keywords,
        )
        for each in found:
            self._define(variable, each)
        return variable

    def _define(self, variable: Variable, entity: Entity) -> None:
        if entity in variable.definitions:
            return
        variable.definitions.append(entity)
        if entity.mentions():
            variable.initializers.append(routine := Routine(variable.name, entity))
            self.routines.append(routine)
            self._unlowered.append(partial(self._lower_initializer, routine, variable))
        else:
            tokens = entity.module.tokens(entity.after)
            tokens.type()
            variable.has_numbers |= tokens.peek() not in ("zeroinitializer", "null", "0")

    def _routine(self, entity: Entity) -> Routine:
        name = entity.module.debug.name(entity.debug_id) or unquoted(entity.name)
        self.routines.append(routine := Routine(name, entity))
        self._unlowered.append(partial(self._lower_function, routine))
        return routine

    def _lower_all(self) -> None:
        while self._unlowered:
            self._unlowered.pop()()

    def _lower_initializer(self, routine: Routine, variable: Variable) -> None:
        try:
            InitialValue(routine, self).lower(variable)
        except UnmodelledError as error:
            make_unknown(routine, f"{self.place(routine.start())}: {error}")

    def _lower_function(self, routine: Routine) -> None:
        compiled = self._definitions.compiled_as.get(routine.entity.module)
        why = self._macros.doubt(routine, compiled) if compiled and self.is_users(routine) else ""
        if why:
            self.problems[why] = None
            make_unknown(routine, why)
            return
        lowering = Lowering(routine, self)
        try:
            lowering.lower()
            simplify(routine)
            return
        except UnmodelledError as error:
            why = str(error)
        except (ValueError, LookupError):  # the IR has a form that the parser does not know
            why = "this code is not modelled"
        place = self.place(Op("unknown", 0, (), why, routine, lowering.debug_id))
        make_unknown(routine, f"{place}: {why}")

    def _link_constructors(self) -> None:
        """Adds the constructors of each module that is linked.

        A file that only registers itself at the start is reached in no other way."""
        left = dict.fromkeys([*self.modules, *self._definitions.may_have_constructors()])
        while linked := [module for module in left if self._is_linked(module)]:
            for module in sorted(linked, key=lambda module: module.path):
                del left[module]
                self.constructors += map(self._routine, module.constructors())
            self._lower_all()

    def _is_linked(self, module: IrModule) -> bool:
        """Whether the module is linked, or its constructors lead to what a linked one defines."""
        linked = self.modules
        waiting, seen = module.constructors(), set[Entity]()
        while waiting and module not in linked:
            if (entity := waiting.pop()) in seen:
                continue
            seen.add(entity)
            is_own_copy = entity.is_private or (entity.is_inline and entity.kind != "global")
            namesakes = (other.entities.get(entity.name) for other in linked)
            if not is_own_copy and any(each and each.is_defined for each in namesakes):
                return True
            name, is_function = unquoted(entity.name), entity.kind == "function"
            if entity.is_defined:
                waiting += entity.mentions()
            elif not (model_of(name) or is_constant_data(name) or name.startswith("llvm.")):
                waiting += self._definitions.find(entity.name, is_function=is_function)
        return module in linked
