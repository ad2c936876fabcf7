"""The three ways to reach a program: start it, attach to it, or wake its dormant tracer."""
