"""Finds the file of an enclave that was created before the tracer attached."""

from contextlib import suppress

from callfold.errors import CallfoldError
from callfold.tracer.elf.binary import Binary, mentions
from callfold.tracer.process.maps import Module, loaded_modules

SIMULATED_IMAGE = "callfold_sim_image"  # what an enclave exports for the embedded simulator


def only_enclave_file(pid: int) -> str:
    """Returns the path of the process's enclave file, or "" unless exactly one is mapped. The
    simulator keeps the file mapped; the SDK does not."""
    with suppress(CallfoldError):
        found = list(filter(_may_be_enclave, loaded_modules(pid)))
        if len(found) == 1 and found[0].readable_path == found[0].path:
            return found[0].path
    return ""


def _may_be_enclave(module: Module) -> bool:
    if module.deleted:
        return True
    path = module.readable_path
    binary = Binary.open(path) if mentions(path, SIMULATED_IMAGE.encode()) else None
    return bool(binary and SIMULATED_IMAGE in binary.addresses)
