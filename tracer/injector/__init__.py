"""Loads the tracer into a running process with ptrace."""
