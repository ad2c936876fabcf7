"""Proves that a bundle's calls may run ahead of the code that makes them, or says why not.

`bundler` drives these steps:

- `bundle_sites` and `loop_parts` find the bundle's *site*, its loop or sequence in the source.
  `preamble` picks the statements that the gathering repeats, and `loop_nests` joins nested loops.
- `footprints` sums up all that this code may read, write and call.
- `walker` executes one round symbolically. That gives its *events*, the ECalls and early exits,
  with their arguments and conditions as expressions.
- `safety` picks the calls that can go ahead. `interference` and `call_hazards` add what must be
  assumed about the code between the calls, and about the calls themselves.
- `round_tests` and `graph_writer` divide the work between the host and the graph. The graph's body
  is written in this stage, since what it has the host read may need an assumption too.
"""
