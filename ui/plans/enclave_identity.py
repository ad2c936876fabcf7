"""Ties a plan to the enclave that it was made for, and recognises that enclave later.

A plan holds up to three digests of its enclave, which are tried in this order: that of the file,
that of the loaded image, and that of the code, which still matches after the enclave has been
linked differently. A plan without digests applies if the enclave's symbols name every ECall.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

from callfold.edl import Layout
from callfold.edl.model import ENTRY_ECALL
from callfold.errors import CallfoldError
from callfold.paths import file_digest
from callfold.predict.coverage import only_enclaves
from callfold.store import Enclave, Plan, Trace
from callfold.store.plan.plan import UNKNOWN_ENCLAVE
from callfold.tracer.elf.binary import Binary
from callfold.tracer.elf.operands import UnreadableError
from callfold.tracer.identity.digests import code_digest, image_digest
from callfold.tracer.interface import edl_fit
from callfold.tracer.interface.bridges import default_on_error, ecall_names

_AGAIN = "record it, and make a new plan"
_IF_YOURS = f"if you want it folded, {_AGAIN}"
_NAME_IT = "name its file with `callfold suggest --enclave FILE`"


def with_identity(
    plan: Plan, trace: Trace, named: Path | None, note: Callable[[str], None]
) -> Plan:
    """Returns the plan with its enclave's digests added.

    `named` is the file that the user gave with `--enclave`. Without it, the trace says which file
    to read. If that is not possible, a note says what this means for the plan.
    """
    assert plan.layout
    if named:
        if not (binary := _load(str(named))):
            raise CallfoldError(f"cannot read an enclave from {named}")
        if problem := edl_fit.mismatch(plan.layout, "", None, str(named)):
            raise CallfoldError(f"{named} is not the traced enclave: {problem}")
        return _with_digests(plan, binary, note)
    described = [enclave for enclave in trace.enclaves if _has_interface(enclave, plan)]
    paths = [enclave.path for enclave in described if enclave.digest in plan.enclaves]
    if not paths:
        note(f"`run` will not apply this plan, since the enclave's file is not known: {_NAME_IT}")
        return plan
    binaries = (binary for path in dict.fromkeys(paths) if (binary := _load(path)))
    binary = next((each for each in binaries if _file_digest(each) in plan.enclaves), None)
    if any(enclave.digest not in plan.enclaves for enclave in described):
        if not (binary and _names_every_ecall(str(binary.path), plan.layout)):
            note(f"several enclaves fit the EDL, and no symbols show that it is for {paths[0]}")
            note(f"`run` will not apply this plan until you {_NAME_IT}")
            return replace(plan, enclaves=(UNKNOWN_ENCLAVE,))
        note(f"several enclaves have this interface: the plan is for the busiest, {paths[0]}")
    if not binary:
        note(f"{paths[0]} is not the traced file any more: the plan applies only to that very file")
        return plan
    return _with_digests(plan, binary, note)


def why_not_for(plan: Plan, path: str) -> str | None:
    """Returns why the plan must not apply to this enclave file and what to do, or else None."""
    assert plan.layout
    if not (plan.enclaves or plan.image_digest or plan.code_digest):
        if _names_every_ecall(path, plan.layout):
            return None
        return (
            "the plan has no digests, and the enclave's symbols do not name its ECalls; "
            "put the file's SHA-256 into the plan's `enclaves`"
        )
    if plan.enclaves == (UNKNOWN_ENCLAVE,):
        return f"the plan does not say which enclave it is for; {_NAME_IT}"
    if file_digest(Path(path)) in plan.enclaves:
        if len(set(plan.enclaves)) == 1 or _names_every_ecall(path, plan.layout):
            return None
        return (
            "the plan lists several files, and no symbols show that it is for this one; "
            "leave only the right digest in its `enclaves`"
        )
    if not (plan.image_digest or plan.code_digest):
        return f"the plan knows its enclave only by a file, and this is another; {_AGAIN}"
    return _why_other_code(plan, path)


def traced_part(trace: Trace, plan: Plan) -> Trace:
    """Drops the enclaves that have the plan's interface but are not the plan's own file.

    If no enclave of the trace is the plan's own, the trace is returned whole.
    """
    if not any(enclave.digest in plan.enclaves for enclave in trace.enclaves):
        return trace
    return only_enclaves(trace, lambda e: e.digest in plan.enclaves or not _has_interface(e, plan))


def replayable_part(trace: Trace, plan: Plan, note: Callable[[str], None]) -> Trace:
    """Drops the enclaves whose current files the plan does not apply to. Raises if that is all."""
    paths = dict.fromkeys(e.path for e in trace.enclaves if _has_interface(e, plan))
    refusals = {
        path: f"{path} is not replayed: {why}"
        for path in paths
        if Path(path).is_file() and (why := why_not_for(plan, path))
    }
    if refusals and len(refusals) == len(paths):
        raise CallfoldError("; ".join(refusals.values()))
    for refusal in refusals.values():
        note(refusal)
    return only_enclaves(trace, lambda enclave: enclave.path not in refusals)


def _why_other_code(plan: Plan, path: str) -> str | None:
    if not (binary := _load(path)):
        return "its file cannot be read; make it readable"
    if image_digest(binary) == plan.image_digest:
        return None
    if not plan.code_digest:
        return f"it is not the traced enclave; {_IF_YOURS}"
    try:
        if _code_digest(binary) == plan.code_digest:
            return None
    except UnreadableError as error:
        return f"it is not the traced enclave, or cannot be shown to be: {error}; {_IF_YOURS}"
    return f"its code or data is not what the plan was made for; {_AGAIN}"


def _with_digests(plan: Plan, binary: Binary, note: Callable[[str], None]) -> Plan:
    plan = replace(plan, enclaves=(_file_digest(binary),), image_digest=image_digest(binary))
    try:
        return replace(plan, code_digest=_code_digest(binary))
    except UnreadableError as error:
        note(f"the plan will not apply to {binary.path} once that is linked differently: {error}")
        return plan


def _code_digest(binary: Binary) -> str:
    try:
        return code_digest(binary)
    except UnreadableError:
        raise
    except Exception as error:  # Parsing a damaged file can raise any exception.
        raise UnreadableError("its symbols or relocations are damaged") from error


@default_on_error(lambda: cast("Binary | None", None))
def _load(path: str) -> Binary | None:
    """Loads an enclave's file, or returns None if it cannot be read.

    A trace may name anything, such as a device that never ends. `file_digest` refuses those.
    """
    return Binary.load(path) if file_digest(Path(path)) else None


def _file_digest(binary: Binary) -> str:
    return hashlib.sha256(binary.data).hexdigest()


def _has_interface(enclave: Enclave, plan: Plan) -> bool:
    return bool(enclave.layout and enclave.layout.digest == plan.interface)


def _names_every_ecall(path: str, layout: Layout) -> bool:
    """Returns whether the file's symbols name each ECall of the layout, at the right id."""
    found = dict(enumerate(ecall_names(path)))
    own = [(n, call.name) for n, call in enumerate(layout.ecalls) if call.name != ENTRY_ECALL]
    return bool(found) and all(name in found.get(number, ()) for number, name in own)
