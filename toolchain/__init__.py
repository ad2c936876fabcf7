"""Builds an enclave and its program on either backend: Intel's SDK, or the embedded simulator."""

from callfold.toolchain.backend import Backend, EnclaveSpec
from callfold.toolchain.build_steps import BuiltEnclave, build_app, build_enclave, select_backend
from callfold.toolchain.calibration import (
    Calibration,
    load_calibration,
    run_calibration,
    save_calibration,
)
from callfold.toolchain.runtime_library import install_runtime

__all__ = [
    "Backend",
    "BuiltEnclave",
    "Calibration",
    "EnclaveSpec",
    "build_app",
    "build_enclave",
    "install_runtime",
    "load_calibration",
    "run_calibration",
    "save_calibration",
    "select_backend",
]
