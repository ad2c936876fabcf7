"""Says whether an OCall's signature allows each rewrite. Each function returns why not, or ""."""

from callfold.edl import Field, Signature
from callfold.store.trace.calls import is_synchronisation

_MAX_STRUCT_BYTES, _MAX_BUFFERS = 256, 6  # as in hotcall/common/mailbox.h


def why_not_copyable(ocall: Signature) -> str:
    """Returns why the runtime cannot copy the OCall's arguments, as every rewrite here needs."""
    if is_synchronisation(ocall.name):
        return "it is the SDK's own synchronisation: threads sleep and wake by it"
    if ocall.switchless:
        return "it is one of Intel's switchless calls already"
    if ocall.allows != ():
        return "it may call back into the enclave"
    if ocall.unknown:
        return f"its arguments are not known: {ocall.unknown}"
    pointers = [p for p in ocall.parameters if p.kind == "pointer"]
    if ocall.size > _MAX_STRUCT_BYTES or len(pointers) > _MAX_BUFFERS:
        return "it has too many arguments"
    return next(filter(None, map(_why_pointer_not_copyable, pointers)), "")


def _why_pointer_not_copyable(p: Field) -> str:
    if not (p.buffer and p.buffer.copied):
        return f"'{p.name}' is a user_check pointer"
    if p.buffer.deep:
        return f"'{p.name}' holds pointers"
    if p.buffer.terminated and p.buffer.size != 1:
        return f"'{p.name}' is a wide string"
    return f"'{p.name}' is always empty" if 0 in (p.buffer.size, p.buffer.count) else ""


def output_buffers(ocall: Signature) -> list[str]:
    return [p.name for p in ocall.parameters if p.buffer and p.buffer.outward]


def why_not_postable(ocall: Signature, *, ignores_result: bool = False) -> str:
    if ocall.result and not ignores_result:
        return "the enclave needs its result"
    if ocall.errno_offset is not None:
        return "the enclave needs its errno"
    return _why_has_output(ocall) or why_not_copyable(ocall)


def why_not_chainable(ocall: Signature) -> str:
    if not (ocall.result and ocall.result.kind in ("int", "uint")):
        return "it does not return an integer"
    return _why_has_output(ocall) or why_not_copyable(ocall)


def why_not_chain_end(ocall: Signature) -> str:
    if not (ocall.result and ocall.result.kind == "int"):
        return "it cannot return -1"
    return why_not_copyable(ocall)


def why_not_answerable(ocall: Signature) -> str:
    if not (ocall.result or output_buffers(ocall)):
        return "it has no answer"
    if ocall.result and ocall.result.kind == "pointer":
        return "it returns an address"
    return why_not_copyable(ocall)


def _why_has_output(ocall: Signature) -> str:
    return "".join(f"the enclave needs its output '{name}'" for name in output_buffers(ocall)[:1])
