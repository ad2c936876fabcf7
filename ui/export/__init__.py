"""One module for each format of `callfold export`."""
