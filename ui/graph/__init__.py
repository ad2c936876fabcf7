"""The drawings of `callfold graph`."""
