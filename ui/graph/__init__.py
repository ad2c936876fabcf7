"""The call tree that `callfold ui` browses, and the drawings of `callfold graph`."""
