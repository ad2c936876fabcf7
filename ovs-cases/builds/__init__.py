"""Builds Open vSwitch, its enclave and each variant, in cached steps."""
