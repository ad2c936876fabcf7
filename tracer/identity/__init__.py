"""Computes digests that recognize an enclave after it has been rebuilt or signed."""
