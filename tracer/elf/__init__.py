"""Reads programs and libraries: their symbols, their machine code and its control flow."""
