"""Builds an enclave and its program on either backend: Intel's SDK, or the embedded simulator."""

from callfold.toolchain.backend import Backend, EnclaveSpec
from callfold.toolchain.build import BuiltEnclave, build_app, build_enclave, select_backend

__all__ = ["Backend", "BuiltEnclave", "EnclaveSpec", "build_app", "build_enclave", "select_backend"]
