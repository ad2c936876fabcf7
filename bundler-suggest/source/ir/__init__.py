"""Compiles a source file to LLVM IR, and turns its functions into a few simple operations."""
