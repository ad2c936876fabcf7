"""What the host does anywhere, whether or not an OCall reaches it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields

from callfold.suggest.source.host.host_files import HostFiles
from callfold.suggest.source.host.ir_lines import FunctionText, IrLine, first_use
from callfold.suggest.source.host.watched_memory import WatchedMemory
from callfold.suggest.source.ir.ir_module import Entity, IrModule, unquoted
from callfold.suggest.source.link.mangling import shown_name
from callfold.suggest.source.tree import SourceTree


@dataclass(frozen=True)
class HostSurvey:
    """Each is a reason, or "" if the host never does it."""

    watches_memory: str = ""
    shares_memory: str = ""
    handles_signals: str = ""
    binds_streams: str = ""  # A thread may hold a stream's lock, or have a locale of its own.
    binds_system_calls: str = ""  # The kernel may treat its threads differently.
    binds_arithmetic: str = ""  # A thread may round floats in its own way.
    redirects_streams: str = ""  # Using a stream may run the program's code, or throw.
    streams_to_memory: str = ""  # A stream may lead to the program's memory.


_EVERYTHING = tuple(each.name for each in fields(HostSurvey))
_BY_A_LIBRARY = ("shares_memory", "handles_signals", "binds_system_calls")
_SETS_HANDLER = "signal|sigset|ssignal|bsd_signal|sysv_signal|__sysv_signal"
_BASIC_IOS = "_ZNSt9basic_iosIcSt11char_traitsIcEE"
# What naming one of these functions or variables means, unless `_is_innocent` clears each use.
_MEANINGS = {
    r"mmap(64)?|shmat|remap_file_pages|io_uring_\w+|io_setup|aio_(read|write)(64)?|lio_listio(64)?"
    r"|vmsplice|process_vm_(read|write)v": ("shares_memory",),
    rf"{_SETS_HANDLER}|sigaction|__sigaction|sigvec": ("handles_signals",),
    r"f(try)?lockfile|uselocale|__fsetlocking|_ZNSt8ios_base15sync_with_stdioEb"
    r"|(f?putc|putchar|fputs|fwrite|fflush)_unlocked|__overflow": ("binds_streams",),
    r"unshare|setns|seccomp\w*|prctl|setfs[ug]id|capset|personality|pkey_set|pthread_cancel"
    r"|pthread_(kill|sigqueue|sigmask)|tgkill|sig(procmask|block|setmask|hold)": (
        "binds_system_calls",
    ),
    r"fe(setround|setenv|updateenv|enableexcept|holdexcept|setmode)|llvm\.x86\.sse\.ldmxcsr": (
        "binds_arithmetic",
    ),
    rf"stdout|stderr|fopencookie|register_printf_\w+|_ZNSt8ios_base17register_callback\w+"
    rf"|{_BASIC_IOS}(5rdbufEP|10exceptionsES|3tieEP|5imbue|7copyfmt)\w+"
    r"|_ZNSt8ios_base5imbue\w+": ("redirects_streams",),
    r"fmemopen|open_w?memstream|setv?buf|setbuffer": ("streams_to_memory",),
    r"syscall|dlm?open|dlv?sym|clone": _EVERYTHING,
}
_MAP_TYPE_AND_ANONYMOUS, _PRIVATE_AND_ANONYMOUS = 0x2F, 0x22
_PLAIN_SYSTEM_CALLS = (39, 186, 318)  # These are getpid, gettid and getrandom.
_PLAIN_PRCTL_OPTIONS = (15, 16)  # These set and get the thread's name.
_NO_HANDLER = re.compile(r" (null|inttoptr \(i64 1 to ptr\))$")
_FILLS_WITH_NUMBERS = re.compile(r"llvm\.memset\..*|memset|bzero|sig(empty|fill|add|del)set")
_ENTERS_KERNEL = re.compile(r"syscall|sysenter|\bint\b|call|jmp|\.byte|mxcsr|fldcw|pkru")


def survey_host(files: HostFiles, tree: SourceTree) -> HostSurvey:
    found = {"watches_memory": WatchedMemory(list(files.compiled), tree).reason()}
    reasons = [each for module in files.compiled for each in _reasons(module, tree)]
    for facts, why in (*reasons, (_EVERYTHING, files.missing), (_BY_A_LIBRARY, files.library)):
        found.update({fact: why for fact in facts if not found.get(fact)})
    return HostSurvey(**found)


def _reasons(module: IrModule, tree: SourceTree) -> Iterator[tuple[tuple[str, ...], str]]:
    for entity in module.entities.values():
        name = unquoted(entity.name)
        for pattern, facts in _MEANINGS.items():
            if re.fullmatch(pattern, name) and not (entity.is_defined and not entity.is_inline):
                for place in _doubtful_uses(entity, tree):
                    verb = "uses" if entity.kind == "function" else "may set"
                    yield facts, f"{place}: the host {verb} {_shown(name)}"
        if entity.body and " asm " in module.text[entity.body]:
            for line in FunctionText(entity).lines:
                if line.assembly and _ENTERS_KERNEL.search(re.sub(r"\\0.", " ", line.assembly[0])):
                    yield _EVERYTHING, f"{line.place(tree)}: inline assembly is not modelled"
    if "\nmodule asm " in module.text:
        yield _EVERYTHING, f"{tree.place(str(module.path), 1)}: the file's assembly is not modelled"


def _shown(name: str) -> str:
    method = re.match(rf"{_BASIC_IOS}\d+([a-z]+)", name)
    return f"std::ios::{method[1]}" if method else shown_name(name)


def _doubtful_uses(entity: Entity, tree: SourceTree) -> Iterator[str]:
    module, name = entity.module, unquoted(entity.name)
    for user in module.entities.values():
        if entity.name not in (module.text[user.body] if user.body else user.after):
            continue
        if not user.body:
            if entity in user.mentions():
                yield first_use(entity, tree)
            continue
        text = FunctionText(user)
        for line in text.lines:
            is_named = entity.name in line.values and line.opcode != "load"
            if is_named or (line.callee == name and not _is_innocent(line, text)):
                yield line.place(tree)


def _is_innocent(call: IrLine, text: FunctionText) -> bool:
    """Whether the call's constant arguments rule out what its function is listed for."""
    name, is_second_null = call.callee, call.argument(1).endswith(" null")
    if name in ("mmap", "mmap64"):
        return (call.number(3) or 0) & _MAP_TYPE_AND_ANONYMOUS == _PRIVATE_AND_ANONYMOUS
    if re.fullmatch(_SETS_HANDLER, name):
        return bool(_NO_HANDLER.search(call.argument(1)))
    if name == "sigaction":
        return is_second_null or _holds_only_numbers(text.root(call.value_of(1)), text)
    if name in ("syscall", "prctl"):
        return call.number(0) in (_PLAIN_PRCTL_OPTIONS if name == "prctl" else _PLAIN_SYSTEM_CALLS)
    return name in ("setbuf", "setvbuf", "setbuffer") and is_second_null


def _holds_only_numbers(local: str, text: FunctionText) -> bool:
    """Whether a local `struct sigaction` is given constants alone, none of them a function."""
    return local in text.locals and all(
        (line.opcode in ("store", "getelementptr") and line.values == pointers == pointers[:1])
        or _FILLS_WITH_NUMBERS.fullmatch(line.callee)
        or (line.callee == "sigaction" and pointers == [line.value_of(1)])
        for line, pointers in text.uses(local)
    )
