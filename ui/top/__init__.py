"""Records and samples a running program for `callfold top`."""
