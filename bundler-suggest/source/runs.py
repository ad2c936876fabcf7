"""Runs every ECall, again and again, until none teaches the others anything about aliasing."""

from callfold.edl import Field, Layout, Signature
from callfold.progress import Progress
from callfold.suggest.source.code import Function
from callfold.suggest.source.interpreter import Interpreter, TooLargeError
from callfold.suggest.source.library import DISPATCHERS
from callfold.suggest.source.program import Program
from callfold.suggest.source.sharing import Sharing
from callfold.suggest.source.targets import NUMBERS, Key, Kind, Reach, Root, Target, Values
from callfold.suggest.source.typetable import is_pointer, is_record, is_struct


def run_all(
    program: Program, layout: Layout, progress: Progress
) -> tuple[dict[str, Interpreter], Sharing]:
    sharing = Sharing(program.types)
    sharing.unseen = program.unseen
    runs: dict[str, Interpreter] = {}
    entries: list[Signature | None] = [None, *layout.ecalls]
    versions: dict[Signature | None, object] = {}
    while stale := [call for call in entries if versions.get(call) != sharing.version]:
        for index, call in enumerate(stale):
            progress("following the ECalls", index / len(stale))
            versions[call] = sharing.version
            run = Interpreter(program, layout, sharing)
            if not _finishes(run, call):
                entries.remove(call)
            if call:
                runs[call.name] = run
            if "unknown" in run.reasons and not (call and call.name in DISPATCHERS):
                sharing.unseen = sharing.unseen or run.reasons["unknown"]
                sharing.has_unseen_pointers |= bool(call and user_check_pointers(call))
    return runs, sharing


def user_check_pointers(call: Signature) -> list[Field]:
    pointers = (p for p in call.parameters if p.kind == "pointer")
    return [p for p in pointers if not (p.buffer and p.buffer.copied)]


def _finishes(run: Interpreter, call: Signature | None) -> bool:
    """`call` is None for what runs when the enclave starts."""
    program = run.program
    functions = program.ecalls[call.name].definitions if call else program.setup
    if call and (call.unknown or not functions):
        run.reasons["unknown"] = call.unknown or program.why_missing(call.name)
        return False
    for function in functions:
        if call and function.blocks[0].aborts:
            run.note("unknown", function.cursor, f"{call.name} always aborts")
    try:
        run.run([(each, _arguments(run, call, each) if call else []) for each in functions])
    except (TooLargeError, RecursionError):
        run.note("unknown", functions[0].cursor, "it reaches too much code to follow")
        run.sharing.has_unseen_pointers |= bool(run.foreign)
        return False
    return True


def _arguments(run: Interpreter, call: Signature, function: Function) -> list[Values]:
    types = function.parameter_types
    if len(types) != len(call.parameters):
        if not any(op.kind == "unknown" for op in function.ops):
            run.note("unknown", function.cursor, "its parameters are not those of the EDL")
        return []
    return [_argument(run, *each) for each in zip(call.parameters, types, strict=True)]


def _argument(run: Interpreter, parameter: Field, ctype: str) -> Values:
    name = parameter.name
    if is_record(ctype):
        return frozenset([Target(Root(Kind.BUFFER, name, ctype), ctype)])
    if not is_pointer(ctype):
        return frozenset([Key(name)]) if ctype.startswith("i") else NUMBERS
    pointee = ctype[:-1]
    if parameter.buffer is None:
        typed = pointee if is_struct(pointee) else ""
        return frozenset([Target(run.host_root(name), typed, key=Key(name, typed))])
    pointee = "i1" if pointee == "void" else pointee
    root = Root(Kind.BUFFER, name, pointee)
    if not parameter.buffer.copied:
        run.borrowed.add(root)
    return frozenset([Target(root, pointee, reach=Reach.MANY)])
