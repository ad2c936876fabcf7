"""The enclave as one program: everything that its ECalls can reach, lowered and linked."""

from collections.abc import Callable, Collection
from functools import partial

from clang.cindex import Cursor, LinkageKind, TLSKind

from callfold.suggest.source.aborts import drop_abort_paths
from callfold.suggest.source.builder import is_array
from callfold.suggest.source.code import Block, Function, Op, Symbol, Variable
from callfold.suggest.source.cursors import attributes, initializer, kind_of
from callfold.suggest.source.definitions import Definitions
from callfold.suggest.source.library import DISPATCHERS, is_known
from callfold.suggest.source.schedule import schedule_of
from callfold.suggest.source.statements import Statements
from callfold.suggest.source.tree import SourceTree
from callfold.suggest.source.typetable import TypeTable, UnmodelledError


class Program:
    def __init__(self, tree: SourceTree, ecalls: Collection[str], ocalls: Collection[str]) -> None:
        self.types = TypeTable()
        self.cast_functions: set[str] = set()
        self.has_writing_format = False
        self.functions: list[Function] = []
        self.setup: list[Function] = []  # initializers and constructors
        self.problems: dict[str, None] = {}
        self.unseen = ""  # why there may be code that runs and that is not lowered
        self.undefined: set[Variable] = set()
        self._tree = tree
        self._ocalls = ocalls
        self._definitions = Definitions(tree)
        self._symbols: dict[object, Symbol] = {}
        self._variables: dict[object, Variable] = {}
        self._unlowered: list[Callable[[], None]] = []

        self.ecalls = {
            name: Symbol(name, "") if name in DISPATCHERS else self._exported(name, name, "")
            for name in ecalls
        }
        units = (self._definitions.unit_of(function.cursor) for function in self.functions)
        self._definitions.trusts_commands = all(unit.has_command for unit in units)
        self._lower_all()
        self.setup += map(self._function, self._definitions.constructors())
        self._lower_all()
        drop_abort_paths(self.functions)
        self.schedules = {function: schedule_of(function) for function in self.functions}
        self.starts_threads = "pthread_create" in self._symbols
        details = (op.detail for f in self.functions for op in f.ops if op.kind == "address")
        self.pointed_to = list(dict.fromkeys(d for d in details if isinstance(d, Symbol)))

    def place(self, cursor: Cursor) -> str:
        return self._tree.place(str(cursor.location.file), cursor.location.line)

    def why_missing(self, name: str) -> str:
        if error := self._definitions.broken(name):
            self.problems[error] = None
        return error or f"{name} has no definition in the source"

    def symbol(self, declaration: Cursor) -> Symbol:
        name, own = declaration.spelling, declaration.get_definition()
        ctype = self.types.name(declaration.type)
        if declaration.linkage == LinkageKind.EXTERNAL:
            linked_as = name if is_known(name) else declaration.mangled_name
            symbol = self._exported(name, linked_as, ctype)
            if own is None or any(f.cursor == own for f in symbol.definitions):
                return symbol
        key = self._private_key(declaration)
        if key not in self._symbols:
            definitions = [] if own is None else [self._function(own)]
            self._symbols[key] = Symbol(name, ctype, definitions)
        return self._symbols[key]

    def named(self, name: str, user: Cursor) -> Symbol:
        own = self._definitions.in_unit(name, self._definitions.unit_of(user))
        return self.symbol(own[0]) if len(own) == 1 else self._exported(name, name, "")

    def variable(self, declaration: Cursor) -> Variable:
        is_exported = declaration.linkage == LinkageKind.EXTERNAL
        key = declaration.mangled_name if is_exported else self._private_key(declaration)
        if key in self._variables:
            return self._variables[key]
        name, ctype = declaration.spelling, declaration.type.get_canonical()
        unit = self._definitions.unit_of(declaration)
        found = self._definitions.in_unit(name, unit)
        if declaration.linkage == LinkageKind.NO_LINKAGE:
            found, name = [declaration], f"{declaration.semantic_parent.spelling}::{name}"
        elif is_exported:
            found = self._definitions.variable(name, str(key)) or found
        if any("alias(" in attributes(each) for each in [declaration, *found]):
            raise UnmodelledError(f"the alias {name} is not modelled")
        variable = self._variables[key] = Variable(
            name,
            self.types.name(ctype),
            is_array(ctype),
            is_const=bool(found) and all(map(_is_constant, found)),
            is_global=True,
            is_thread_local=declaration.tls_kind != TLSKind.NONE,
        )
        if not found:
            self.undefined.add(variable)
        for definition in found:
            if kind_of(definition) == "VAR_DECL" and (value := initializer(definition)):
                lower = partial(Statements.lower_initializer, variable=variable, value=value)
                self.setup.append(self._function(definition, lower))
        return variable

    def _private_key(self, declaration: Cursor) -> object:
        first = declaration.canonical
        return self._definitions.unit_of(declaration), first.get_usr(), first.hash

    def _exported(self, name: str, linked_as: str, ctype: str) -> Symbol:
        if linked_as not in self._symbols:
            # An OCall's proxy is generated, and its namesake in the tree is the untrusted side's.
            is_ocall = name in self._ocalls and name == linked_as
            found = [] if is_ocall else self._definitions.function(name, linked_as)
            definitions = list(map(self._function, found))
            if found and (why := self._definitions.rival(name, found)):
                self.problems[why] = None
                definitions.append(_unknown(Function(name, found[0]), why))
                self.functions.append(definitions[-1])
            self._symbols[linked_as] = Symbol(name, "", definitions, is_ocall)
        symbol = self._symbols[linked_as]
        if ctype and symbol.type not in ("", ctype):
            self.cast_functions.update((ctype, symbol.type))
        symbol.type = symbol.type or ctype
        return symbol

    def _function(
        self, definition: Cursor, lower: Callable[[Statements], None] = Statements.lower_body
    ) -> Function:
        function = Function(definition.spelling, definition)
        self.functions.append(function)
        self._unlowered.append(partial(self._lower, function, lower))
        return function

    def _lower_all(self) -> None:
        while self._unlowered:
            self._unlowered.pop()()

    def _lower(self, function: Function, lower: Callable[[Statements], None]) -> None:
        if self._definitions.unit_of(function.cursor).is_cxx:
            self.unseen = "the constructors of C++ globals are not modelled"
        if why := self._definitions.doubt(function.cursor):
            self.problems[why] = None
        else:
            statements = Statements(function, self)
            try:
                lower(statements)
            except UnmodelledError as error:
                why = f"{self.place(statements.at)}: {error}"
            except (ValueError, LookupError):  # the binding's word for a kind that it lacks
                why = f"{self.place(statements.at)}: this code is not modelled"
            except RecursionError:
                why = f"{self.place(function.cursor)}: {function.name} is nested too deeply"
        if why:
            _unknown(function, why)
        function.promote()


def _unknown(function: Function, why: str) -> Function:
    function.exit = Block()
    unknown = Op("unknown", 0, (), "", why, function.cursor)
    function.blocks = [Block([unknown], [function.exit]), function.exit]
    return function


def _is_constant(definition: Cursor) -> bool:
    ctype = definition.type.get_canonical()
    while is_array(ctype) and not ctype.is_const_qualified():
        ctype = ctype.get_array_element_type()
    return bool(ctype.is_const_qualified())
