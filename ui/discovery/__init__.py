"""Finds the EDL, its include folders and the source, so that the user need not name them."""
