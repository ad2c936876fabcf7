"""Makes a whole program from a seed. `assembly.generate` is the way in."""
