"""Samples each enclave's working set from outside the program."""
