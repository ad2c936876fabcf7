"""The differential tester: a generated program must behave alike plain, folded and patched.

generator/   makes a program from a seed: state, ECalls, host code, inputs
features/    what a program may contain, one function for each; registry.py says how to add one
runner/      builds, records, folds and patches a program, and compares what it does
"""
