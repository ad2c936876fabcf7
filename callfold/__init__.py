"""callfold finds the enclave transitions that an Intel SGX program wastes, and removes them."""

__version__ = "0.1.0"
